import { setImmediate as nextTurn } from 'node:timers/promises';
import { fieldKey } from 'warrenmq';
import { BackgroundReader } from '../../backlog/background-reader.js';
import type { Backlog, EntryCollection } from '../../backlog/backlog.js';
import type { Entry } from '../../backlog/entry.js';
import type { EntryList } from '../../backlog/entry-list.js';
import type { ExpirySweep } from '../../backlog/expiry-sweep.js';
import type { MessageStore } from '../../backlog/message-store.js';
import type { Selection } from '../../backlog/selection.js';
import type { Unsettled } from '../../consumers/unsettled.js';
import type { FeatureHost, SharedServices } from '../feature-host.js';
import { GroupLocks } from './group-locks.js';
import { UnsortedEntries } from './unsorted-entries.js';

/** How many entries enter the backlog ahead of the consumers. Priorities choose among these. */
const LOOKAHEAD = 1024;
const SORTED_PER_STEP = 1024;

export type GroupsHost = Pick<
  FeatureHost,
  'label' | 'settings' | 'consumerCount' | 'scheduleDispatch'
>;

/**
 * `x-group-header`: lets into the backlog one entry of each key at a time. It looks at keys no
 * further ahead than it must, so a queue of millions of different keys remembers only a few.
 */
export class Groups implements EntryCollection {
  private unsorted: UnsortedEntries;
  private locks: GroupLocks;
  private readonly reader: BackgroundReader;
  private scheduled = false;

  constructor(
    private readonly host: GroupsHost,
    private readonly backlog: Backlog,
    private readonly unsettled: Unsettled,
    private readonly store: MessageStore,
    private readonly services: Pick<SharedServices, 'monotonicClock' | 'log' | 'tasks'>,
    private readonly onDeliverable: (entry: Entry) => void,
  ) {
    this.unsorted = new UnsortedEntries(host, store, []);
    this.locks = new GroupLocks(host, store);
    this.reader = new BackgroundReader(host, store, services, () => this.sortSoon());
  }

  get length(): number {
    return this.unsorted.length + this.locks.length;
  }

  get bytes(): number {
    return this.unsorted.bytes + this.locks.bytes;
  }

  get hasUnsorted(): boolean {
    return this.unsorted.length > 0;
  }

  /** Keeps a new entry and returns true, unless it can be delivered now. */
  holdsBack(entry: Entry): boolean {
    if (!this.hasUnsorted && this.backlog.length < LOOKAHEAD) return !this.acquire(entry);
    this.unsorted.push(entry);
    this.sortSoon();
    return true;
  }

  /** An entry has left the queue, so the next of its key may go. */
  release(entry: Entry): void {
    const next = this.locks.release(entry);
    this.sortSoon();
    if (!next) return;
    this.onDeliverable(next);
    this.host.scheduleDispatch();
  }

  /** Takes over the entries of these lists, after a `clear`. */
  adopt(lists: readonly EntryList[]): void {
    this.unsorted = new UnsortedEntries(this.host, this.store, lists);
    this.sortSoon();
  }

  /** Sorts in the background, so that consumers do not run dry while entries are unsorted. */
  sortSoon(): void {
    if (this.scheduled || !this.hasUnsorted || this.host.consumerCount === 0) return;
    if (this.backlog.length * 2 > LOOKAHEAD) return;
    this.scheduled = true;
    this.services.tasks.add(() => {
      const unread = this.sort();
      if (unread) this.reader.request(unread);
      this.scheduled = !unread && this.hasUnsorted && this.backlog.length < LOOKAHEAD;
      return this.scheduled;
    });
  }

  /** Sorts some entries, for a caller that waits. */
  async sortNow(): Promise<void> {
    const unread = this.sort();
    await (unread ? this.store.readAhead.read(unread) : nextTurn());
  }

  peek(): Entry | undefined {
    return (this.locks.oldest() ?? this.unsorted.front)?.peek();
  }

  shift(): Entry {
    const line = this.locks.oldest();
    return line ? this.locks.shift(line) : this.unsorted.shift();
  }

  sweep(sweep: ExpirySweep): void {
    this.visit((list) => list.sweep(sweep));
  }

  select(selection: Selection): void {
    this.visit((list) => list.select(selection));
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.visit((list) => list.extract(selection, taken));
  }

  /** Only the entries that are unsettled keep their locks. */
  clear(): EntryList[] {
    const lists: EntryList[] = [];
    this.visit((list) => lists.push(list));
    this.unsorted = new UnsortedEntries(this.host, this.store, []);
    this.locks = new GroupLocks(this.host, this.store);
    for (const entry of this.unsettled.values()) {
      const key = this.keyOf(entry);
      if (key !== undefined) this.locks.hold(entry, key);
    }
    return lists;
  }

  private visit(visitor: (list: EntryList) => void): void {
    this.locks.visit(visitor);
    this.unsorted.visit(visitor);
  }

  /** Sorts one batch. If it stops at a message that is not in memory, returns the list to read. */
  private sort(): EntryList | undefined {
    const { backlog, store, unsorted } = this;
    let unread: EntryList | undefined;
    for (let left = SORTED_PER_STEP; left > 0 && backlog.length < LOOKAHEAD; left--) {
      const entry = unsorted.front?.peek();
      if (!entry?.message && !entry?.damaged) {
        unread = unsorted.front;
        break;
      }
      unsorted.shift();
      if (entry.damaged) store.remove(entry);
      else if (this.acquire(entry)) this.onDeliverable(entry);
    }
    const { front } = unsorted;
    if (front && store.readAhead.isDue(front)) this.reader.request(front);
    this.host.scheduleDispatch();
    return unread;
  }

  private acquire(entry: Entry): boolean {
    const key = this.keyOf(entry);
    return key === undefined || this.locks.acquire(entry, key);
  }

  private keyOf(entry: Entry): string | undefined {
    const { groupHeader } = this.host.settings;
    return groupHeader === undefined ? undefined : fieldKey(entry.message!.header(groupHeader));
  }
}
