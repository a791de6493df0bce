import type { Duplex } from 'node:stream';
import { BrokerError, type Message, Outbox } from 'warrenmq';
import type { Replica } from '../membership/replica.js';
import type { Node } from '../membership/status.js';
import { type Frame, FrameReader, Type, writeFrame } from './frames.js';
import { decode, decodeError, encode, encodeError } from './json.js';

const MOST_SILENT_TICKS = 8;

/** What a link carries. */
export interface LinkUser {
  /** Takes a frame that is not the link's own. */
  receive(frame: Frame): void;
  answer(question: string, input: unknown): unknown;
  /** The turn of the event loop is over: it is time for what is best said once. */
  beforeFlush(): void;
  drained(): void;
  tick(): void;
  closed(reason: BrokerError): void;
}

interface Call {
  resolve(answer: unknown): void;
  reject(error: BrokerError): void;
}

/**
 * The one connection between two nodes. A frame is handled only once its receiver knows the
 * catalog as well as its sender did, so neither hears of a queue before it exists.
 */
export class Link {
  readonly outbox: Outbox;
  user!: LinkUser;
  /** The version of the catalog that the other node has applied. */
  applied = 0;
  /** Why it is closed. */
  failure: BrokerError | undefined;
  private readonly reader = new FrameReader();
  private readonly calls = new Map<number, Call>();
  private lastCall = 0;
  private required = 0;
  private told = 0;
  private silentTicks = 0;

  /** `heard` runs when the other node has said what it has applied. */
  constructor(
    readonly node: Node,
    private readonly stream: Duplex,
    private readonly replica: Replica,
    private readonly heard: () => void,
  ) {
    this.outbox = new Outbox(stream, {
      drained: () => this.user.drained(),
      beforeFlush: () => this.user.beforeFlush(),
    });
    stream.on('end', () => this.close('it has hung up'));
    stream.on('close', () => this.close(stream.errored?.message ?? 'it has hung up'));
    stream.on('data', (chunk: Buffer) => {
      this.silentTicks = 0;
      this.reader.push(chunk);
      this.read();
    });
    stream.resume();
  }

  send(type: number, a: number, b = 0, c = 0, payload?: Message | string): void {
    if (!this.failure) writeFrame(this.outbox, type, a, b, c, payload);
  }

  call<Answer>(question: string, input?: unknown): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure;
      this.send(Type.call, ++this.lastCall, 0, 0, encode({ question, input }));
      this.calls.set(this.lastCall, { resolve, reject });
    });
  }

  /** This node's copy of the catalog may have changed. */
  catchUp(): void {
    const { version, applied } = this.replica;
    if (version + applied > this.told) this.sendVersion();
    this.read();
  }

  tick(): void {
    this.sendVersion();
    this.user.tick();
    if (++this.silentTicks > MOST_SILENT_TICKS) this.close('it has been silent for too long');
  }

  close(cause: string): void {
    if (this.failure) return;
    const reason = `node '${this.node.name}' cannot be reached: ${cause}`;
    this.failure = new BrokerError('unavailable', reason);
    this.outbox.end();
    this.stream.destroy();
    this.user.closed(this.failure);
    for (const { reject } of this.calls.values()) reject(this.failure);
    this.calls.clear();
  }

  private sendVersion(): void {
    const { version, applied } = this.replica;
    this.told = version + applied;
    this.send(Type.version, version, applied);
  }

  private read(): void {
    const { reader, replica } = this;
    try {
      while (!this.failure && this.required <= replica.version && reader.next()) {
        this.handle(reader.frame);
      }
    } catch (error) {
      this.close(`a frame cannot be handled: ${BrokerError.from(error).message}`);
    }
  }

  private handle(frame: Frame): void {
    if (frame.type > Type.reply) this.user.receive(frame);
    else if (frame.type === Type.call) void this.reply(frame.a, decode(frame.text));
    else if (frame.type === Type.reply) {
      const call = this.calls.get(frame.a)!;
      this.calls.delete(frame.a);
      if (frame.b) call.reject(decodeError(frame.text));
      else call.resolve(decode(frame.text));
    } else {
      this.required = frame.a;
      this.applied = frame.b;
      // If this look fails, one of the regular ones will make up for it.
      if (this.required > this.replica.version) this.replica.refresh().catch(() => {});
      this.heard();
    }
  }

  private async reply(id: number, asked: { question: string; input: unknown }): Promise<void> {
    try {
      const answer = await this.user.answer(asked.question, asked.input);
      this.send(Type.reply, id, 0, 0, encode(answer));
    } catch (error) {
      this.send(Type.reply, id, 1, 0, encodeError(error));
    }
  }
}
