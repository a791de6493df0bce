import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import {
  type BrokerError,
  type Client,
  type Connection,
  FrameAdmission,
  IdleTimer,
  Inbox,
  type InboxReader,
  Outbox,
  type Peer,
  type PluginContext,
} from 'warrenmq';
import { asStompError, FatalError, StompError } from './errors.js';
import { encodeFrame, type Frame } from './frame.js';
import { FrameParser, HEAD_LIMIT } from './frame-parser.js';
import { logIn, negotiateHeartbeat, negotiateVersion, unpadded } from './login.js';
import type { Options } from './options.js';
import { Replies } from './replies.js';
import { StompSession } from './session.js';

/** A client is dropped after this many of its heart-beat intervals without a byte. */
const MAX_SILENT_INTERVALS = 2.5;

/** One STOMP client: it reads frames, logs the client in, keeps the heart-beats, and hangs up. */
export class StompConnection implements Client, InboxReader {
  private readonly parser = new FrameParser(HEAD_LIMIT);
  private readonly inbox: Inbox;
  private readonly outbox: Outbox;
  private readonly replies: Replies;
  /** Times the login, and after that the client's heart-beats and any frame that has begun. */
  private readonly receiveTimer: IdleTimer;
  private sendTimer: IdleTimer | undefined;
  private heartbeatTimeoutMs = Infinity;
  private connection: Connection | undefined;
  private session: StompSession | undefined;
  private resumeReading: (() => void) | undefined;
  private admission: FrameAdmission | undefined;
  private closing = false;

  constructor(
    private readonly ctx: Pick<
      PluginContext,
      'access' | 'connect' | 'log' | 'memory' | 'monotonicClock' | 'node'
    >,
    private readonly options: Options,
    private readonly stream: Duplex,
    private readonly peer: Peer,
  ) {
    // A client may send its frames and close its side at once, and still gets its receipts.
    stream.allowHalfOpen = true;
    this.inbox = new Inbox(stream, this);
    this.outbox = new Outbox(stream, this, ctx.memory);
    this.replies = new Replies(this.outbox);
    this.receiveTimer = new IdleTimer(ctx.monotonicClock, () => this.timedOut());
    this.receiveTimer.reset(ctx.node.limits.handshakeTimeout);
    stream.on('close', () => {
      this.resumeReading?.();
      // Its frames are still carried out, unless an alarm would delay the requeue of its messages.
      if (this.inbox.blocked) this.abandon();
    });
  }

  // What the kernel asks of a client.

  get congested(): boolean {
    return this.outbox.congested || !this.stream.writable;
  }

  closed(reason: BrokerError): void {
    this.abort(asStompError(reason));
  }

  overdue(_session: unknown, reason: BrokerError): void {
    this.closed(reason);
  }

  blocked(reason?: string): void {
    this.inbox.blocked = reason !== undefined;
    if (reason !== undefined && this.stream.destroyed) this.abandon();
  }

  // What the inbox and the outbox report.

  push(chunk: Buffer): void {
    this.parser.push(chunk);
  }

  read(): void {
    while (!this.inbox.paused) {
      const frame = this.parser.next();
      if (!frame) {
        this.admission?.expect(this.parser.arrivingSize);
        return;
      }
      this.execute(frame);
      this.inbox.pace();
    }
  }

  caughtUp(): void {
    if (this.outbox.backedUp) this.resumeReading = this.inbox.pause();
    // The timer runs during that pause too, as the client causes it by not reading.
    const timeoutMs = Math.min(this.heartbeatTimeoutMs, this.frameTimeoutMs);
    if (this.session) this.receiveTimer.reset(timeoutMs);
  }

  paused(): void {
    if (this.session) this.receiveTimer.reset(Infinity);
  }

  probe(): void {
    this.replies.write('\n');
  }

  failed(thrown: unknown, frame?: Frame): void {
    const error = asStompError(thrown);
    this.replies.error(error, { 'receipt-id': frame?.headers.get('receipt') });
    if (!(error instanceof FatalError)) return;
    const { log } = this.ctx;
    const fields = { peer: this.peer.address, user: this.connection?.user.name };
    if (error.summary === 'internal_error') log.error({ ...fields, err: thrown }, 'STOMP failed');
    else log.warn({ ...fields, reason: error.message }, 'closing a STOMP connection');
    this.ended();
  }

