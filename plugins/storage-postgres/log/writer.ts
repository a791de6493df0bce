import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { BrokerError, type LogEvents } from 'warrenmq';
import type { Database } from '../database.js';
import type { Batch } from './batch.js';
import { composeWrite, type Fence, WRITE, type Write } from './write.js';

/** How long changes that nobody waits for may gather. */
const LINGER = 20;
const RETRY_DELAY = 200;
const CONGESTED_BYTES = 8 * 1024 * 1024;

/** Stores a log's changes, one statement at a time. Each takes all that came during the last. */
export class Writer {
  /** The batch that new entries go to. */
  draft: Batch | undefined;
  private changed = new Map<number, Batch>();
  private bytes = 0;
  private congested = false;
  private writes = 0;
  /** The last write that has begun. It stays rejected until a repetition of it succeeds. */
  private latest = Promise.resolve();
  /** The write after it, once that is wanted. It fails with its predecessor. */
  private gathering: Promise<void> | undefined;
  private retrying: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private closing = false;

  /** `next` is the position of the next entry. */
  constructor(
    private readonly database: Database,
    private readonly fence: Fence,
    private readonly events: LogEvents,
    public next: number,
  ) {}

  /** A batch has changed, and has this many more bytes to store. */
  note(batch: Batch, bytes = 0): void {
    if (this.fence.lost) return;
    this.changed.set(batch.first, batch);
    this.bytes += bytes;
    if (this.bytes > CONGESTED_BYTES && !this.congested) this.setCongested(true);
    this.timer ??= setTimeout(() => this.sync(), LINGER);
  }

  sync(): Promise<void> {
    return this.retrying || this.changed.size === 0 ? this.latest : this.gather();
  }

  /** Tries once to store what is left. */
  async close(): Promise<void> {
    this.closing = true;
    await this.retrying;
    clearTimeout(this.timer);
    await this.gather();
  }

  private gather(): Promise<void> {
    if (this.gathering) return this.gathering;
    // The rest of this turn's messages join the write, and so does all of an atomic step.
    this.gathering = this.latest.then(nextTurn).then(() => this.write());
    // A failure is reported as an event, so nobody has to be listening here.
    this.gathering.catch(() => {});
    return this.gathering;
  }

  private async write(): Promise<void> {
    const { log, holder, epoch } = this.fence;
    const head = [log, holder, epoch, ++this.writes, this.next, !this.closing];
    const write = composeWrite(head, [...this.changed.values()]);
    clearTimeout(this.timer);
    this.latest = this.gathering!;
    this.timer = this.draft = this.gathering = undefined;
    this.changed = new Map();
    this.bytes = 0;
    if (this.congested) this.setCongested(false);
    try {
      await this.attempt(write);
    } catch (error) {
      if (!this.closing) this.events.failing(BrokerError.from(error));
      this.retrying = this.retry(write);
      throw error;
    }
  }

  private async retry(write: Write): Promise<void> {
    while (!this.fence.lost && !this.closing) {
      await sleep(RETRY_DELAY);
      try {
        await this.attempt(write);
      } catch (error) {
        if (this.fence.lost && !this.closing) this.events.failing(BrokerError.from(error));
        continue;
      }
      this.latest = Promise.resolve();
      this.gathering = this.retrying = undefined;
      this.events.failing();
      void this.sync();
      return;
    }
  }

  private async attempt({ values, bytes, stored }: Write): Promise<void> {
    if ((await this.database.run(WRITE, values, bytes)).length === 0) {
      this.fence.lost = true;
      this.changed.clear();
      const reason = 'was opened by another node, or the database has lost writes to it';
      throw new BrokerError('storage-failed', `the log '${this.fence.log}' ${reason}`);
    }
    for (const batch of stored) batch.messages = undefined;
  }

  private setCongested(congested: boolean): void {
    this.congested = congested;
    this.events.congested(congested);
    if (congested) void this.sync();
  }
}
