import { type Clock, Heap, TimedJob } from 'warrenmq';
import { TEN_YEARS_MS } from '../arguments.js';
import type { Backlog, EntryCollection, Searchable } from '../backlog/backlog.js';
import type { Entry } from '../backlog/entry.js';
import type { EntryList } from '../backlog/entry-list.js';
import type { ExpirySweep } from '../backlog/expiry-sweep.js';
import type { MessageStore } from '../backlog/message-store.js';
import type { Selection } from '../backlog/selection.js';
import type { BackOff } from '../settings.js';
import type { FeatureHost, SharedServices } from './feature-host.js';

const RETURNS_PER_TURN = 4096;

/** When an entry that a client has just requeued may be delivered again. */
export function retryTime(entry: Entry, backOff: BackOff, clock: Clock): number {
  const { delayMs, multiplier, maxDelayMs } = backOff;
  const waitMs = Math.min(delayMs * multiplier ** entry.deliveries, maxDelayMs, TEN_YEARS_MS);
  // The clock rounds down, and a retry must not come early.
  return clock.now() + Math.ceil(waitMs) + 1;
}

/** `x-retry-delay`: the entries that wait for their next try, with one timer. */
export class Retries implements EntryCollection {
  bytes = 0;
  private readonly entries = new Heap<Entry>((entry) => entry.notBefore!);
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

  get length(): number {
    return this.entries.length;
  }

  add(entry: Entry): void {
    const { memory } = this.services;
    if (!memory.belowHalf) this.store.evict(entry);
    entry.message = entry.message?.retained();
    if (entry.message) memory.hold(entry, entry.message);
    this.bytes += entry.size;
    this.entries.push(entry);
    if (this.entries.peek() === entry) this.arm();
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

  sweep(sweep: ExpirySweep): void {
    this.retain((entry) => sweep.keeps(entry));
  }

  select(selection: Selection): void {
    for (const entry of this.entries.values()) selection.offer(entry);
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.retain((entry) => !(selection.covers(entry.serial) && taken.push(entry)));
  }

  clear(): EntryList[] {
    const list = this.store.newList();
    for (const entry of this.entries.values()) list.putBack(this.leave(entry));
    this.entries.retain(() => false);
    this.arm();
    return [list];
  }

  private retain(stays: (entry: Entry) => boolean): void {
    this.entries.retain((entry) => stays(entry) || !this.leave(entry));
  }

  private leave(entry: Entry): Entry {
    this.services.memory.release(entry);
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

  private arm(): void {
    this.job.runAt(this.peek()?.notBefore ?? Infinity);
  }
}