  /** Requeues what the client holds, and hangs up after the replies that are due. */
  ended(): void {
    this.closing = true;
    this.inbox.stop();
    this.receiveTimer.stop();
    this.sendTimer?.stop();
    void this.connection?.close();
    this.replies.end();
  }

  beforeFlush(): void {
    this.sendTimer?.reset();
  }

  drained(): void {
    this.resumeReading?.();
    this.connection?.drained();
  }

  /** How long the client may be silent in the middle of a frame. */
  private get frameTimeoutMs(): number {
    return this.parser.midFrame ? this.ctx.node.limits.handshakeTimeout : Infinity;
  }

  /** Errors are caught here and not by the inbox, as many of them leave the connection open. */
  private execute(frame: Frame): void {
    let handling: Promise<unknown> | undefined;
    try {
      const pending = this.session ? this.session.execute(frame) : this.connect(frame);
      handling = pending?.catch((error) => this.closing || this.failed(error, frame));
    } catch (error) {
      this.failed(error, frame);
    }
    this.inbox.waitFor(this.admission?.handled(handling) ?? handling);
  }

  private async connect(frame: Frame): Promise<void> {
    if (frame.command !== 'CONNECT' && frame.command !== 'STOMP') {
      throw new StompError('Illegal command', 'You must log in using CONNECT first');
    }
    const { ctx, options, peer, outbox, replies } = this;
    const version = negotiateVersion(frame.headers);
    const headers = version === '1.0' ? unpadded(frame.headers) : frame.headers;
    const heartbeat = negotiateHeartbeat(headers.get('heart-beat'));
    this.connection = await logIn(ctx, options, { headers, version, peer, client: this });
    if (this.closing) return this.connection.close();

    const id = `session-${randomBytes(16).toString('base64url')}`;
    const session = this.connection.openSession();
    this.admission = new FrameAdmission(this.connection, this.inbox, this.stream);
    const hangUp = (): void => this.ended();
    this.parser.version = replies.version = version;
    this.parser.bodyLimit = ctx.node.limits.messageSize;
    this.session = new StompSession(id, session, outbox, replies, options.exchange, hangUp);
    this.startHeartbeats(...heartbeat);
    const server = `WarrenMQ/${ctx.node.version}`;
    const answer = { server, session: id, 'heart-beat': heartbeat.join(), version };
    replies.write(encodeFrame('CONNECTED', answer, '1.0'));
  }

  private startHeartbeats(sendMs: number, expectMs: number): void {
    // The login is done. The timer starts again when the inbox has caught up.
    this.receiveTimer.reset(Infinity);
    if (expectMs > 0) this.heartbeatTimeoutMs = MAX_SILENT_INTERVALS * expectMs;
    if (sendMs === 0) return;
    this.sendTimer = new IdleTimer(this.ctx.monotonicClock, () => {
      this.replies.write('\n');
      this.sendTimer?.reset();
    });
    // Half the interval, so that a late timer does not make the gap too long.
    this.sendTimer.reset(sendMs / 2);
  }

  private timedOut(): void {
    if (this.session && this.heartbeatTimeoutMs < this.frameTimeoutMs) {
      // The client is taken for dead, so it is not told why.
      this.abort();
      return;
    }
    const what = this.session ? 'No more of the frame arrived' : 'No login was completed';
    const timeoutMs = this.ctx.node.limits.handshakeTimeout;
    this.abort(new FatalError('Timeout', `${what} within ${timeoutMs} ms`));
  }

  private abandon(): void {
    if (this.closing) return;
    const reason = 'the client hung up during an alarm; its blocked messages are dropped';
    this.ctx.log.warn({ peer: this.peer.address, reason }, 'closing a STOMP connection');
    this.abort();
  }

  /** Hangs up at once. */
  private abort(error?: StompError): void {
    this.replies.abandon();
    if (error) this.replies.error(error);
    this.ended();
  }
}
