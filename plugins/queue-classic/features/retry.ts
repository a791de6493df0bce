import { type Clock, type Outcome, type OutcomeDetails, type Table, TimedJob } from 'warrenmq';
import { TEN_YEARS_MS } from '../arguments.js';
import type { Backlog, EntryCollection, Searchable } from '../backlog/backlog.js';
import type { Entry } from '../backlog/entry.js';
import type { EntryList } from '../backlog/entry-list.js';
import type { ExpirySweep } from '../backlog/expiry-sweep.js';
import type { MessageStore } from '../backlog/message-store.js';
import { type EntryOrder, PackedHeap } from '../backlog/packed-heap.js';
import type { Selection } from '../backlog/selection.js';
import type { Settings } from '../settings.js';
import type { FeatureHost, SharedServices } from './feature-host.js';

const RETURNS_PER_TURN = 4096;
const MAX_SERIES = 32;

/** Entries that have failed equally often wait equally long, and so fall due in order. */
const BY_RETRY_TIME: EntryOrder = {
  rank: ({ notBefore }) => notBefore!,
  series: ({ deliveries }) => Math.min(deliveries, MAX_SERIES),
};

/** Whether a delivery that comes back counts as a failed one. */
export function hasFailed(settings: Settings, outcome: Outcome, details?: OutcomeDetails): boolean {
  // Only from RabbitMQ 4.3 on is a nack no failure, so the queue must have asked for that release.
  return details?.attempted !== false || (outcome === 'requeue' && !settings.delayedRetry);
}

/** When an entry that has just come back may be delivered again, or nothing for at once. */
export function retryTime(
  entry: Entry,
  settings: Settings,
  clock: Clock,
  outcome: Outcome,
  details?: OutcomeDetails,
): number | undefined {
  const asked = settings.quorum ? deliveryTime(details?.changes?.headers) : undefined;
  const failed = hasFailed(settings, outcome, details);
  const waitMs = asked ? asked - clock.now() : backOffMs(entry, settings, outcome, failed);
  // The clock rounds down, and a retry must not come early.
  return waitMs > 0 ? clock.now() + Math.ceil(Math.min(waitMs, TEN_YEARS_MS)) + 1 : undefined;
}

/** The time that an AMQP 1.0 consumer asks for. As a header, a timestamp has lost its milliseconds. */
function deliveryTime(headers: Table | undefined): number | undefined {
  const time = headers?.['x-opt-delivery-time'];
  if (time instanceof Date) return time.getTime() + 1000;
  return typeof time === 'number' || typeof time === 'bigint' ? Number(time) : undefined;
}

function backOffMs(
  { deliveries }: Entry,
  { retry, delayedRetry }: Settings,
  outcome: Outcome,
  failed: boolean,
): number {
  if (delayedRetry) {
    const { type, minDelayMs, maxDelayMs } = delayedRetry;
    if (type === (failed ? 'returned' : 'failed')) return 0;
    return Math.min(minDelayMs * Math.max(deliveries + Number(failed), 1), maxDelayMs);
  }
  if (!retry || outcome !== 'requeue') return 0;
  return Math.min(retry.delayMs * retry.multiplier ** deliveries, retry.maxDelayMs);
}

/** The entries that wait for their next try, with one timer. */
export class Retries implements EntryCollection {
  length = 0;
  bytes = 0;
  private entries = new PackedHeap(BY_RETRY_TIME);
  private readonly job: TimedJob;

  constructor(
    private readonly host: Pick<FeatureHost, 'scheduleDispatch'>,
    private readonly backlog: Backlog,
    private readonly store: MessageStore,
    private readonly services: Pick<SharedServices, 'clock' | 'log' | 'memory'>,
  ) {
    const { clock, log } = services;
    this.job = new TimedJob('the return of messages to retry', clock, log, () => this.returnDue());
  }

  add(entry: Entry): void {
    this.restore(entry);
    if (this.entries.peek() === entry) this.arm();
  }

  /** Adds an entry, but none falls due before `arm` is called. */
  restore(entry: Entry): void {
    const { memory } = this.services;
    if (!memory.belowHalf) this.store.evict(entry);
    entry.message = entry.message?.retained();
    if (entry.message) memory.hold(entry, entry.message);
    this.length++;
    this.bytes += entry.size;
    this.entries.push(entry);
  }

  arm(): void {
    this.job.runAt(this.peek()?.notBefore ?? Infinity);
  }

  peek(): Entry | undefined {
    return this.entries.peek();
  }

  shift(): Entry {
    return this.leave(this.entries.pop()!);
  }

  visit(visitor: (part: Searchable) => void): void {
    visitor(this);
  }

  objects(): Iterable<Entry> {
    return this.entries.objects();
  }

  sweep(sweep: ExpirySweep): void {
    this.takeInto(sweep.expired, () => this.entries.sweep(sweep));
  }

  select(selection: Selection): void {
    this.entries.select(selection);
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.takeInto(taken, () => this.entries.extract(selection, taken));
  }

  /** The list keeps the order of retry time, so that no entry has to be unpacked and sorted. */
  clear(): EntryList[] {
    const list = this.store.newList();
    list.adopt(this.entries, this.length, this.bytes);
    this.entries = new PackedHeap(BY_RETRY_TIME);
    this.length = this.bytes = 0;
    this.arm();
    return [list];
  }

  /** As `clear`, but the list is in order of arrival. */
  clearInOrder(): EntryList[] {
    const list = this.store.newList();
    this.entries.clear((entry) => list.putBack(this.leave(entry)));
    this.arm();
    return [list];
  }

  /** Accounts for the entries that `move` adds to `taken`. */
  private takeInto(taken: readonly Entry[], move: () => void): void {
    const before = taken.length;
    move();
    for (let at = before; at < taken.length; at++) this.leave(taken[at]!);
  }

  private leave(entry: Entry): Entry {
    this.services.memory.release(entry);
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  private returnDue(): void {
    const now = this.services.clock.now();
    for (let left = RETURNS_PER_TURN; left > 0; left--) {
      if ((this.peek()?.notBefore ?? Infinity) > now) break;
      const entry = this.shift();
      entry.notBefore = undefined;
      this.backlog.putBack(entry);
    }
    this.arm();
    this.host.scheduleDispatch();
  }
}
