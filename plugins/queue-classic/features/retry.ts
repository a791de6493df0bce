import { Heap, TimedJob } from 'warrenmq';
import { TEN_YEARS } from '../arguments.js';
import type { Entry } from '../backlog/entry.js';
import { Lane } from '../backlog/lane.js';
import type { Selection } from '../backlog/selection.js';
import type { Sweep } from '../backlog/sweep.js';
import type { Place, QueueContext } from '../context.js';

const RETURNS_PER_TURN = 4096;

/** When an entry that a client has just failed with may be tried again, if not at once. */
export function retryTime(entry: Entry, { settings, shared }: QueueContext): number | undefined {
  if (!settings.retry) return undefined;
  const { delay, multiplier, maxDelay } = settings.retry;
  const wait = Math.min(delay * multiplier ** entry.deliveries, maxDelay, TEN_YEARS);
  // The clock rounds down, and a retry must not come early.
  return shared.clock.now() + Math.ceil(wait) + 1;
}

/** `x-retry-delay`: the entries that wait for their next try, with one timer. */
export class Retries implements Place {
  bytes = 0;
  private readonly entries = new Heap<Entry>((entry) => entry.notBefore!);
  private readonly job: TimedJob;

  constructor(private readonly context: QueueContext) {
    const { clock, log } = context.shared;
    this.job = new TimedJob('the return of messages to retry', clock, log, () => this.returnDue());
  }

  get length(): number {
    return this.entries.length;
  }

  add(entry: Entry): void {
    const { shared, store } = this.context;
    if (!shared.memory.plentiful) store.evict(entry);
    entry.message = entry.message?.retained();
    if (entry.message) shared.memory.hold(entry, entry.message);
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

  sweep(sweep: Sweep): void {
    this.retain((entry) => sweep.spares(entry));
  }

  show(selection: Selection): void {
    for (const entry of this.entries.values()) selection.offer(entry);
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.retain((entry) => !(selection.covers(entry.serial) && taken.push(entry)));
  }

  clear(): Lane[] {
    const lane = new Lane(this.context.shared.memory, 0);
    for (const entry of this.entries.values()) lane.putBack(this.leave(entry));
    this.entries.retain(() => false);
    this.arm();
    return [lane];
  }

  private retain(stays: (entry: Entry) => boolean): void {
    this.entries.retain((entry) => stays(entry) || !this.leave(entry));
  }

  private leave(entry: Entry): Entry {
    this.context.shared.memory.release(entry);
    this.bytes -= entry.size;
    return entry;
  }

  private returnDue(): void {
    const { context } = this;
    const now = context.shared.clock.now();
    for (let left = RETURNS_PER_TURN; left > 0; left--) {
      if ((this.peek()?.notBefore ?? Infinity) > now) break;
      const entry = this.shift();
      entry.notBefore = undefined;
      context.backlog.putBack(entry);
    }
    this.arm();
    context.wake();
  }

  private arm(): void {
    this.job.runAt(this.peek()?.notBefore ?? Infinity);
  }
}
