import { setImmediate as nextTurn } from 'node:timers/promises';
import { fieldKey } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { Lane } from '../backlog/lane.js';
import { Reader } from '../backlog/reader.js';
import type { Selection } from '../backlog/selection.js';
import type { Sweep } from '../backlog/sweep.js';
import type { Place, QueueContext } from '../context.js';
import { Intake } from './intake.js';
import { Keys } from './keys.js';

/** How many entries are set free ahead of the consumers. Priorities choose among these. */
const LOOKAHEAD = 1024;
const SORTED_PER_STEP = 1024;

/**
 * `x-group-header`: lets into the backlog one entry of each key at a time. It looks at keys no
 * further ahead than it must, so a queue of millions of different keys remembers only a few.
 */
export class Groups implements Place {
  private intake: Intake;
  private keys: Keys;
  private readonly reader: Reader;
  private scheduled = false;

  constructor(
    private readonly context: QueueContext,
    private readonly setFree: (entry: Entry) => void,
  ) {
    this.intake = new Intake(context, []);
    this.keys = new Keys(context);
    this.reader = new Reader(context, () => this.sortSoon());
  }

  get length(): number {
    return this.intake.length + this.keys.length;
  }

  get bytes(): number {
    return this.intake.bytes + this.keys.bytes;
  }

  get unsorted(): boolean {
    return this.intake.length > 0;
  }

  /** Takes a newcomer in, unless it is free to go. */
  holdsBack(entry: Entry): boolean {
    if (!this.unsorted && this.context.backlog.length < LOOKAHEAD) return !this.request(entry);
    this.intake.push(entry);
    this.sortSoon();
    return true;
  }

  /** An entry has left the queue, so the next of its key may go. */
  release(entry: Entry): void {
    const next = this.keys.pass(entry);
    this.sortSoon();
    if (!next) return;
    this.setFree(next);
    this.context.wake();
  }

  /** Takes over the entries of these lanes, after a `clear`. */
  adopt(lanes: readonly Lane[]): void {
    this.intake = new Intake(this.context, lanes);
    this.sortSoon();
  }

  /** Sees to it that consumers do not run out while there are unsorted entries. */
  sortSoon(): void {
    const { context } = this;
    if (this.scheduled || !this.unsorted || context.consumers === 0) return;
    if (context.backlog.length * 2 > LOOKAHEAD) return;
    this.scheduled = true;
    context.shared.chores.add(() => {
      const unread = this.sort();
      if (unread) this.reader.request(unread);
      this.scheduled = !unread && this.unsorted && context.backlog.length < LOOKAHEAD;
      return this.scheduled;
    });
  }

  /** Sorts some entries, for a caller that waits. */
  async sortOn(): Promise<void> {
    const unread = this.sort();
    await (unread ? this.context.store.readAhead.read(unread) : nextTurn());
  }

  peek(): Entry | undefined {
    return (this.keys.oldest() ?? this.intake.front)?.peek();
  }

  shift(): Entry {
    const line = this.keys.oldest();
    return line ? this.keys.shift(line) : this.intake.shift();
  }

  sweep(sweep: Sweep): void {
    this.visit((lane) => lane.sweep(sweep));
  }

  show(selection: Selection): void {
    this.visit((lane) => lane.show(selection));
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.visit((lane) => lane.extract(selection, taken));
  }

  /** Only the entries that are out with clients keep their keys. */
  clear(): Lane[] {
    const lanes: Lane[] = [];
    this.visit((lane) => lanes.push(lane));
    this.intake = new Intake(this.context, []);
    this.keys = new Keys(this.context);
    for (const entry of this.context.unsettled.values()) {
      const key = this.keyOf(entry);
      if (key !== undefined) this.keys.hold(entry, key);
    }
    return lanes;
  }

  private visit(visitor: (lane: Lane) => void): void {
    this.keys.visit(visitor);
    this.intake.visit(visitor);
  }

  /** Returns the lane that has to be read before it can go on, if that is what has stopped it. */
  private sort(): Lane | undefined {
    const { context, intake } = this;
    const { backlog, store } = context;
    let unread: Lane | undefined;
    for (let left = SORTED_PER_STEP; left > 0 && backlog.length < LOOKAHEAD; left--) {
      const entry = intake.front?.peek();
      if (!entry?.message && !entry?.damaged) {
        unread = intake.front;
        break;
      }
      intake.shift();
      if (entry.damaged) store.remove(entry);
      else if (this.request(entry)) this.setFree(entry);
    }
    if (intake.front && store.readAhead.isDue(intake.front)) this.reader.request(intake.front);
    context.wake();
    return unread;
  }

  private request(entry: Entry): boolean {
    const key = this.keyOf(entry);
    return key === undefined || this.keys.request(entry, key);
  }

  private keyOf(entry: Entry): string | undefined {
    const { groupHeader } = this.context.settings;
    return groupHeader === undefined ? undefined : fieldKey(entry.message!.header(groupHeader));
  }
}
