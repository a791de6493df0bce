import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { BrokerError, type LogEvents } from 'warrenmq';
import type { Database } from '../database.js';
import type { Batch } from './batch.js';
import { composeWrite, type Fence, WRITE, type Write } from './write.js';

/** How long changes that nobody waits for may gather. */
const LINGER = 20;
const RETRY_DELAY = 200;
const CONGESTED_BYTES = 8 * 1024 * 1024;

/** The promise that all who wait for one write share. */
class Outcome {
  resolve!: () => void;
  reject!: (error: Error) => void;
  readonly promise = new Promise<void>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  constructor() {
    this.promise.catch(() => {});
  }
}

/** Stores a log's changes, one statement at a time. Each takes all that came during the last. */
export class Writer {
  /** The batch that new entries go to. */
  draft: Batch | undefined;
  private changed = new Map<number, Batch>();
  private bytes = 0;
  private congested = false;
  private writes = 0;
  private gathering = new Outcome();
  private latest = Promise.resolve();
  private wanted = false;
  private failure: Promise<never> | undefined;
  private running: Promise<void> | undefined;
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
    this.timer ??= setTimeout(() => this.start(), LINGER);
  }

  sync(): Promise<void> {
    if (this.failure) return this.failure;
    if (this.changed.size === 0) return this.latest;
    this.start();
    return this.gathering.promise;
  }

  /** Tries once to store what is left. */
  async close(): Promise<void> {
    this.closing = true;
    await this.running;
    if (!this.failure) await this.write(false);
    clearTimeout(this.timer);
    await this.failure;
  }

  private start(): void {
    this.wanted = true;
    if (!this.closing) this.running ??= this.run();
  }

  private async run(): Promise<void> {
    // The rest of this turn's messages join the write, and so does all of an atomic step.
    await nextTurn();
    while (this.wanted && this.changed.size > 0 && !this.closing) {
      await this.write(true);
      await nextTurn();
    }
    this.running = undefined;
  }

  private async write(open: boolean): Promise<void> {
    const { log, holder, epoch } = this.fence;
    const head = [log, holder, epoch, ++this.writes, this.next, open];
    const write = composeWrite(head, [...this.changed.values()]);
    const outcome = this.gathering;
    clearTimeout(this.timer);
    this.timer = this.draft = undefined;
    this.changed = new Map();
    this.bytes = 0;
    this.wanted = false;
    this.gathering = new Outcome();
    this.latest = outcome.promise;
    if (this.congested) this.setCongested(false);
    while (!(await this.attempt(write, outcome))) {
      if (this.fence.lost || this.closing) return;
      await sleep(RETRY_DELAY);
    }
    for (const batch of write.stored) batch.messages = undefined;
    outcome.resolve();
    if (!this.failure) return;
    this.failure = undefined;
    this.latest = Promise.resolve();
    this.events.failing();
  }

  private async attempt({ values, bytes }: Write, outcome: Outcome): Promise<boolean> {
    try {
      if ((await this.database.run(WRITE, values, bytes)).length > 0) return true;
      this.fence.lost = true;
      this.changed.clear();
      const reason = 'was opened by another node, or the database has lost writes to it';
      throw new BrokerError('storage-failed', `the log '${this.fence.log}' ${reason}`);
    } catch (thrown) {
      const error = BrokerError.from(thrown);
      if (!this.closing && (!this.failure || this.fence.lost)) this.events.failing(error);
      this.failure = Promise.reject(error);
      this.failure.catch(() => {});
      outcome.reject(error);
      this.gathering.reject(error);
      this.gathering = new Outcome();
      return false;
    }
  }

  private setCongested(congested: boolean): void {
    this.congested = congested;
    this.events.congested(congested);
    if (congested) this.start();
  }
}
