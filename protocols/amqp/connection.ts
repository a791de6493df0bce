import type { Duplex } from 'node:stream';
import {
  type BrokerError,
  type Client,
  type JsonObject,
  Outbox,
  type Peer,
  type PluginContext,
  type Session,
} from 'warrenmq';
import { Channels } from './channels.js';
import { AmqpError } from './errors.js';
import { FrameDispatch } from './frame-dispatch.js';
import { FrameReader } from './frame-reader.js';
import { FrameWriter } from './frame-writer.js';
import { Handshake } from './handshake.js';
import { startHeartbeat } from './heartbeat.js';
import { Intake } from './intake.js';
import type { Method } from './methods.js';
import type { Options } from './options.js';
import { PROTOCOL_HEADER, refusalOf } from './protocol-header.js';

/** How long a close waits, for the client's answer or for commands that cannot go on. */
const CLOSING_TIME = 3000;
/** A client that leaves this much of its replies unread is not listened to until it catches up. */
const MOST_UNREAD = 64 * 1024 * 1024;

/**
 * `finishing`: nothing more is read, and the commands so far are being carried out.
 * `closing`: the broker has sent `connection.close` or answered one, and waits for the client.
 */
type State = 'greeting' | 'handshake' | 'open' | 'finishing' | 'closing' | 'closed';

