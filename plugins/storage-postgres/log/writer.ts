import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { BrokerError, Deferred, type LogEvents, Ring, SerialQueue } from 'warrenmq';
import type { Statement } from '../database.js';
import type { Mirror } from '../move/mirror.js';
import type { Fence } from '../shared-storage.js';
import type { Batch } from './batch.js';
import type { SharedOwners } from './owners.js';
import type { Placement } from './placement.js';
import { FULL_WRITE_BYTES, Write } from './write.js';
import type { WriteMemory } from './write-memory.js';

/** How long a change that nobody waits for may stay unwritten. */
const FLUSH_DELAY_MS = 20;
const RETRY_DELAY_MS = 200;
const MAX_LINGER_MS = 10;
/** The bytes that may wait behind the write that is under way. */
const CONGESTED_BYTES = 2 * FULL_WRITE_BYTES;
/** The same while writes are short of memory, as when many logs wait for a slow database. */
const CONGESTED_BYTES_WITHOUT_MEMORY = 64 * 1024;
/** What a changed batch costs a write besides its entries. */
const ROW_BYTES = 512;

const DURABLE = Promise.resolve();

/** Stores a log's changes in order, in writes of a bounded size, one statement at a time. */
export class LogWriter {
  /** The batch that new entries go to. */
  openBatch: Batch | undefined;
  /** The position of the next entry. */
  next: number;
  /** Present while the log moves to another database. It gets each statement that has succeeded. */
  mirror: Mirror | undefined;
  /** The write that takes the changes, and those before it. The oldest may be under way. */
  private open: Write;
  private readonly sealed = new Ring<Write>();
  /** The bytes of the writes that are not under way. */
  private waitingBytes = 0;
  private congested = false;
  private atomicSteps = 0;
  private readonly turns = new SerialQueue();
  /** A statement has been given up, so no later one may run. */
  private abandoned = false;
  private flushing = false;
  /** Rejected. It is present from when a statement fails until a repetition of it succeeds. */
  private failure: Promise<void> | undefined;
  private stopped: Promise<void> = DURABLE;
  private timer: NodeJS.Timeout | undefined;
  private closing = false;
  /** Nothing more will be written. */
  private ended = false;
  private readonly fence: Fence;

  constructor(
    private readonly placement: Placement,
    private readonly memory: WriteMemory,
    private readonly events: LogEvents,
    private readonly owners: SharedOwners,
  ) {
    this.fence = placement.fence;
    this.next = placement.opened.next;
    this.open = new Write(this.next);
  }

  get isOpen(): boolean {
    return !this.closing && !this.abandoned && !this.fence.lost;
  }

  /** Call this before a change. It ends a write that is full, but never within an atomic step. */
  makeRoom(): void {
    if (!this.open.full || this.atomicSteps > 0) return;
    this.seal();
    this.startFlushing();
  }

  atomically(work: () => void): void {
    this.makeRoom();
    this.atomicSteps++;
    try {
      work();
    } finally {
      this.atomicSteps--;
    }
  }

  /** Schedules a write of a batch, which has grown by `grownBy` bytes. */
  markChanged(batch: Batch, grownBy = 0): void {
    if (this.ended) return;
    const { open, memory } = this;
    const rows = open.changed.size;
    const bytes = open.changed.set(batch.first, batch).size > rows ? grownBy + ROW_BYTES : grownBy;
    if (batch.live === 0 && batch.sealed) open.droppedBytes += batch.size;
    open.bytes += bytes;
    this.waitingBytes += bytes;
    memory.charge(bytes);
    if (!this.congested && this.isBehind) this.setCongested(true);
    this.timer ??= setTimeout(() => this.sync(), FLUSH_DELAY_MS);
  }

  sync(): Promise<void> {
    if (this.failure) return this.failure;
    const { open, sealed } = this;
    const last = open.changed.size > 0 ? open : sealed.at(sealed.length - 1);
    return last ? (last.done?.promise ?? this.waitFor(last)) : DURABLE;
  }

  /**
   * Runs a fenced statement in its turn, and repeats it until it succeeds. `values` follow the fence
   * and the statement's number. Resolves with its row, or without one if the log is lost or closed.
   */
  execute<Row>(sql: Statement, values: () => unknown[], bytes: number): Promise<Row | undefined> {
    return this.turns.run(async () => {
      const head = this.placement.copy.nextFenceValues();
      const { mirror } = this;
      let sent: unknown[] = [];
      const compose = (): unknown[] => {
        const own = values();
        if (mirror) sent = own;
        return [...head, ...own];
      };
      while (!this.abandoned && !this.ended) {
        const row = await this.attempt<Row>(sql, compose, bytes);
        if (row && mirror) await mirror.add(sql, sent, bytes);
        if (row) return row;
        this.abandoned = this.fence.lost || this.closing;
        if (!this.abandoned) await sleep(RETRY_DELAY_MS);
      }
      return undefined;
    });
  }

