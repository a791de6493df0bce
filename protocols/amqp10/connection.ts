import type { Duplex } from 'node:stream';
import {
  BrokerError,
  type Client,
  type Connection,
  type JsonObject,
  type Peer,
  RABBITMQ_VERSION,
  type Session,
  type User,
} from 'warrenmq';
import type { AmqpOptions } from '../amqp/index.js';
import {
  AMQP_HEADER,
  AmqpMap,
  type Composite,
  FrameType,
  MIN_FRAME_BYTES,
  Reader,
  readComposite,
  SASL_HEADER,
  tableOf,
} from '../amqp10-codec/api.js';
import type { Options } from './options.js';
import type { Server } from './server.js';
import { AmqpSession } from './session.js';
import { AmqpError, FramingError } from './wire/errors.js';
import type { FrameReader } from './wire/frame-reader.js';
import { PROTOCOL, Sasl } from './wire/sasl.js';
import { Transfer } from './wire/transfer.js';
import { Transport, type TransportEvents } from './wire/transport.js';

const VHOST_PREFIX = 'vhost:';
const MIN_IDLE_TIMEOUT_MS = 100;
/** What a client had sent before it learned of an alarm is still taken, up to this much. */
const MAX_BYTES_PAST_ALARM = 16 * 1024 * 1024;
const TRANSFER = 0x14;
/** The descriptors of the frames whose faults end only their session. */
const SESSION_FRAMES = new Set([
  ...[0x12, 0x13, TRANSFER, 0x15, 0x16],
  ...['attach', 'flow', 'transfer', 'disposition', 'detach'].map((kind) => `amqp:${kind}:list`),
]);

// Frames are handled one at a time, so all connections can share these.
const reader = new Reader();
const transfer = new Transfer();

/** Each state is named after what the broker waits for, until the connection is `running`. */
type State = 'sasl-header' | 'sasl' | 'amqp-header' | 'open' | 'running' | 'closing' | 'closed';

/** One AMQP 1.0 connection. It logs the client in, and passes frames to its sessions. */
export class AmqpConnection implements Client, TransportEvents {
  readonly transport: Transport;
  containerId = '';
  expectsHeader = true;
  /** The size of the messages that have arrived in part. */
  unfinishedBytes = 0;
  private state: State = 'sasl-header';
  private readonly sasl: Sasl;
  private readonly sessions = new Map<number, AmqpSession>();
  private user: User | undefined;
  private connection: Connection | undefined;
  private bytesPastAlarm = 0;

  constructor(
    readonly server: Server,
    readonly options: AmqpOptions & Options,
    stream: Duplex,
    private readonly peer: Peer,
  ) {
    const { ctx } = server;
    const transport = new Transport(ctx, stream, peer, options.frameMax, this);
    this.transport = transport;
    this.sasl = new Sasl(ctx.access, options, peer, transport.writer);
  }

  get running(): boolean {
    return this.state === 'running';
  }

  // What the kernel asks of a client.

  get congested(): boolean {
    return this.transport.outbox.congested;
  }

  closed(reason: BrokerError): void {
    this.fail(AmqpError.from(reason));
  }

  overdue(session: Session, reason: BrokerError): void {
    this.sessions.get(session.number)?.fail(reason);
  }

  blocked(reason?: string): void {
    this.transport.setBlocked(reason !== undefined);
  }

  describe(session?: Session): JsonObject {
    if (session) return { session: this.sessions.get(session.number)?.describe() };
    return {
      auth_mechanism: this.sasl.mechanism,
      container_id: this.containerId,
      channel_max: this.options.maxSessions - 1,
      frame_max: this.options.frameMax,
      timeout: this.options.heartbeat,
    };
  }

  // Alarms close the sessions' windows, so that the socket is still read for outcomes and credit.

  alarmChanged(): void {
    this.bytesPastAlarm = 0;
    for (const session of this.sessions.values()) session.alarmChanged();
  }

  /** Whether there is an alarm, and what arrives may still have been sent before it. */
  get withinAlarmAllowance(): boolean {
    return this.server.alarmed && this.bytesPastAlarm + this.unfinishedBytes < MAX_BYTES_PAST_ALARM;
  }

