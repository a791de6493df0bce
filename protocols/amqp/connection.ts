import type { Duplex } from 'node:stream';
import type {
  BrokerError,
  Client,
  Connection,
  JsonObject,
  Peer,
  PluginContext,
  Session,
} from 'warrenmq';
import { BodyAdmissions } from './body-admissions.js';
import { ChannelTable } from './channel-table.js';
import { type ContentAssembler, ContentLimits } from './content.js';
import { AmqpError } from './errors.js';
import { BODY, HEADER, HEARTBEAT, METHOD } from './frames.js';
import { Handshake } from './handshake.js';
import { decodeMethod } from './method-codec.js';
import type { Method } from './methods.js';
import type { Options } from './options.js';
import { Transport, type TransportEvents } from './transport.js';
import type { WholePublish } from './whole-publish.js';

/**
 * `header`: the protocol header has not arrived yet.
 * `finishing`: new commands are dropped, and those that have arrived are being carried out.
 * `closing`: the broker has sent `connection.close` or answered one, and waits for the client.
 */
type State = 'header' | 'handshake' | 'open' | 'finishing' | 'closing' | 'closed';

/** One AMQP connection. It handles channel 0, and passes all other frames to its channels. */
export class AmqpConnection implements Client, TransportEvents {
  private state: State = 'header';
  private readonly transport: Transport;
  private readonly handshake: Handshake;
  private connection: Connection | undefined;
  private channels: ChannelTable | undefined;

  constructor(
    private readonly ctx: Pick<
      PluginContext,
      'access' | 'connect' | 'log' | 'memory' | 'node' | 'operations'
    >,
    private readonly options: Options,
    stream: Duplex,
    peer: Peer,
  ) {
    const transport = new Transport(ctx, stream, peer, options.frameMax, this);
    this.transport = transport;
    this.handshake = new Handshake(
      ctx,
      options,
      transport.direct.countedIn(peer),
      transport.writer,
    );
  }

  // What the kernel asks of a client.

  get congested(): boolean {
    return this.transport.outbox.congested;
  }

  closed(reason: BrokerError): void {
    this.fail(AmqpError.from(reason));
  }

  overdue(session: Session, reason: BrokerError): void {
    this.channels?.find(session.number)?.fail(reason, 0);
  }

  describe(session?: Session): JsonObject {
    if (session) return this.channels?.find(session.number)?.describe() ?? {};
    const { mechanism, tuning } = this.handshake;
    return {
      auth_mechanism: mechanism,
      channel_max: tuning.channelMax,
      frame_max: tuning.frameMax,
      timeout: tuning.heartbeat,
    };
  }

  blocked(reason?: string): void {
    const { writer } = this.transport;
    this.transport.setBlocked(reason !== undefined);
    if (!this.handshake.can('connection.blocked')) return;
    if (reason === undefined) writer.method(0, 'connection.unblocked', {});
    else writer.method(0, 'connection.blocked', { reason: reason.slice(0, 85) });
  }

  // What the transport reports. Frames for channels are dropped once the connection is closing.

  get paused(): boolean {
    return this.transport.inbox.paused;
  }

  pace(): void {
    this.transport.inbox.pace();
  }

  get receiver(): ContentAssembler | undefined {
    return this.state === 'open' ? this.channels!.receiver : undefined;
  }

  wholePublish(channel: number, data: Buffer, whole: WholePublish): boolean {
    return this.state === 'open' && this.channels!.wholePublish(channel, data, whole);
  }

  frame(type: number, channel: number, data: Buffer, start: number, end: number): void {
    if (type === HEARTBEAT && channel === 0) return;
    if (type === HEARTBEAT || (type === HEADER && channel === 0)) throw misplaced(type, channel);
    if (type !== METHOD && type !== HEADER) {
      throw new AmqpError('FRAME_ERROR', `type ${type}: unknown_frame`);
    }
    if (type === METHOD && end - start < 4) {
      throw new AmqpError('FRAME_ERROR', 'a method frame is cut short');
    }
    if (channel === 0) this.method(decodeMethod(data, start, end, this.options.tableNesting));
    else if (this.state === 'open') this.channels!.frame(type, channel, data, start, end);
    else if (this.state === 'handshake') throw misplaced(type, channel);
  }

  bodyStart(channel: number, size: number): void {
    if (channel === 0 || this.state === 'handshake') throw misplaced(BODY, channel);
    if (this.state === 'open') this.channels!.bodyStart(channel, size);
  }

  bodyBytes(data: Buffer, start: number, end: number): void {
    this.receiver?.bodyBytes(data, start, end);
  }

