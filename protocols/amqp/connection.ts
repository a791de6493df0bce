import type { Duplex } from 'node:stream';
import type { BrokerError, Client, JsonObject, Peer, PluginContext, Session } from 'warrenmq';
import { Channels } from './channels.js';
import { AmqpError } from './errors.js';
import { Handshake } from './handshake.js';
import { startHeartbeat } from './heartbeat.js';
import type { Method } from './methods.js';
import type { Options } from './options.js';
import { Wire } from './wire.js';

/** How long a close waits, for the client's answer or for commands that cannot go on. */
const CLOSING_TIME = 3000;

/**
 * `finishing`: nothing more is read, and the commands so far are being carried out.
 * `closing`: the broker has sent `connection.close` or answered one, and waits for the client.
 */
type State = 'greeting' | 'handshake' | 'open' | 'finishing' | 'closing' | 'closed';

/** The life of one AMQP connection, and its channel 0. */
export class AmqpConnection implements Client {
  private state: State = 'greeting';
  private readonly wire: Wire;
  private readonly handshake: Handshake;
  private channels: Channels | undefined;
  private deadline: NodeJS.Timeout | undefined;
  private stopHeartbeat: (() => void) | undefined;

  constructor(
    private readonly ctx: PluginContext,
    private readonly options: Options,
    stream: Duplex,
    private readonly peer: Peer,
  ) {
    this.wire = new Wire(stream, options, {
      greeted: (refusal) => this.greeted(refusal),
      control: (method) => this.control(method),
      // The client's answer to the close could not be read, so it is not waited for.
      broken: (thrown) =>
        this.finish(() => {
          this.fail(AmqpError.from(thrown));
          this.hangUp();
        }),
      ended: () => this.finish(() => this.hangUp()),
      beforeFlush: () => this.channels?.flushConfirms(),
      drained: () => this.channels?.connection.drained(),
    });
    this.handshake = new Handshake(ctx, options, this.wire.counted(peer), this.wire.writer);
    this.allow(ctx.node.limits.handshakeTimeout, () => this.hangUp('the handshake took too long'));
    stream.once('close', () => {
      this.wire.outbox.congested = true;
      if (this.state !== 'closed') this.allow(CLOSING_TIME, () => this.hangUp());
    });
  }

  get congested(): boolean {
    return this.wire.outbox.congested;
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
    if (reason === undefined) this.wire.writer.method(0, 'connection.unblocked', {});
    else this.wire.writer.method(0, 'connection.blocked', { reason: reason.slice(0, 85) });
  }

  private enter(state: State): void {
    this.state = state;
    this.wire.dispatch.channels = state === 'open' ? this.channels : undefined;
    this.wire.dispatch.premature = state === 'handshake';
    if (state === 'closed') this.wire.deaf = true;
  }

  private greeted(refusal: string | undefined): void {
    if (refusal) this.hangUp(refusal);
    else {
      this.enter('handshake');
      this.handshake.start();
    }
  }

  private control(method: Method): void {
    if (method.name === 'connection.close') {
      this.finish(() => void this.acknowledgeClose());
    } else if (this.state === 'closing' && method.name === 'connection.close-ok') {
      this.hangUp();
    } else if (this.state === 'handshake') {
      void this.shakeHands(method);
    } else if (this.state === 'open' && method.name === 'connection.update-secret') {
      this.wire.writer.method(0, 'connection.update-secret-ok', {});
    } else if (this.state === 'open') {
      throw new AmqpError(
        'CHANNEL_ERROR',
        'unexpected method in connection state running',
        method.id,
      );
    }
  }

  private async shakeHands(method: Method): Promise<void> {
    const { ctx, handshake, wire } = this;
    const { intake, writer } = wire;
    intake.hold('handshake', true);
    try {
      const connection = await handshake.step(method, this);
      if (this.state !== 'handshake') return await connection?.close();
      wire.frameMax = handshake.tuning.frameMax;
      if (!connection) return;
      this.channels = new Channels(connection, {
        writer,
        intake,
        handshake,
        log: ctx.log,
        fail: (error) => this.fail(error),
        limits: ctx.node.limits,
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
    this.wire.writer.method(0, 'connection.open-ok', { knownHosts: '' });
    if (heartbeat === 0) return;
    this.stopHeartbeat = startHeartbeat(heartbeat, this.wire.intake, this.wire.writer, () =>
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
    this.wire.writer.method(0, 'connection.close-ok', {});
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
    this.wire.writer.method(0, 'connection.close', error.close);
    this.allow(CLOSING_TIME, () => this.hangUp());
  }

  private hangUp(reason?: string): void {
    if (this.state === 'closed') return;
    if (reason) this.ctx.log.warn({ peer: `${this.peer.address}:${this.peer.port}` }, reason);
    this.enter('closed');
    clearTimeout(this.deadline);
    void this.leave();
    this.wire.outbox.end();
  }

  /** Ends the connection's part in the broker: consumers, unacked messages, exclusive queues. */
  private async leave(): Promise<void> {
    const { channels } = this;
    this.stopHeartbeat?.();
    this.wire.intake.hold('backlog', false);
    channels?.abandon();
    await channels?.connection.close();
  }

  private allow(milliseconds: number, expired: () => void): void {
    clearTimeout(this.deadline);
    this.deadline = setTimeout(expired, milliseconds).unref();
  }
}