  /** Counts a message that arrives during an alarm. Returns whether it may still be published. */
  chargeAlarmAllowance(size: number): boolean {
    if (!this.server.alarmed || this.bytesPastAlarm >= MAX_BYTES_PAST_ALARM) return false;
    this.bytesPastAlarm += size;
    return true;
  }

  // What the transport reports.

  header(header: Buffer): void {
    const expected = this.state === 'sasl-header' ? SASL_HEADER : AMQP_HEADER;
    this.transport.outbox.write(expected);
    this.expectsHeader = false;
    if (!header.equals(expected)) {
      const step = expected === SASL_HEADER ? 'log in with SASL' : 'go on with AMQP 1.0';
      this.transport.hangUp(`the client does not ${step}`);
    } else if (expected === SASL_HEADER) {
      this.state = 'sasl';
      this.sasl.start();
    } else this.state = 'open';
  }

  frame(frame: FrameReader): Promise<unknown> | undefined {
    const { type, channel, data, start, end } = frame;
    if (type !== (this.state === 'sasl' ? FrameType.sasl : FrameType.amqp)) {
      throw new FramingError(`a frame of type ${type} is not expected`);
    }
    const usualStart = transfer.readUsual(data, start, end);
    const code = usualStart >= 0 ? TRANSFER : reader.reset(data, start, end).descriptor();
    const isTransfer = code === TRANSFER || code === 'amqp:transfer:list';
    const session = this.sessions.get(channel);
    try {
      if (isTransfer && session) {
        const payloadStart = usualStart >= 0 ? usualStart : transfer.read(reader);
        const work = session.transfer(transfer, data, payloadStart, end);
        frame.recycle();
        return work;
      }
      // Other frames than transfers take longer than their size suggests, so check the time.
      this.transport.inbox.pace();
      return this.performative(channel, readComposite(reader.reset(data, start, end)));
    } catch (thrown) {
      if (!session || !SESSION_FRAMES.has(code) || thrown instanceof FramingError) throw thrown;
      session.fail(thrown);
      return undefined;
    }
  }

  readFailed(thrown: unknown): void {
    this.fail(AmqpError.from(thrown));
    // The client's answer to the close could not be read, so do not wait for it.
    this.transport.hangUp();
  }

  inputEnded(): void {
    this.transport.hangUp();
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
    const { state } = this;
    if (state === 'closing' || state === 'closed') return;
    if (error.condition !== 'amqp:connection:forced') this.report(error, 'warn');
    if (state !== 'open' && state !== 'running') {
      this.transport.hangUp();
      return;
    }
    this.state = 'closing';
    void this.release();
    // A close can only follow an open.
    if (state === 'open') this.transport.writer.send(0, this.minimalOpen);
    this.transport.writer.send(0, { kind: 'close', error: error.composite });
    this.transport.hangUpSoon();
  }

  /** Logs an error that the client is sent. */
  report(error: AmqpError, level: 'info' | 'warn'): void {
    const { log } = this.server.ctx;
    const fields = { peer: this.transport.address, condition: error.condition };
    if (error.cause) log.error({ ...fields, err: error.cause }, error.message);
    else log[level](fields, error.composite.description!);
  }

  private get minimalOpen(): Composite<'open'> {
    return { kind: 'open', containerId: this.server.ctx.node.name };
  }

  private performative(channel: number, frame: Composite): Promise<unknown> | undefined {
    const { state } = this;
    if (state === 'sasl') return this.logIn(frame);
    if (state === 'open' && frame.kind === 'open') return this.open(frame);
    if (state === 'closing') {
      if (frame.kind === 'close') this.transport.hangUp();
      return undefined;
    }
    if (state === 'running') {
      const session = this.sessions.get(channel);
      if (frame.kind === 'close') return this.acknowledgeClose();
      if (frame.kind === 'begin' && !session) return this.begin(channel, frame);
      if (frame.kind === 'end' && session) return this.end(session);
      if (frame.kind !== 'begin' && frame.kind !== 'open' && session) return session.handle(frame);
    }
    throw new AmqpError(
      'amqp:illegal-state',
      `${frame.kind} is not expected on channel ${channel}`,
    );
  }

  private async logIn(frame: Composite): Promise<void> {
    this.user = await this.sasl.step(frame);
    if (!this.user || this.state !== 'sasl') return;
    this.state = 'amqp-header';
    this.expectsHeader = true;
  }

