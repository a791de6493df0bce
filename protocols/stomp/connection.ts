import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import {
  type BrokerError,
  type Client,
  type Connection,
  Outbox,
  type Peer,
  type PluginContext,
} from 'warrenmq';
import { Commands } from './commands.js';
import { asStompError, FatalError, StompError } from './errors.js';
import { encodeFrame, type Frame } from './frame.js';
import { Inbox, type InboxEvents } from './inbox.js';
import { Liveness, negotiateHeartbeat } from './liveness.js';
import { logIn, negotiateVersion, unpadded } from './login.js';
import type { Options } from './options.js';
import { Replies } from './replies.js';

/** One STOMP client, from its first byte until one side hangs up. */
export class StompConnection implements Client, InboxEvents {
  private readonly inbox: Inbox;
  private readonly outbox: Outbox;
  private readonly replies: Replies;
  private readonly liveness: Liveness;
  private connection: Connection | undefined;
  private commands: Commands | undefined;
  private resumeReading: (() => void) | undefined;
  private alarmed = false;
  private over = false;

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
    private readonly stream: Duplex,
    private readonly peer: Peer,
  ) {
    this.inbox = new Inbox(stream, this);
    this.outbox = new Outbox(stream, {
      drained: () => {
        this.resumeReading?.();
        this.connection?.drained();
      },
      beforeFlush: () => this.liveness.sent(),
    });
    this.replies = new Replies(this.outbox);
    this.liveness = new Liveness(ctx, {
      beat: () => this.replies.write('\n'),
      expired: (error) => this.abort(error),
    });
    stream.on('close', () => {
      this.resumeReading?.();
      // What it has sent is still carried out, but its deliveries must not wait out an alarm.
      if (this.alarmed) this.abort();
    });
  }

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
    this.alarmed = reason !== undefined;
    if (this.alarmed && this.stream.destroyed) this.abort();
  }

  frame(frame: Frame): undefined | Promise<void> {
    const pending = this.commands ? this.commands.run(frame) : this.connect(frame);
    if (pending) this.liveness.deaf();
    return pending;
  }

  failed(thrown: unknown, frame?: Frame): void {
    const error = asStompError(thrown);
    this.replies.error(error, { 'receipt-id': frame?.headers.get('receipt') });
    if (!(error instanceof FatalError)) return;
    const fields = { peer: this.peer.address, user: this.connection?.user.name };
    if (error.summary === 'internal_error')
      this.ctx.log.error({ ...fields, err: thrown }, 'STOMP failed');
    else this.ctx.log.warn({ ...fields, reason: error.message }, 'closing a STOMP connection');
    this.ended();
  }

  caughtUp(): undefined | Promise<void> {
    this.liveness.heard(this.inbox.parser.midFrame);
    if (!this.replies.neglected || this.stream.destroyed) return undefined;
    return new Promise((resolve) => {
      this.resumeReading = resolve;
    });
  }

  /** Requeues what the client holds, and hangs up after the replies that are due. */
  ended(): void {
    this.over = true;
    this.inbox.stop();
    this.liveness.stop();
    void this.connection?.close();
    this.replies.end();
  }

  /** Hangs up at once. */
  private abort(error?: StompError): void {
    this.replies.abandon();
    if (error) this.replies.error(error);
    this.ended();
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
    if (this.over) return this.connection.close();

    const id = `session-${randomBytes(16).toString('base64url')}`;
    const session = this.connection.openSession();
    const hangUp = (): void => this.ended();
    this.commands = new Commands({ id, version, options, session, outbox, replies, hangUp });
    this.inbox.parser.version = replies.version = version;
    this.inbox.parser.bodyLimit = ctx.node.limits.messageSize;
    this.liveness.loggedIn(...heartbeat);
    const server = `WarrenMQ/${ctx.node.version}`;
    const answer = { server, session: id, 'heart-beat': heartbeat.join(), version };
    replies.write(encodeFrame('CONNECTED', answer, '1.0'));
  }
}