/** The life of one AMQP connection, and its channel 0. */
export class AmqpConnection implements Client {
  private state: State = 'greeting';
  private greeting = Buffer.alloc(0);
  private readonly outbox: Outbox;
  private readonly intake: Intake;
  private readonly dispatch: FrameDispatch;
  private readonly reader: FrameReader;
  private readonly writer: FrameWriter;
  private readonly handshake: Handshake;
  private channels: Channels | undefined;
  private deadline: NodeJS.Timeout | undefined;
  private stopHeartbeat: (() => void) | undefined;

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
    private readonly stream: Duplex,
    private readonly peer: Peer,
  ) {
    this.outbox = new Outbox(stream, {
      beforeFlush: () => this.channels?.flushConfirms(),
      drained: () => {
        this.intake.hold('unread', false);
        this.channels?.connection.drained();
      },
    });
    this.intake = new Intake(
      stream,
      (chunk) => this.read(chunk),
      () => this.finish(() => this.hangUp()),
    );
    this.dispatch = new FrameDispatch(this.intake, options.tableNesting, (method) =>
      this.control(method),
    );
    this.reader = new FrameReader(this.dispatch, options.frameMax);
    this.writer = new FrameWriter(this.outbox, options.frameMax);
    this.handshake = new Handshake(ctx, options, peer, this.writer);
    this.allow(ctx.node.limits.handshakeTimeout, () => this.hangUp('the handshake took too long'));
    stream.once('close', () => {
      this.outbox.congested = true;
      if (this.state !== 'closed') this.allow(CLOSING_TIME, () => this.hangUp());
    });
  }

  get congested(): boolean {
    return this.outbox.congested;
  }

  closed(reason: BrokerError): void {
    this.fail(AmqpError.from(reason));
  }

  overdue(session: Session, reason: BrokerError): void {
    this.channels?.close(session.number, reason);
  }

  describe(session?: Session): JsonObject {
    if (session) return this.channels?.describe(session.number) ?? {};
    const { mechanism, tuning } = this.handshake;
    const { channelMax, frameMax, heartbeat } = tuning;
    return {
      auth_mechanism: mechanism,
      channel_max: channelMax,
      frame_max: frameMax,
      timeout: heartbeat,
    };
  }

  blocked(reason?: string): void {
    if (!this.handshake.can('connection.blocked')) return;
    if (reason === undefined) this.writer.method(0, 'connection.unblocked', {});
    else this.writer.method(0, 'connection.blocked', { reason: reason.slice(0, 85) });
  }

  private enter(state: State): void {
    this.state = state;
    this.dispatch.channels = state === 'open' ? this.channels : undefined;
    this.dispatch.premature = state === 'handshake';
  }

  private read(chunk: Buffer): number {
    if (this.state === 'closed' || this.reader.broken) return chunk.length;
    try {
      const reached = this.reader.read(chunk, this.state === 'greeting' ? this.greet(chunk) : 0);
      if (this.stream.writableLength > MOST_UNREAD) this.intake.hold('unread', true);
      return reached;
    } catch (thrown) {
      // The frames' boundaries are lost now, so the client's answer cannot be waited for.
      this.reader.broken = true;
      this.finish(() => {
        this.fail(AmqpError.from(thrown));
        this.hangUp();
      });
      return chunk.length;
    }
  }

  /** Takes the protocol header, and returns how much of the chunk that was. */
  private greet(chunk: Buffer): number {
    const taken = chunk.subarray(0, PROTOCOL_HEADER.length - this.greeting.length);
    this.greeting = Buffer.concat([this.greeting, taken]);
    if (this.greeting.length < PROTOCOL_HEADER.length) return chunk.length;
    const refusal = refusalOf(this.greeting);
    if (refusal) {
      this.outbox.write(PROTOCOL_HEADER);
      this.hangUp(refusal);
      return chunk.length;
    }
    this.enter('handshake');
    this.handshake.start();
    return taken.length;
  }

  private control(method: Method): void {
    if (method.name === 'connection.close') {
      this.finish(() => void this.acknowledgeClose());
    } else if (this.state === 'closing' && method.name === 'connection.close-ok') {
      this.hangUp();
    } else if (this.state === 'handshake') {
      void this.shakeHands(method);
    } else if (this.state === 'open' && method.name === 'connection.update-secret') {
      this.writer.method(0, 'connection.update-secret-ok', {});
    } else if (this.state === 'open') {
      throw new AmqpError(
        'CHANNEL_ERROR',
        'unexpected method in connection state running',
        method.id,
      );
    }
  }

  private async shakeHands(method: Method): Promise<void> {
    const { ctx, handshake, intake, writer } = this;
    intake.hold('handshake', true);
    try {
      const connection = await handshake.step(method, this);
      if (this.state !== 'handshake') return await connection?.close();
      this.reader.frameMax = writer.frameMax = handshake.tuning.frameMax;
      if (!connection) return;
      const fail = (error: AmqpError): void => this.fail(error);
      const { log, node } = ctx;
      this.channels = new Channels(connection, {
        writer,
        intake,
        handshake,
        log,
        fail,
        limits: node.limits,
        options: this.options,
      });
      this.open();
    } catch (thrown) {
      const error = AmqpError.from(thrown);
      const unasked =
        error.reply === 'ACCESS_REFUSED' && !handshake.can('authentication_failure_close');
      if (unasked) this.hangUp();
      else this.fail(error);
    } finally {
      intake.hold('handshake', false);
    }
  }

  private open(): void {
    const { heartbeat } = this.handshake.tuning;
    this.enter('open');
    clearTimeout(this.deadline);
    this.writer.method(0, 'connection.open-ok', { knownHosts: '' });
    if (heartbeat === 0) return;
    this.stopHeartbeat = startHeartbeat(heartbeat, this.intake, this.writer, () =>
      this.hangUp(`missed heartbeats from client, timeout: ${heartbeat}s`),
    );
  }

  /** What was received before a close, or before a bad frame, still counts. */
  private finish(then: () => void): void {
    if (this.state !== 'open' && this.state !== 'finishing') {
      then();
      return;
    }
    this.enter('finishing');
    this.channels!.finish(then);
  }

  /** Hanging up is left to the client, as some would see the end before the answer, and fail. */
  private async acknowledgeClose(): Promise<void> {
    await this.leave();
    this.writer.method(0, 'connection.close-ok', {});
    if (this.state === 'closing' || this.state === 'closed') return;
    this.enter('closing');
    this.allow(CLOSING_TIME, () => this.hangUp());
  }

  private fail(error: AmqpError): void {
    if (this.state === 'closing' || this.state === 'closed') return;
    const fields = { peer: `${this.peer.address}:${this.peer.port}` };
    if (error.reply === 'INTERNAL_ERROR')
      this.ctx.log.error({ ...fields, err: error.cause }, error.message);
    else if (error.reply !== 'CONNECTION_FORCED') this.ctx.log.warn(fields, error.message);
    this.enter('closing');
    void this.leave();
    this.writer.method(0, 'connection.close', error.close);
    this.allow(CLOSING_TIME, () => this.hangUp());
  }

  private hangUp(reason?: string): void {
    if (this.state === 'closed') return;
    if (reason) this.ctx.log.warn({ peer: `${this.peer.address}:${this.peer.port}` }, reason);
    this.enter('closed');
    clearTimeout(this.deadline);
    void this.leave();
    this.outbox.end();
  }

  /** Ends the connection's part in the broker: consumers, unacked messages, exclusive queues. */
  private async leave(): Promise<void> {
    const { channels } = this;
    this.stopHeartbeat?.();
    this.intake.hold('backlog', false);
    channels?.abandon();
    await channels?.connection.close();
  }

  private allow(milliseconds: number, expired: () => void): void {
    clearTimeout(this.deadline);
    this.deadline = setTimeout(expired, milliseconds).unref();
  }
}
