import {
  BrokerError,
  type Exchange,
  type Ledger,
  type Message,
  Receipt,
  type Services,
  TimedJob,
} from 'warrenmq';
import { type Forward, handOver } from './handover.js';
import { ReadAhead, type Staged, weightOf } from './read-ahead.js';
import type { Entry, Schedule } from './schedule.js';

/** The most weight that may be on its way to queues, so that a burst cannot outrun the disk. */
const WINDOW = 16 * 1024 * 1024;
const FIRST_RETRY = 1000;
const LONGEST_RETRY = 60_000;

/** The messages that wait in one exchange. Each stays in the ledger until its queues have it. */
export class Backlog {
  readonly ledger: Ledger;
  private readonly waiting = new ReadAhead(() => this.plan());
  /** By position, the queues that took a message which others refused. */
  private readonly served = new Map<number, string[]>();
  /** Absent while the exchange is out of service. */
  private forward: Forward | undefined;
  private restored = false;
  private underWay = 0;
  private whenQuiet: (() => void) | undefined;
  private readonly job: TimedJob;
  private wakeAt = Infinity;
  private nextWarning = -Infinity;

  constructor(
    private readonly ctx: Services,
    readonly exchange: Exchange,
  ) {
    this.job = new TimedJob('the release of delayed messages', ctx.clock, ctx.log, () =>
      this.work(),
    );
    this.ledger = ctx.ledger(exchange, ({ deadline, position, bodySize }) => {
      this.waiting.add(deadline, position, bodySize);
    });
    void this.ledger.restored.then(() => {
      this.restored = true;
      this.plan();
    });
  }

  get length(): number {
    return this.waiting.length;
  }

  add(message: Message, delay: number, receipt: Receipt | undefined): void {
    const { ledger } = this;
    const persistent = message.persistent || ledger.movable;
    if (ledger.failure) throw ledger.failure;
    // The clock rounds down, so without one more millisecond a message could be a fraction early.
    const due = Math.ceil(this.ctx.clock.now() + delay) + 1;
    this.waiting.add(due, ledger.append(message, persistent, due), message.bodySize);
    if (persistent && receipt) ledger.secure(receipt);
    this.plan();
  }

  resume(forward: Forward): void {
    this.forward = forward;
    this.plan();
  }

  pause(): void {
    this.forward = undefined;
    this.job.cancel();
    this.wakeAt = Infinity;
  }

  /** Resolves when no message is on its way to a queue. */
  quiet(): Promise<void> {
    return new Promise((resolve) => {
      if (this.underWay === 0) resolve();
      else this.whenQuiet = resolve;
    });
  }

  snapshot(): Schedule {
    return this.waiting.snapshot();
  }

  /** Drops the waiting messages that pass the test. Resolves with their number, once durable. */
  cancel(test: (position: number) => boolean): Promise<number> {
    const before = this.length;
    this.waiting.retain((position) => {
      if (!test(position)) return true;
      this.remove(position);
      return false;
    });
    const count = before - this.length;
    this.plan();
    return new Promise((resolve, reject) => {
      const receipt = new Receipt(({ error }) => (error ? reject(error) : resolve(count)));
      this.ledger.secure(receipt);
      receipt.release();
    });
  }

  /** Sets the one timer for the next work. With a full window, the end of a handover does. */
  private plan(): void {
    if (!this.forward || !this.restored || this.underWay >= WINDOW) return;
    const { clock } = this.ctx;
    const next = this.waiting.nextWork;
    const time = this.ledger.failure ? Math.max(next, clock.now() + FIRST_RETRY) : next;
    if (time >= this.wakeAt) return;
    this.wakeAt = time;
    this.job.runAt(time);
  }

  private work(): void {
    const { forward, ledger, waiting } = this;
    const now = this.ctx.clock.now();
    // While the storage fails, queues could not confirm what they took, and would get it twice.
    if (forward && !ledger.failure) {
      for (const due of waiting.take(now, WINDOW - this.underWay)) this.release(due, forward);
      waiting.fetch(ledger, now);
    }
    this.wakeAt = Infinity;
    this.plan();
  }

  private release({ entry, message, error }: Staged, forward: Forward): void {
    const served = this.served.get(entry.position) ?? [];
    if (error) this.retry(entry, served, BrokerError.from(error));
    else if (!message) this.remove(entry.position);
    else {
      this.underWay += weightOf(entry);
      handOver(message, served, forward, (refusal) => this.finish(entry, served, refusal));
    }
  }

  private finish(entry: Entry, served: string[], refusal: BrokerError | undefined): void {
    if (refusal) this.retry(entry, served, refusal);
    else this.remove(entry.position);
    this.underWay -= weightOf(entry);
    if (this.underWay === 0) this.whenQuiet?.();
    this.plan();
  }

  private retry(entry: Entry, served: string[], cause: BrokerError): void {
    const { position, bodySize, failures } = entry;
    const wait = Math.min(FIRST_RETRY * 2 ** failures, LONGEST_RETRY);
    this.waiting.add(this.ctx.clock.now() + wait, position, bodySize, failures + 1);
    if (served.length > 0) this.served.set(position, served);
    const now = this.ctx.monotonicClock.now();
    if (now < this.nextWarning) return;
    this.nextWarning = now + LONGEST_RETRY;
    const { label } = this.exchange;
    this.ctx.log.warn(`messages that are due in ${label} will be tried again: ${cause.message}`);
  }

  private remove(position: number): void {
    this.ledger.remove(position);
    this.served.delete(position);
  }
}
