import { randomUUID } from 'node:crypto';
import type { Socket } from 'node:net';
import { BrokerError, Deferred, IdleTimer, Inbox, Outbox, type PluginContext } from 'warrenmq';
import {
  AMQP_HEADER,
  type Composite,
  type CompositeKind,
  FRAME_HEADER_BYTES,
  FrameType,
  MIN_FRAME_BYTES,
  Reader,
  readComposite,
  SASL_HEADER,
  Writer,
  writeComposite,
} from '../../../protocols/amqp10-codec/api.js';
import { type AmqpUri, dial, type EndpointOptions, openAny } from '../../amqp-client/api.js';

const MAX_FRAME_BYTES = 131_072;
const IDLE_TIMEOUT_MS = 30_000;
const MIN_HEARTBEAT_MS = 100;
const REPLY_TIMEOUT_MS = 60_000;
const CLOSE_TIMEOUT_MS = 3000;
/** Link credit limits the flow, so the session's windows are as wide as can be. */
const WINDOW = 2 ** 31 - 1;
const NO_PAYLOAD = Buffer.alloc(0);
const MECHANISMS = { anon: 'ANONYMOUS', plain: 'PLAIN', external: 'EXTERNAL', none: undefined };

/** The one link of a session. */
export interface LinkEvents {
  /** Gets each `flow`, `transfer` and `disposition`. */
  receive(performative: Composite, payload: Buffer): void;
  beforeFlush?(): void;
  drained?(): void;
  ended?(reason: BrokerError): void;
}

/** An AMQP 1.0 connection with one session, which is all that one end of a shovel needs. */
export class ClientSession {
  readonly inbox: Inbox;
  readonly outbox: Outbox;
  link: LinkEvents | undefined;
  endReason: BrokerError | undefined;
  /** The largest frame that the server takes. */
  frameMax = MIN_FRAME_BYTES;
  /** How many more transfer frames the server takes. */
  window = 0;
  private nextOutgoingId = 0;
  private nextIncomingId = 0;
  private readonly reader = new Reader();
  private readonly writer = new Writer();
  private unread: Buffer = NO_PAYLOAD;
  /** The protocol header that the server has to send next. */
  private awaitedHeader: Buffer | undefined;
  private awaited: { kind: CompositeKind; reply: Deferred<Composite | BrokerError> } | undefined;
  private readonly sendTimer: IdleTimer;
  private readonly silenceTimer: IdleTimer;
  private isOpen = false;
  private closing: Promise<void> | undefined;

  /** `attach` makes the link. If it fails, the next URI is tried. */
  static open<Link>(
    ctx: PluginContext,
    uris: readonly AmqpUri[],
    options: EndpointOptions,
    attach: (session: ClientSession) => Link | Promise<Link>,
  ): Promise<Link> {
    return openAny(uris, options.signal, async (uri, signal) => {
      const socket = await dial(ctx, uri, options.user, signal);
      const session = new ClientSession(ctx, socket, uri, options);
      signal.addEventListener('abort', () => session.fail(signal.reason));
      try {
        await session.logIn();
        await session.begin();
        const link = await attach(session);
        session.isOpen = true;
        return link;
      } catch (error) {
        session.fail(error);
        throw error;
      }
    });
  }

  private constructor(
    ctx: PluginContext,
    private readonly socket: Socket,
    readonly uri: AmqpUri,
    private readonly options: EndpointOptions,
  ) {
    socket.on('error', (error) => this.fail(error));
    this.sendTimer = new IdleTimer(ctx.monotonicClock, () =>
      this.writeFrame(FrameType.amqp, NO_PAYLOAD),
    );
    this.silenceTimer = new IdleTimer(ctx.monotonicClock, () => {
      if (this.inbox.paused) this.silenceTimer.reset();
      else this.fail(new Error('the server has gone silent'));
    });
    this.inbox = new Inbox(socket, {
      push: (chunk) => {
        this.silenceTimer.reset();
        this.unread = this.unread.length > 0 ? Buffer.concat([this.unread, chunk]) : chunk;
      },
      read: () => this.read(),
      failed: (error) => this.fail(error),
      ended: () => this.fail(new Error('the server has closed the socket')),
    });
    const beforeFlush = (): void => {
      this.sendTimer.reset();
      this.link?.beforeFlush?.();
    };
    this.outbox = new Outbox(
      socket,
      { beforeFlush, drained: () => this.link?.drained?.() },
      ctx.memory,
    );
  }