  private async open(open: Composite<'open'>): Promise<void> {
    const { maxFrameSize = Infinity, idleTimeOut = 0 } = open;
    if (maxFrameSize < MIN_FRAME_BYTES) {
      const reason = `max-frame-size is ${maxFrameSize}, and the minimum is ${MIN_FRAME_BYTES}`;
      throw new AmqpError('amqp:frame-size-too-small', reason);
    }
    if (idleTimeOut > 0 && idleTimeOut < MIN_IDLE_TIMEOUT_MS) {
      const reason = `idle-time-out is ${idleTimeOut} ms, and the minimum is ${MIN_IDLE_TIMEOUT_MS}`;
      throw new AmqpError('amqp:not-allowed', reason);
    }
    this.containerId = open.containerId;
    const connection = await this.connect(open);
    if (this.state !== 'open') return connection.close();
    this.connection = connection;
    this.state = 'running';
    this.transport.handshakeDone();
    this.server.opened(this);
    this.sendOpen();
    const { transport, options } = this;
    transport.writer.maxFrameSize = Math.min(maxFrameSize, options.frameMax);
    if (idleTimeOut > 0) transport.sendHeartbeats(Math.floor(idleTimeOut / 2));
    if (options.heartbeat === 0) return;
    transport.expectHeartbeats(options.heartbeat * 1000, () => {
      const reason = `no frame has arrived for ${options.heartbeat} s`;
      this.readFailed(new AmqpError('amqp:resource-limit-exceeded', reason));
    });
  }

  private connect({ hostname, properties = {} }: Composite<'open'>): Promise<Connection> {
    const namesVhost = hostname?.startsWith(VHOST_PREFIX);
    return this.server.ctx.connect({
      protocol: PROTOCOL,
      peer: this.transport.direct.countedIn(this.peer),
      user: this.user!,
      vhost: namesVhost ? hostname!.slice(VHOST_PREFIX.length) : this.options.vhost,
      client: this,
      properties: tableOf(AmqpMap.of('symbol', properties)),
    });
  }

  private sendOpen(): void {
    const { node } = this.server.ctx;
    const { frameMax, maxSessions, heartbeat, serverProperties } = this.options;
    this.transport.writer.send(0, {
      ...this.minimalOpen,
      maxFrameSize: frameMax,
      channelMax: maxSessions - 1,
      // The specification advises announcing half of the real time-out.
      idleTimeOut: heartbeat * 500 || undefined,
      offeredCapabilities: ['LINK_PAIR_V1_0', 'ANONYMOUS-RELAY'],
      properties: {
        node: node.name,
        cluster_name: node.name,
        // RabbitMQ's own clients refuse other products, and choose features by the version.
        product: 'RabbitMQ',
        version: RABBITMQ_VERSION,
        platform: `WarrenMQ ${node.version} on Node.js ${process.versions.node}`,
        ...serverProperties,
      },
    });
  }

  private begin(channel: number, begin: Composite<'begin'>): undefined {
    const { maxSessions } = this.options;
    if (channel >= maxSessions) {
      throw new FramingError(`channel ${channel} is above channel-max, ${maxSessions - 1}`);
    }
    if (begin.remoteChannel !== undefined) {
      throw new AmqpError('amqp:illegal-state', 'the broker has begun no session to answer');
    }
    try {
      const session = this.connection!.openSession(channel);
      this.sessions.set(channel, new AmqpSession(this, session, begin));
    } catch (thrown) {
      const { code, message } = BrokerError.from(thrown);
      throw code === 'not-allowed'
        ? new AmqpError('amqp:resource-limit-exceeded', message)
        : thrown;
    }
  }

  private async end(session: AmqpSession): Promise<void> {
    await session.end();
    this.sessions.delete(session.channel);
  }

  private async acknowledgeClose(): Promise<void> {
    await this.release();
    if (this.state === 'running') this.transport.writer.send(0, { kind: 'close' });
    this.transport.hangUp();
  }

  /** Gives up what the connection holds: consumers, unsettled messages and exclusive queues. */
  private async release(): Promise<void> {
    this.transport.stopHeartbeats();
    this.server.closed(this);
    for (const session of this.sessions.values()) session.abandon();
    this.sessions.clear();
    await this.connection?.close();
  }
}