  bodyEnd(): void {
    this.receiver?.bodyEnd();
  }

  headerReceived(refusal: string | undefined): void {
    if (refusal) {
      this.transport.hangUp(refusal);
      return;
    }
    this.state = 'handshake';
    this.handshake.start();
  }

  readFailed(thrown: unknown): void {
    this.finish(() => {
      this.fail(AmqpError.from(thrown));
      // The client's answer to the close could not be read, so do not wait for it.
      this.transport.hangUp();
    });
  }

  inputEnded(): void {
    this.finish(() => this.transport.hangUp());
  }

  drained(): void {
    this.connection?.drained();
  }

  hungUp(): void {
    this.state = 'closed';
    void this.release();
  }

  /** Closes the connection with an error. */
  fail(error: AmqpError): void {
    if (this.state === 'closing' || this.state === 'closed') return;
    const { log } = this.ctx;
    const peer = this.transport.address;
    if (error.reply === 'INTERNAL_ERROR') log.error({ peer, err: error.cause }, error.message);
    else if (error.reply !== 'CONNECTION_FORCED') log.warn({ peer }, error.message);
    this.state = 'closing';
    void this.release();
    this.transport.writer.method(0, 'connection.close', error.close);
    this.transport.hangUpSoon();
  }

  private method(method: Method): void {
    if (method.name === 'connection.close') {
      this.finish(() => void this.acknowledgeClose());
    } else if (this.state === 'closing' && method.name === 'connection.close-ok') {
      this.transport.hangUp();
    } else if (this.state === 'handshake') {
      this.transport.inbox.waitFor(this.continueHandshake(method));
    } else if (this.state === 'open' && method.name === 'connection.update-secret') {
      this.transport.inbox.waitFor(this.updateSecret(String(method.fields.secret), method.id));
    } else if (this.state === 'open') {
      const reason = 'unexpected method in connection state running';
      throw new AmqpError('CHANNEL_ERROR', reason, method.id);
    }
  }

  private async continueHandshake(method: Method): Promise<void> {
    const { handshake } = this;
    try {
      const connection = await handshake.step(method, this);
      if (this.state !== 'handshake') return await connection?.close();
      this.transport.frameMax = handshake.tuning.frameMax;
      if (connection) this.open(connection);
    } catch (thrown) {
      const error = AmqpError.from(thrown);
      // A client is told of a refused login only if it has announced that it understands that.
      const silent =
        error.reply === 'ACCESS_REFUSED' && !handshake.can('authentication_failure_close');
      if (silent) this.transport.hangUp();
      else this.fail(error);
    }
  }

  private async updateSecret(secret: string, method: number): Promise<void> {
    try {
      await this.connection!.updateSecret(secret);
      if (this.state === 'open') this.transport.writer.method(0, 'connection.update-secret-ok', {});
    } catch (thrown) {
      this.fail(AmqpError.from(thrown, method));
    }
  }

  private open(connection: Connection): void {
    const { ctx, transport, handshake } = this;
    const { heartbeat } = handshake.tuning;
    const admissions = new BodyAdmissions(connection, transport);
    const limits = new ContentLimits(ctx.node.limits, this.options, admissions);
    this.connection = connection;
    this.channels = new ChannelTable(this, connection, transport, handshake, limits, ctx.log);
    this.state = 'open';
    transport.handshakeDone();
    transport.writer.method(0, 'connection.open-ok', { knownHosts: '' });
    if (heartbeat === 0) return;
    transport.startHeartbeats(heartbeat * 1000, () =>
      this.transport.hangUp(`missed heartbeats from client, timeout: ${heartbeat}s`),
    );
  }

  /** Carries out the commands that arrived before a close or a bad frame, and then calls back. */
  private finish(done: () => void): void {
    if (this.state !== 'open' && this.state !== 'finishing') {
      done();
      return;
    }
    this.state = 'finishing';
    this.channels!.whenIdle(done);
  }

  /** The client hangs up, as some clients fail if they see the stream end before the answer. */
  private async acknowledgeClose(): Promise<void> {
    await this.release();
    this.transport.writer.method(0, 'connection.close-ok', {});
    if (this.state === 'closing' || this.state === 'closed') return;
    this.state = 'closing';
    this.transport.hangUpSoon();
  }

  /** Gives up what the connection holds: consumers, unacked messages and exclusive queues. */
  private async release(): Promise<void> {
    this.transport.stopHeartbeats();
    this.channels?.abandon();
    await this.connection?.close();
  }
}

function misplaced(type: number, channel: number): AmqpError {
  return new AmqpError('UNEXPECTED_FRAME', `type ${type} on channel ${channel}`);
}