  send(performative: Composite, payload: Buffer = NO_PAYLOAD): void {
    if (this.endReason) return;
    if (performative.kind === 'transfer') {
      this.nextOutgoingId = (this.nextOutgoingId + 1) >>> 0;
      this.window--;
    }
    writeComposite(this.writer.reset(), performative);
    this.writeFrame(
      performative.kind === 'sasl-init' ? FrameType.sasl : FrameType.amqp,
      this.writer.bytes,
      payload,
    );
  }

  sendFlow(link: { deliveryCount: number; linkCredit: number; drain?: boolean }): void {
    const { nextIncomingId, nextOutgoingId } = this;
    const windows = { incomingWindow: WINDOW, outgoingWindow: WINDOW };
    this.send({ kind: 'flow', nextIncomingId, nextOutgoingId, ...windows, handle: 0, ...link });
  }

  /** Resolves with the server's half of the link. */
  async attach(
    fields: Omit<Composite<'attach'>, 'kind' | 'name' | 'handle'>,
  ): Promise<Composite<'attach'>> {
    this.send({
      kind: 'attach',
      name: `${this.options.name} ${randomUUID()}`,
      handle: 0,
      ...fields,
    });
    const attached = await this.expect('attach');
    // A server refuses a link by leaving out its terminus. The reason follows in a detach.
    if (!(fields.role ? attached.source : attached.target)) await this.expect('detach');
    return attached;
  }

  /** Once the server has answered, it has also read all that was sent before. */
  close(): Promise<void> {
    const end = (): void => this.fail(new BrokerError('connection-forced', 'the link is closed'));
    this.closing ??= (async () => {
      this.isOpen = false;
      this.link?.beforeFlush?.();
      this.send({ kind: 'end' });
      await this.expect('end', CLOSE_TIMEOUT_MS);
      this.send({ kind: 'close' });
    })().then(end, end);
    return this.closing;
  }

  fail(error: unknown): void {
    if (this.endReason) return;
    const { code, message } = BrokerError.from(error, 'unavailable');
    const text = this.isOpen ? `${this.uri}: ${message}` : message;
    const reason = new BrokerError(code, text, { cause: error });
    this.endReason = reason;
    this.sendTimer.stop();
    this.silenceTimer.stop();
    this.inbox.stop();
    this.outbox.end();
    this.socket.unref();
    this.awaited?.reply.resolve(reason);
    if (this.isOpen) this.options.failed?.(reason);
    this.link?.ended?.(reason);
  }

  private async logIn(): Promise<void> {
    const { query, username, mechanisms, login } = this.uri;
    const usual =
      mechanisms[0] === 'EXTERNAL' ? 'external' : username === undefined ? 'anon' : 'plain';
    const mechanism = MECHANISMS[query.sasl ?? usual];
    if (!mechanism) return;
    this.sendHeader(SASL_HEADER);
    if (!(await this.expect('sasl-mechanisms')).saslServerMechanisms.includes(mechanism)) {
      throw new BrokerError(
        'access-refused',
        `the server does not offer the mechanism ${mechanism}`,
      );
    }
    const response = mechanism === 'PLAIN' ? `\0${login.username}\0${login.password}` : '';
    this.send({ kind: 'sasl-init', mechanism, initialResponse: Buffer.from(response) });
    const { code } = await this.expect('sasl-outcome');
    if (code !== 0) throw new BrokerError('access-refused', 'the server has refused the login');
  }

