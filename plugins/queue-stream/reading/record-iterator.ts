import { BrokerError, Message, SerialQueue } from 'warrenmq';
import {
  type Filter,
  MAX_VALUES,
  MessageParser,
  Scalar,
  textOf,
} from '../../../protocols/amqp10-codec/api.js';
import {
  entryCount,
  entryEnd,
  HEADER_BYTES,
  isSubBatch,
  offsetOf,
  SIMPLE_HEAD_BYTES,
  SUB_BATCH_HEAD_BYTES,
} from '../chunk.js';
import { decompress, type Step } from './compression/decompress.js';

/** After opening sub-batches for this long, a reader gives other clients a turn. */
export const MAX_OPENING_MS = 5;

/** The disk needs the same few threads, so all readers together use one. */
const thread = new SerialQueue();

const EMPTY = Buffer.alloc(0);
// The broker has added to what a client sent, so a stored message may be past the client's limit.
const parser = new MessageParser(4 * MAX_VALUES);

/** Steps through the messages of a chunk, those in its sub-batches included. */
export class RecordIterator {
  /** The offset of the current record, and of the one after it. */
  offset = -1;
  following: number;
  /** Set if the current record is a whole sub-batch that cannot be opened. */
  fault: string | undefined;
  /** The size of the sub-batch that is open, or of what has been opened of it. */
  batchBytes = 0;
  /** How long the last `next` took to open a sub-batch. Its size does not tell. */
  openingMs = 0;
  /** The rest of the work on a sub-batch that is partly open. */
  private opening: Iterator<Step> | undefined;
  /** What `opening` waits for. */
  private threadWork: (() => Promise<void>) | undefined;
  /** The messages of the current sub-batch. */
  private batch: Buffer = EMPTY;
  private batchAt = 0;
  private chunkAt = HEADER_BYTES;
  private data: Buffer = EMPTY;
  private start = 0;
  private end = 0;

  /** Records before `from` are skipped. */
  constructor(
    private readonly chunk: Buffer,
    private readonly from: number,
  ) {
    this.following = offsetOf(chunk);
  }

  get size(): number {
    return this.end - this.start;
  }

  /** There is no current record, as a sub-batch is partly open. Give other clients a turn, and go on. */
  get paused(): boolean {
    return this.opening !== undefined;
  }

  /** It has `paused`, and gets no further without `useThread`. */
  get needsThread(): boolean {
    return this.threadWork !== undefined;
  }

  /** Has another thread open the sub-batch, unless that is no longer wanted when its turn comes. */
  useThread(isWanted = (): boolean => true): Promise<void> {
    return thread.run(async () => {
      if (!isWanted()) return;
      await this.threadWork?.();
      this.threadWork = undefined;
    });
  }

  /** Returns false at the end of the chunk. Otherwise it has reached a record, or has `paused`. */
  next(): boolean {
    const { chunk, from } = this;
    this.fault = undefined;
    this.openingMs = 0;
    for (;;) {
      if (this.opening) {
        if (this.openingMs >= MAX_OPENING_MS || this.threadWork) return true;
        this.openFurther(this.opening);
        if (this.fault !== undefined) return true;
        continue;
      }
      if (this.batchAt < this.batch.length) {
        const at = this.batchAt;
        this.batchAt = entryEnd(this.batch, at);
        if (this.select(this.batch, at + SIMPLE_HEAD_BYTES, this.batchAt, 1)) return true;
        continue;
      }
      const at = this.chunkAt;
      this.batch = EMPTY;
      this.batchBytes = 0;
      if (at >= chunk.length) return false;
      const end = entryEnd(chunk, at);
      const count = entryCount(chunk, at);
      this.chunkAt = end;
      if (this.following + count <= from) this.following += count;
      else if (!isSubBatch(chunk, at)) return this.select(chunk, at + SIMPLE_HEAD_BYTES, end, 1);
      else this.opening = this.openBatch(at, end, count);
    }
  }

  /**
   * The current record as a message, unless the selector refuses it. What is not AMQP 1.0, as the
   * stream protocol allows, becomes the body of a message.
   */
  message(stream: string, selector?: Filter): Message | undefined {
    const { data, start, end, offset, fault } = this;
    if (fault !== undefined) {
      return this.opaque(stream, {
        'x-stream-batch-error': fault,
        'x-stream-batch-size': this.following - offset,
      });
    }
    if (selector && !selector(data, start, end)) return undefined;
    try {
      const { annotations } = parser.parse(data, start, end);
      return parser.toMessage(
        textOf(annotations?.get('x-exchange')) ?? '',
        textOf(annotations?.get('x-routing-key')) ?? stream,
        { annotations: { 'x-stream-offset': new Scalar('long', offset) } },
      );
    } catch {
      return this.opaque(stream, {});
    } finally {
      parser.release();
    }
  }

  private opaque(stream: string, headers: Record<string, string | number>): Message {
    return Message.create({
      routingKey: stream,
      properties: { headers: { ...headers, 'x-stream-offset': BigInt(this.offset) } },
      body: this.data.subarray(this.start, this.end),
    });
  }

  private select(data: Buffer, start: number, end: number, count: number): boolean {
    this.data = data;
    this.start = start;
    this.end = end;
    this.offset = this.following;
    this.following += count;
    return this.following > this.from;
  }

  private openFurther(opening: Iterator<Step>): void {
    const began = performance.now();
    const { done, value } = opening.next();
    if (done) this.opening = undefined;
    if (typeof value === 'function') this.threadWork = value;
    else this.batchBytes = done ? this.batch.length : value;
    this.openingMs += performance.now() - began;
  }

  /** Makes it the current sub-batch or, if it has a fault, the current record. */
  private *openBatch(at: number, end: number, count: number): Generator<Step, void> {
    const { chunk } = this;
    const start = at + SUB_BATCH_HEAD_BYTES;
    try {
      const batch = yield* decompress((chunk[at]! >> 4) & 7, chunk.subarray(start, end));
      let found = 0;
      let next = 0;
      for (; next + SIMPLE_HEAD_BYTES <= batch.length && found < count; found++) {
        next += SIMPLE_HEAD_BYTES + batch.readUInt32BE(next);
      }
      if (found < count || next !== batch.length) {
        throw new Error(`it does not hold the ${count} messages that it announces`);
      }
      this.batch = batch;
      this.batchAt = 0;
    } catch (error) {
      this.fault = BrokerError.from(error).message;
      this.select(chunk, start, end, count);
    }
  }
}
