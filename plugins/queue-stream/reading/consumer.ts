import {
  type BrokerError,
  type Connection,
  type Consumer,
  type ConsumerBackend,
  Deferred,
  type JsonObject,
  type Message,
  type PluginContext,
  type QueueStats,
  TimeSlice,
} from 'warrenmq';
import type { Filter } from '../../../protocols/amqp10-codec/api.js';
import type { Holder } from '../log/holder.js';
import { messagesAt } from './browse.js';
import { selectionOf } from './consumer-arguments.js';
import { Cursor, type CursorOwner } from './cursor.js';
import { MAX_OPENING_MS, RecordIterator } from './record-iterator.js';

/** After this much work, other clients get a turn. */
const TURN_BYTES = 512 * 1024;
/** What a message counts for besides its bytes. */
const MESSAGE_WORK_BYTES = 512;

/** A dispatch that is shorter than this is not counted, and so causes no timer. */
const FREE_MS = 0.05;
/** Hundreds of consumers may replay streams at once, so their dispatches share a time slice. */
const dispatches = new TimeSlice(FREE_MS);

type Services = Pick<PluginContext, 'memory' | 'clock' | 'monotonicClock' | 'log'>;

/**
 * Delivers a stream's messages one by one, to one consumer of any protocol. Settling only gives the
 * consumer its credit back, which the session does. A delivery's token is its offset.
 */
export class StreamConsumer implements ConsumerBackend, CursorOwner {
  private consumer!: Consumer;
  private cursor!: Cursor;
  private selector: Filter | undefined;
  /** No earlier message is delivered. */
  private from = 0;
  private records: RecordIterator | undefined;
  /** The size of the sub-batch that is open, which is charged to the memory budget. */
  private batchBytes = 0;
  private scheduled = false;
  private progressed = false;
  private waitsForThread = false;
  private warned = false;
  private drainTo: { readonly end: number; readonly done: Deferred<boolean> } | undefined;
  private unregister: (() => void) | undefined;
  private closed = false;

  constructor(
    private readonly holder: Holder,
    private readonly connection: Connection,
    private readonly ctx: Services,
    private readonly register: (consumer: StreamConsumer) => () => void,
  ) {}

  /** The next offset to deliver. */
  get offset(): number {
    return Math.max(this.from, this.records?.following ?? this.cursor.offset);
  }

  get details(): JsonObject {
    const { connection } = this;
    return { protocol: connection.protocol, connection: connection.name, name: this.consumer.tag };
  }

  async consume(consumer: Consumer): Promise<void> {
    const { holder, ctx } = this;
    const { from, filter, selector } = selectionOf(consumer, holder.queue, ctx.clock.now());
    const offset = await holder.call('locate', from);
    if (holder.gone) throw holder.gone;
    if (this.closed) return;
    this.consumer = consumer;
    this.selector = selector;
    this.from = typeof from === 'object' && 'offset' in from ? from.offset : offset;
    this.cursor = new Cursor(holder, offset, filter, this, ctx);
    this.unregister = this.register(this);
  }

  credit(): void {
    this.wake();
  }

  settle(): void {}

  evict(offset: unknown): unknown {
    return offset;
  }

  readEvicted(offsets: readonly unknown[]): Promise<(Message | undefined)[]> {
    return messagesAt(this.holder, offsets as number[]);
  }

  async drain(): Promise<boolean> {
    const { end } = await this.holder.call('stats');
    if (this.closed) return true;
    this.drainTo = { end, done: new Deferred() };
    this.wake();
    return this.drainTo.done.promise;
  }

  /** What is ready for this consumer. */
  async stats(): Promise<QueueStats> {
    const { end, firstChunk } = await this.holder.call('stats');
    const ready = Math.max(0, end - Math.max(this.offset, firstChunk));
    return { ready, readyBytes: 0, unacked: 0, consumers: 1 };
  }

  async cancel(): Promise<void> {
    this.closed = true;
    this.drainTo?.done.resolve(true);
    if (!this.unregister) return;
    this.unregister();
    this.unregister = undefined;
    this.releaseMemory();
    this.cursor.close();
  }

  end(reason: BrokerError): void {
    if (this.closed) return;
    void this.cancel();
    this.consumer.cancelled(reason);
  }

  /** Dispatches in a microtask, so that a run of acks causes only one pass. */
  wake(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(this.dispatch);
  }

  /** Messages are copies, and a chunk is finished before the next is taken. */
  flushed(): boolean {
    return true;
  }

  idle(): void {
    if (this.progressed || this.waitsForThread) this.cursor.watchIdle();
    else this.releaseMemory();
    this.progressed = false;
  }

  private readonly dispatch = (): void => void dispatches.run(this.deliverOrFail);

  private readonly deliverOrFail = (): void => {
    try {
      this.deliverSome();
    } catch (error) {
      this.cursor.fail(error);
    }
  };

  private deliverSome(): void {
    const { consumer } = this;
    let work = 0;
    let openingMs = 0;
    while (!this.closed && consumer.credit > 0) {
      if (work >= TURN_BYTES || openingMs >= MAX_OPENING_MS) {
        this.progressed = true;
        setImmediate(this.dispatch);
        return;
      }
      const records = this.nextRecord();
      if (!records) break;
      openingMs += records.openingMs;
      this.chargeBatch(records.batchBytes);
      if (records.needsThread) {
        void this.waitForThread(records);
        return;
      }
      if (records.paused) continue;
      work += MESSAGE_WORK_BYTES + records.size;
      if (records.fault !== undefined) this.reportFault(records);
      const message = records.message(this.holder.queue.name, this.selector);
      if (message) consumer.deliver(message, false, records.offset);
    }
    this.scheduled = false;
    if (this.closed) return;
    this.progressed ||= work > 0;
    if (this.batchBytes > TURN_BYTES && this.ctx.memory.exhausted) this.releaseMemory();
    this.checkDrained();
  }

  private async waitForThread(records: RecordIterator): Promise<void> {
    this.waitsForThread = true;
    await records.useThread(() => !this.closed);
    this.waitsForThread = false;
    this.progressed = true;
    this.dispatch();
  }

  private nextRecord(): RecordIterator | undefined {
    while (!this.records?.next()) {
      this.records = undefined;
      this.chargeBatch(0);
      const chunk = this.cursor.take();
      if (!chunk) break;
      this.records = new RecordIterator(chunk, this.from);
    }
    return this.records;
  }

  private chargeBatch(bytes: number): void {
    if (bytes === this.batchBytes) return;
    this.ctx.memory.release(this.batchBytes);
    this.ctx.memory.charge(bytes);
    this.batchBytes = bytes;
  }

  private releaseMemory(): void {
    const position = this.records?.following ?? this.cursor.offset;
    this.from = this.offset;
    this.records = undefined;
    this.chargeBatch(0);
    this.cursor.rewind(position);
  }

  private reportFault({ offset, fault }: RecordIterator): void {
    if (this.warned) return;
    this.warned = true;
    const batch = `the batch at offset ${offset} of ${this.holder.queue.label}`;
    const fields = { consumer: this.consumer.tag };
    this.ctx.log.warn(fields, `${batch} is delivered unopened, as one message: ${fault}`);
  }

  private checkDrained(): void {
    const { drainTo } = this;
    if (!drainTo) return;
    const reached = this.offset >= drainTo.end;
    if (!reached && this.consumer.credit > 0) return;
    this.drainTo = undefined;
    drainTo.done.resolve(reached);
  }
}
