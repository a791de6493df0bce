import { isDeepStrictEqual } from 'node:util';
import {
  type Admit,
  BrokerError,
  backoffMs,
  Deferred,
  type Exchange,
  forEachPaced,
  LargeMap,
  type Ledger,
  type Message,
  type Receipt,
  Republisher,
  type RepublishSource,
  type SendWindow,
  type Services,
  TimedJob,
} from 'warrenmq';
import { withDelayElapsed } from './delay.js';
import type { Entry } from './due-heap.js';
import { ReadAhead, type Staged } from './read-ahead.js';

/** A batch of releases is short, as clients wait while it is routed. */
const RELEASE_MS = 2;
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 60_000;

/** Routes a message from the delayed exchange. */
type Forward = (message: Message, receipt: Receipt, admit: Admit) => unknown;

interface DueMessage {
  readonly entry: Entry;
  readonly message: Message;
  readonly bytes: number;
  readonly forward: Forward;
}

/** The messages that wait in one exchange. Each stays in the ledger until its queues have it. */
export class Backlog implements RepublishSource<DueMessage> {
  readonly ledger: Ledger;
  private readonly waiting: ReadAhead;
  /** By position, the queues that took a message which others refused. */
  private readonly served = new LargeMap<number, string[]>();
  /** Millions of messages may wait for one full queue, so those with the same queues share a list. */
  private lastServed: string[] = [];
  private readonly cancellations = new Set<Promise<void>>();
  /** Absent while the exchange is out of service. */
  private forward: Forward | undefined;
  private restored = false;
  private congested = false;
  private readonly republisher: Republisher<DueMessage>;
  private becameIdle: Deferred | undefined;
  private readonly job: TimedJob;
  private wakeAt = Infinity;
  private nextWarning = -Infinity;

  constructor(
    private readonly services: Pick<Services, 'clock' | 'monotonicClock' | 'log' | 'ledger'>,
    private readonly window: SendWindow,
    readonly exchange: Exchange,
  ) {
    this.waiting = new ReadAhead(window, services.clock, () => this.schedule());
    this.republisher = new Republisher(this, services.monotonicClock);
    this.job = new TimedJob('the release of delayed messages', services.clock, services.log, () =>
      this.work(),
    );
    this.ledger = services.ledger(exchange, ({ deadline, position, bodySize }) => {
      this.waiting.add(deadline, position, bodySize);
    });
    void this.ledger.restored.then(() => {
      this.restored = true;
      this.schedule();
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
    const due = Math.ceil(this.services.clock.now() + delay) + 1;
    this.waiting.add(due, ledger.append(message, persistent, due), message.bodySize);
    if (persistent && receipt) ledger.secure(receipt);
    this.schedule();
  }

  resume(forward: Forward): void {
    this.forward = forward;
    this.schedule();
  }

  pause(): void {
    this.forward = undefined;
    this.waiting.unload();
    this.job.cancel();
    this.wakeAt = Infinity;
  }

  /** Resolves when no message is on its way to a queue, or being cancelled. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.cancellations);
    if (this.republisher.length === 0) return;
    this.becameIdle = new Deferred();
    await this.becameIdle.promise;
  }

  /** As `ReadAhead.entries`. */
  entries(dueBy = (): number => Infinity): Iterable<Entry[]> {
    return this.waiting.entries(dueBy);
  }

  /** Drops the waiting messages that pass the test. Resolves with their number, once durable. */
  async cancel(test: (position: number) => boolean): Promise<number> {
    let count = 0;
    const removed = forEachPaced(this.waiting.extract(test), (positions) => {
      count += positions.length;
      this.schedule();
      // The storage removes neighbours faster, and records them as one range.
      return forEachPaced(Float64Array.from(positions).sort(), (one) => this.remove(one));
    });
    this.cancellations.add(removed);
    await removed.finally(() => this.cancellations.delete(removed));
    await this.ledger.sync();
    return count;
  }

  publish({ message, forward }: DueMessage, receipt: Receipt, admit: Admit): void {
    forward(withDelayElapsed(message), receipt, admit);
  }

  finished({ entry, bytes }: DueMessage, error: BrokerError | undefined, served: string[]): void {
    if (error) {
      if (!isDeepStrictEqual(served, this.lastServed)) this.lastServed = served;
      if (served.length > 0) this.served.set(entry.position, this.lastServed);
      this.retry(entry, error);
    } else this.remove(entry.position);
    this.window.release(bytes);
    if (this.republisher.length === 0) this.becameIdle?.resolve();
    this.schedule();
  }

  /** Sets the timer for the next work. */
  private schedule(): void {
    if (!this.forward || !this.restored || this.congested) return;
    const { clock } = this.services;
    const next = this.waiting.nextWork;
    const time = this.ledger.failure ? Math.max(next, clock.now() + FIRST_RETRY_MS) : next;
    if (time >= this.wakeAt) return;
    this.wakeAt = time;
    this.job.runAt(time);
  }

  private work(): void {
    const { forward, ledger, waiting } = this;
    const now = this.services.clock.now();
    // While the storage fails, queues could not confirm what they took, and would get it twice.
    if (!forward || ledger.failure) waiting.unload();
    else if (ledger.congestion) void this.waitFor(ledger.congestion);
    else {
      const until = performance.now() + RELEASE_MS;
      for (let due = waiting.take(now); due; due = waiting.take(now)) {
        this.release(due, forward);
        if (performance.now() > until) break;
      }
      waiting.fetch(ledger);
    }
    this.wakeAt = Infinity;
    this.schedule();
  }

  /** Queues confirm transient messages at once, so the window alone would let them outrun the disk. */
  private async waitFor(congestion: Promise<void>): Promise<void> {
    this.congested = true;
    await congestion;
    this.congested = false;
    this.schedule();
  }

  private release({ entry, message, bytes, error }: Staged, forward: Forward): void {
    if (error) this.retry(entry, BrokerError.from(error));
    else if (!message) this.remove(entry.position);
    else {
      const served = this.served.get(entry.position);
      this.republisher.send({ entry, message, bytes, forward }, bytes, served);
    }
  }

  /** The message goes back to the schedule, so that a full queue does not fill the window. */
  private retry(entry: Entry, cause: BrokerError): void {
    const { position, bodySize, failures } = entry;
    const waitMs = backoffMs(failures + 1, { firstMs: FIRST_RETRY_MS, maxMs: MAX_RETRY_MS });
    this.waiting.add(this.services.clock.now() + waitMs, position, bodySize, failures + 1);
    const now = this.services.monotonicClock.now();
    if (now < this.nextWarning) return;
    this.nextWarning = now + MAX_RETRY_MS;
    const { label } = this.exchange;
    this.services.log.warn(
      `messages that are due in ${label} will be tried again: ${cause.message}`,
    );
  }

  private remove(position: number): void {
    this.ledger.remove(position);
    this.served.delete(position);
  }
}