  private async begin(): Promise<void> {
    const { query, vhost, host } = this.uri;
    const idleTimeOut = query.idle_time_out ?? IDLE_TIMEOUT_MS;
    this.sendHeader(AMQP_HEADER);
    this.send({
      kind: 'open',
      containerId: this.options.name,
      hostname: query.hostname ?? (vhost === undefined ? host : `vhost:${vhost}`),
      maxFrameSize: MAX_FRAME_BYTES,
      idleTimeOut,
    });
    const opened = await this.expect('open');
    this.frameMax = Math.max(
      MIN_FRAME_BYTES,
      Math.min(opened.maxFrameSize ?? Infinity, MAX_FRAME_BYTES),
    );
    if (opened.idleTimeOut)
      this.sendTimer.reset(Math.max(MIN_HEARTBEAT_MS, opened.idleTimeOut / 2));
    if (idleTimeOut) this.silenceTimer.reset(2 * idleTimeOut);
    this.send({ kind: 'begin', nextOutgoingId: 0, incomingWindow: WINDOW, outgoingWindow: WINDOW });
    const begun = await this.expect('begin');
    this.nextIncomingId = begun.nextOutgoingId;
    this.window = begun.incomingWindow;
  }

  private async expect<Kind extends CompositeKind>(
    kind: Kind,
    timeoutMs = REPLY_TIMEOUT_MS,
  ): Promise<Composite<Kind>> {
    if (this.endReason) throw this.endReason;
    const reply = new Deferred<Composite | BrokerError>();
    this.awaited = { kind, reply };
    const timer = setTimeout(
      () => this.fail(new Error(`the server has sent no ${kind}`)),
      timeoutMs,
    );
    const outcome = await reply.promise;
    clearTimeout(timer);
    if (outcome instanceof BrokerError) throw outcome;
    return outcome as Composite<Kind>;
  }

  private sendHeader(header: Buffer): void {
    this.awaitedHeader = header;
    this.outbox.write(header);
  }

  private writeFrame(type: number, body: Buffer, payload: Buffer = NO_PAYLOAD): void {
    const { outbox } = this;
    const at = outbox.reserve(FRAME_HEADER_BYTES + body.length);
    outbox.view.setUint32(at, FRAME_HEADER_BYTES + body.length + payload.length);
    outbox.view.setUint32(at + 4, (2 << 24) | (type << 16));
    body.copy(outbox.buffer, at + FRAME_HEADER_BYTES);
    if (payload.length > 0) outbox.write(payload);
  }

  private read(): void {
    const data = this.unread;
    let at = 0;
    while (!this.inbox.paused && data.length - at >= FRAME_HEADER_BYTES) {
      if (this.awaitedHeader) {
        const matches = this.awaitedHeader.equals(data.subarray(at, at + FRAME_HEADER_BYTES));
        if (!matches) throw new Error('the server does not speak AMQP 1.0, or wants another login');
        this.awaitedHeader = undefined;
        at += FRAME_HEADER_BYTES;
        continue;
      }
      const size = data.readUInt32BE(at);
      const offset = 4 * data[at + 4]!;
      if (size > MAX_FRAME_BYTES || offset < FRAME_HEADER_BYTES || offset > size) {
        throw new BrokerError('malformed', 'the server has sent an invalid frame');
      }
      if (at + size > data.length) break;
      if (offset < size) {
        const performative = readComposite(this.reader.reset(data, at + offset, at + size));
        this.receive(performative, data.subarray(this.reader.at, at + size));
      }
      at += size;
      this.inbox.pace(size);
    }
    this.unread = data.subarray(at);
  }

  private receive(performative: Composite, payload: Buffer): void {
    const { kind } = performative;
    if (kind === 'transfer') this.nextIncomingId = (this.nextIncomingId + 1) >>> 0;
    if (kind === 'flow') {
      const unseen = (this.nextOutgoingId - (performative.nextIncomingId ?? 0)) >>> 0;
      this.window = performative.incomingWindow - unseen;
    }
    if (kind === 'transfer' || kind === 'flow' || kind === 'disposition') {
      this.link?.receive(performative, payload);
    } else if (kind === 'detach' || kind === 'close' || (kind === 'end' && !this.closing)) {
      const error = performative.error?.kind === 'error' ? performative.error : undefined;
      const reason = error && [error.condition, error.description ?? []].flat().join(': ');
      throw new Error(reason ?? `the server has sent a ${kind}`);
    } else if (kind === this.awaited?.kind) {
      this.awaited.reply.resolve(performative);
      this.awaited = undefined;
      // Whoever awaits it must run before the frames behind it are read.
      setImmediate(this.inbox.pause());
    } else throw new BrokerError('malformed', `the server has sent an unexpected ${kind}`);
  }
}
