import type { Duplex } from 'node:stream';
import { BrokerError, Deferred, Inbox, type Memory, type Message, Outbox } from 'warrenmq';
import type { MetadataReplica } from '../membership/metadata-replica.js';
import type { MemberInfo } from '../membership/status.js';
import { type Frame, FrameReader, FrameType, isForServer, writeFrame } from './frames.js';
import { decode, decodeError, encode, encodeError } from './json.js';
import { keepWritesShort } from './short-writes.js';

const MAX_SILENT_TICKS = 8;
/** Added to each frame's size for pacing, since a tiny frame to an exchange can be much work. */
const FRAME_WORK_BYTES = 256;

/** Each end of a connection has two handlers: a `PeerClient` and a `PeerServer`. */
export interface FrameHandler {
  receive(frame: Frame): void;
  /** Runs at the end of a turn of the event loop, to send what has been batched. */
  beforeFlush(): void;
  closed(reason: BrokerError): void;
}

interface Server extends FrameHandler {
  drained(): void;
  tick(): void;
}

export interface ConnectionEvents {
  /** The peer has reported which version of the catalog it has applied. */
  versionReported(): void;
  disconnected(node: MemberInfo, reason: BrokerError): void;
}

/** The payload of a `call` frame. */
export interface Call {
  readonly question: string;
  readonly input: unknown;
}

const valueIn = <Value>({ data, start, end, c: attached }: Frame): Value =>
  decode(data.toString('utf8', start, end - attached), data.subarray(end - attached, end));

/**
 * The one connection between two nodes. A frame is handled only once its receiver has the version
 * of the catalog that its sender had, so neither hears of a queue before it exists.
 */
export class PeerConnection {
  readonly outbox: Outbox;
  /** The version of the catalog that the peer has applied. */
  applied = 0;
  /** Why it is closed. */
  failure: BrokerError | undefined;
  private client!: FrameHandler;
  private server!: Server;
  private inbox: Inbox | undefined;
  private readonly reader = new FrameReader();
  private readonly answers = new Map<string, (input: never) => unknown>();
  private readonly calls = new Map<number, Deferred<unknown>>();
  private lastCallId = 0;
  private requiredVersion = 0;
  private waitingForCatalog = false;
  /** The sum of the two versions that were last sent. It grows when either does. */
  private sentVersions = 0;
  private silentTicks = 0;

  constructor(
    readonly node: MemberInfo,
    private readonly stream: Duplex,
    private readonly replica: MetadataReplica,
    private readonly events: ConnectionEvents,
    memory: Memory,
  ) {
    keepWritesShort(stream);
    this.outbox = new Outbox(
      stream,
      {
        drained: () => this.server.drained(),
        beforeFlush: () => {
          this.client.beforeFlush();
          this.server.beforeFlush();
        },
      },
      memory,
    );
  }

  /** Starts reading. */
  open(client: FrameHandler, server: Server): void {
    const { stream } = this;
    this.client = client;
    this.server = server;
    this.inbox = new Inbox(stream, {
      push: (chunk) => {
        this.silentTicks = 0;
        this.reader.push(chunk);
      },
      read: () => this.read(),
      failed: (error) =>
        this.close(`a frame cannot be handled: ${BrokerError.from(error).message}`),
      ended: () => this.close(stream.errored?.message ?? 'it has hung up'),
    });
    stream.resume();
    this.catalogChanged();
  }

  send(type: number, a: number, b = 0, c = 0, payload?: Message | string): void {
    if (!this.failure) writeFrame(this.outbox, type, a, b, c, payload);
  }

  /** Sets what answers the peer's calls of this name. */
  answer<Input>(question: string, reply: (input: Input) => unknown): void {
    this.answers.set(question, reply);
  }

  call<Answer>(question: string, input?: unknown): Promise<Answer> {
    const reply = new Deferred<unknown>();
    try {
      if (this.failure) throw this.failure;
      this.sendValue(FrameType.call, ++this.lastCallId, { question, input });
      this.calls.set(this.lastCallId, reply);
    } catch (error) {
      reply.reject(error);
    }
    return reply.promise as Promise<Answer>;
  }

  /** Tells the peer of a new version, and handles the frames that have waited for it. */
  catalogChanged(): void {
    const { version, applied } = this.replica;
    if (version + applied > this.sentVersions) this.sendVersion();
    // The end of a pause makes the inbox read again.
    if (this.waitingForCatalog) this.inbox!.pause()();
  }

  /** The version frame is also the heartbeat. */
  tick(): void {
    this.sendVersion();
    this.server.tick();
    // While this node is behind with reading, the peer's silence means nothing.
    if (this.inbox?.paused) return;
    if (++this.silentTicks > MAX_SILENT_TICKS) this.close('it has been silent for too long');
  }

  close(cause: string): void {
    if (this.failure) return;
    const reason = `node '${this.node.name}' cannot be reached: ${cause}`;
    this.failure = new BrokerError('unavailable', reason);
    this.inbox?.stop();
    this.outbox.end();
    this.stream.destroy();
    this.client.closed(this.failure);
    this.server.closed(this.failure);
    this.events.disconnected(this.node, this.failure);
    for (const call of this.calls.values()) call.reject(this.failure);
    this.calls.clear();
  }

  private sendValue(type: number, id: number, value: unknown): void {
    if (this.failure) return;
    const attachments: Buffer[] = [];
    const text = encode(value, attachments);
    const size = attachments.reduce((sum, { length }) => sum + length, 0);
    writeFrame(this.outbox, type, id, 0, size, text, size);
    for (const bytes of attachments) this.outbox.write(bytes);
  }

  private sendVersion(): void {
    const { version, applied } = this.replica;
    this.sentVersions = version + applied;
    this.send(FrameType.version, version, applied);
  }

  private read(): void {
    const { reader, replica } = this;
    const { frame } = reader;
    const inbox = this.inbox!;
    while (!inbox.paused) {
      this.waitingForCatalog = this.requiredVersion > replica.version;
      if (this.waitingForCatalog || !reader.next()) return;
      this.handle(frame);
      inbox.pace(FRAME_WORK_BYTES + frame.end - frame.start);
    }
  }

  private handle(frame: Frame): void {
    const { type, a, b } = frame;
    if (isForServer(type)) this.server.receive(frame);
    else if (type > FrameType.reply) this.client.receive(frame);
    else if (type === FrameType.call) void this.reply(a, valueIn(frame));
    else if (type === FrameType.reply) {
      const call = this.calls.get(a)!;
      this.calls.delete(a);
      if (b) call.reject(decodeError(frame.text));
      else call.resolve(valueIn(frame));
    } else {
      this.requiredVersion = a;
      this.applied = b;
      // If this refresh fails, one of the periodic ones makes up for it.
      if (a > this.replica.version) this.replica.refresh().catch(() => {});
      this.events.versionReported();
    }
  }

  private async reply(id: number, { question, input }: Call): Promise<void> {
    try {
      const answer = await this.answers.get(question)!(input as never);
      this.sendValue(FrameType.reply, id, answer);
    } catch (error) {
      this.send(FrameType.reply, id, 1, 0, encodeError(error));
    }
  }
}