  /** Runs `work` between two statements, unless the log is lost or closed by then. */
  between<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return this.turns.run(() => {
      if (!this.isOpen) throw new BrokerError('unavailable', 'the log has been closed');
      return work();
    });
  }

  /** Gives the log up, so that it has to be opened again. Returns the reason. */
  abandon(): BrokerError {
    const error = new BrokerError('storage-failed', `the log '${this.fence.log}' must be reopened`);
    this.abandoned = this.fence.lost = true;
    this.fail(error);
    return error;
  }

  /** Tries once to store what is left. `before` may run further statements first. */
  async close(before: () => Promise<void>): Promise<void> {
    this.closing = true;
    await before();
    if (!this.ended) {
      this.open.closes = true;
      this.seal();
      this.startFlushing();
    }
    await this.stopped;
    await this.failure;
  }

  private get isBehind(): boolean {
    const { waitingBytes } = this;
    if (waitingBytes <= CONGESTED_BYTES_WITHOUT_MEMORY) return false;
    return waitingBytes > CONGESTED_BYTES || this.memory.exhausted;
  }

  private waitFor(write: Write): Promise<void> {
    write.done = new Deferred();
    // A failure is reported as an event, so nobody has to be listening here.
    write.done.promise.catch(() => {});
    this.startFlushing();
    return write.done.promise;
  }

  private seal(): void {
    clearTimeout(this.timer);
    this.timer = this.openBatch = undefined;
    this.open.seal(this.next);
    this.sealed.push(this.open);
    this.open = new Write(this.next);
  }

  private startFlushing(): void {
    if (this.flushing) return;
    this.flushing = true;
    this.stopped = this.flush();
  }

  private async flush(): Promise<void> {
    const { sealed } = this;
    while (sealed.length > 0 || this.open.done) {
      // The rest of this turn's messages join the write, and so does all of an atomic step.
      await nextTurn();
      if (sealed.length === 0) this.seal();
      const write = sealed.at(0)!;
      this.waitingBytes -= write.bytes;
      if (this.congested && !this.isBehind) this.setCongested(false);
      const began = performance.now();
      if (!(await this.store(write))) return this.end();
      sealed.shift();
      write.markStored(this.owners);
      this.memory.release(write.bytes);
      write.done?.resolve();
      if (write.closes) return this.end();
      // In a cluster an ack confirms a message too. While the consumers are faster than the database,
      // fewer writes store fewer messages in vain.
      if (write.outrun && sealed.length === 0 && this.fence.holder !== null) {
        await sleep(Math.min(performance.now() - began, MAX_LINGER_MS));
      }
    }
    this.flushing = false;
  }

  /** Returns false if the log is lost or closed first. */
  private async store(write: Write): Promise<boolean> {
    for (const part of write.parts) {
      const open = !write.closes || part !== write.parts.at(-1);
      const values = (): unknown[] => [write.next, open, ...part.values()];
      if (!(await this.execute(part.sql, values, part.bytes))) return false;
    }
    return true;
  }

  private async attempt<Row>(
    sql: Statement,
    values: () => unknown[],
    bytes: number,
  ): Promise<Row | undefined> {
    let row: Row | undefined;
    try {
      [row] = await this.placement.copy.store.database.commit<Row>(sql, values, bytes);
      if (!row) {
        this.fence.lost = true;
        const reason = 'was opened by another node, or the database has lost writes to it';
        throw new BrokerError('storage-failed', `the log '${this.fence.log}' ${reason}`);
      }
    } catch (error) {
      this.fail(BrokerError.from(error));
      return undefined;
    }
    if (this.failure) {
      this.failure = undefined;
      this.events.failing();
      void this.sync();
    }
    return row;
  }

  private fail(error: BrokerError): void {
    // A deletion of a few rows that is repeated may delete more than it would in the mirror.
    this.mirror?.fail(error);
    const isNews = !this.failure || this.fence.lost;
    this.failure = Promise.reject(error);
    this.failure.catch(() => {});
    for (const write of this.unstored()) {
      write.done?.reject(error);
      write.done = undefined;
    }
    if (isNews && !this.closing) this.events.failing(error);
  }

  private end(): void {
    this.ended = true;
    clearTimeout(this.timer);
    for (const write of this.unstored()) {
      this.memory.release(write.bytes);
      write.done?.reject(new BrokerError('storage-failed', 'the log is closed'));
    }
    this.sealed.retain(() => false);
    this.open = new Write(this.next);
    if (this.congested) this.setCongested(false);
  }

  private unstored(): Write[] {
    const { sealed } = this;
    return [...Array.from({ length: sealed.length }, (_, at) => sealed.at(at)!), this.open];
  }

  private setCongested(congested: boolean): void {
    this.congested = congested;
    this.events.congested(congested);
    if (congested) void this.sync();
  }
}
