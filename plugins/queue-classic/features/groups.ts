import { setImmediate as nextTurn } from 'node:timers/promises';
import { fieldKey, Heap, type Message } from 'warrenmq';
import { BackgroundReader } from '../backlog/background-reader.js';
import type { Backlog, EntryCollection } from '../backlog/backlog.js';
import type { Entry } from '../backlog/entry.js';
import type { EntryList } from '../backlog/entry-list.js';
import { firstBatch, type MessageStore } from '../backlog/message-store.js';
import type { Unsettled } from '../consumers/unsettled.js';
import type { FeatureHost, SharedServices } from './feature-host.js';
import { GroupLocks } from './group-locks.js';

/** How many entries enter the backlog ahead of the consumers. Priorities choose among these. */
const LOOKAHEAD = 1024;
const SORTED_PER_STEP = 1024;
const RETRY_DELAY_MS = 1000;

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
  private stopped = false;
  /** Set while the keys of evicted deliveries are read. Nothing is sorted before they have locks. */
  private relocking: Promise<void> | undefined;
  /** The evicted deliveries that are objects again, as they are coming back to the queue. */
  private unlocked = new Set<Entry>();

  constructor(
    private readonly host: GroupsHost,
    private readonly backlog: Backlog,
    private readonly unsettled: Unsettled,
    private readonly store: MessageStore,
    private readonly services: Pick<
      SharedServices,
      'monotonicClock' | 'log' | 'tasks' | 'groupLockMemory'
    >,
    private readonly onDeliverable: (entry: Entry) => void,
  ) {
    this.unsorted = new UnsortedEntries(host, store, []);
    this.locks = new GroupLocks(host, store, services.groupLockMemory);
    this.reader = new BackgroundReader(host, store, services, () => this.sortSoon());
  }

  get length(): number {
    return this.unsorted.length + this.locks.length;
  }

  get bytes(): number {
    return this.unsorted.bytes + this.locks.bytes;
  }

  /** Whether entries wait to be sorted, and there is room for their locks. */
  get canSort(): boolean {
    return this.unsorted.length > 0 && !this.locks.full;
  }

  private get hasRoom(): boolean {
    return this.backlog.length < LOOKAHEAD && !this.locks.full;
  }

  /** Keeps a new entry and returns true, unless it can be delivered now. */
  holdsBack(entry: Entry): boolean {
    const sorted = this.unsorted.length === 0 && !this.relocking;
    if (sorted && this.hasRoom) return !this.acquire(entry);
    this.unsorted.push(entry);
    this.sortSoon();
    return true;
  }

  /** An entry has left the queue, so the next of its key may go. */
  release(entry: Entry): void {
    if (this.relocking) this.unlocked.delete(entry);
    const next = this.locks.release(entry);
    this.sortSoon();
    if (!next) return;
    this.onDeliverable(next);
    this.host.scheduleDispatch();
  }

  /** An entry goes to a client, and so has its message in memory. */
  delivered(entry: Entry): void {
    if (this.relocking && this.unlocked.delete(entry)) this.hold(entry, entry.message);
  }

  /** An evicted delivery is being settled, and is an object again. */
  unpacked(entry: Entry): void {
    if (this.relocking && !this.locks.isHeldBy(entry)) this.lockLater(entry);
  }

  /** Takes over the entries of these lists, after a `clear`. */
  adopt(lists: readonly EntryList[]): void {
    this.unsorted = new UnsortedEntries(this.host, this.store, lists);
    this.sortSoon();
  }

  /** Sorts in the background, so that consumers do not run dry while entries are unsorted. */
  sortSoon(): void {
    if (this.scheduled || !this.canSort || this.host.consumerCount === 0) return;
    if (this.relocking || this.backlog.length * 2 > LOOKAHEAD) return;
    this.scheduled = true;
    this.services.tasks.add(() => {
      this.scheduled = !this.relocking;
      if (!this.scheduled) return false;
      const unread = this.sort();
      if (unread) this.reader.request(unread);
      this.scheduled = !unread && this.canSort && this.hasRoom;
      return this.scheduled;
    });
  }

  /** Sorts some entries, for a caller that waits. */
  async sortNow(): Promise<void> {
    if (this.relocking) return this.relocking;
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

  visit(visitor: (list: EntryList) => void): void {
    this.locks.visit(visitor);
    this.unsorted.visit(visitor);
  }

  /** Only the entries that are unsettled keep their locks. */
  clear(): EntryList[] {
    const lists: EntryList[] = [];
    this.visit((list) => lists.push(list));
    this.unsorted = new UnsortedEntries(this.host, this.store, []);
    this.locks.close();
    this.locks = new GroupLocks(this.host, this.store, this.services.groupLockMemory);
    this.unlocked = new Set();
    this.relocking = undefined;
    if (this.stopped || this.host.settings.groupHeader === undefined) return lists;
    for (const entry of this.unsettled.values()) {
      if (entry.message) this.hold(entry, entry.message);
      else this.lockLater(entry);
    }
    if (this.unlocked.size > 0 || this.unsettled.evicted?.length) this.relocking = this.relock();
    return lists;
  }

  /** The queue has ended, so the `clear` that follows leaves no lock. */
  stop(): void {
    this.stopped = true;
    this.reader.stop();
  }

  private hold(entry: Entry, message: Message | undefined): void {
    const key = message && this.keyOf(message);
    if (key !== undefined) this.locks.hold(entry, key);
  }

  private lockLater(entry: Entry): void {
    // A list would pack an entry that has no lock, and this object would then stand for nothing.
    entry.groupLock = this;
    this.unlocked.add(entry);
  }

  /** Gives their locks to the unsettled entries whose messages are not in memory. */
  private async relock(): Promise<void> {
    const { locks, unlocked } = this;
    const { evicted } = this.unsettled;
    const tokens = evicted?.tokens();
    /** Copies of evicted entries that have yet to be read. */
    const tokenOf = new Map<Entry, number>();
    await nextTurn();
    while (locks === this.locks) {
      for (let left = SORTED_PER_STEP - tokenOf.size; left > 0; left--) {
        const token = tokens?.next().value;
        if (token !== undefined) tokenOf.set(evicted!.get(token)!, token);
      }
      const batch = [...tokenOf.keys()];
      for (const entry of unlocked) if (batch.push(entry) >= SORTED_PER_STEP) break;
      if (batch.length === 0) {
        this.relocking = undefined;
        this.sortSoon();
        return;
      }
      const messages = await this.readOrWait(firstBatch(batch));
      if (locks !== this.locks) return;
      for (const [at, message] of messages.entries()) {
        const entry = batch[at]!;
        const token = tokenOf.get(entry);
        tokenOf.delete(entry);
        if (unlocked.delete(entry)) this.hold(entry, message);
        if (token === undefined || locks.isHeldBy(entry)) continue;
        // It may have been requeued, delivered with a lock, and evicted to the same token again.
        const current = evicted!.get(token);
        if (current?.serial !== entry.serial || locks.isHeldBy(current)) continue;
        this.hold(entry, message);
        evicted!.setGroupLock(token, entry.groupLock);
      }
    }
  }

  /** After a failure it waits, and resolves with no messages. */
  private async readOrWait(entries: readonly Entry[]): Promise<(Message | undefined)[]> {
    const { monotonicClock: clock, log } = this.services;
    try {
      return await this.store.read(entries);
    } catch (err) {
      // A queue that has closed has no unsettled entries, and needs no locks.
      if (this.unsettled.length === 0) return entries.map(() => undefined);
      log.error({ err }, `the messages of ${this.host.label} cannot be read`);
      await new Promise<void>((resolve) => clock.at(clock.now() + RETRY_DELAY_MS, resolve));
      return [];
    }
  }

  /** Sorts one batch. If it stops at a message that is not in memory, returns the list to read. */
  private sort(): EntryList | undefined {
    const { store, unsorted } = this;
    let unread: EntryList | undefined;
    for (let left = SORTED_PER_STEP; left > 0 && this.hasRoom; left--) {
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
    const key = this.keyOf(entry.message!);
    return key === undefined || this.locks.acquire(entry, key);
  }

  private keyOf(message: Message): string | undefined {
    const { groupHeader } = this.host.settings;
    return groupHeader === undefined ? undefined : fieldKey(message.header(groupHeader));
  }
}

/**
 * The entries whose keys have not been read yet, in order of arrival. Those from before a restart
 * or a change of policy stay in the lists that they were in, which are merged as they are read.
 */
class UnsortedEntries {
  length = 0;
  bytes = 0;
  /** Only lists that have entries. */
  private readonly lists = new Heap<EntryList>((list) => list.firstSerial);
  private readonly arrivals: EntryList;

  constructor(
    private readonly host: Pick<FeatureHost, 'consumerCount'>,
    private readonly store: MessageStore,
    earlier: readonly EntryList[],
  ) {
    this.arrivals = store.newListOfArrivals();
    for (const list of earlier) if (list.length > 0) this.lists.push(list);
    // A visit counts the entries.
    this.visit(() => {});
  }

  /** The list that has the oldest entry. */
  get front(): EntryList | undefined {
    return this.lists.peek();
  }

  push(entry: Entry): void {
    const { arrivals } = this;
    this.store.push(arrivals, entry, this.host.consumerCount > 0);
    if (arrivals.length === 1) this.lists.push(arrivals);
    this.length++;
    this.bytes += entry.size;
  }

  /** It must not be empty. */
  shift(): Entry {
    // This may throw, so it comes before any change.
    this.front!.peek();
    const list = this.lists.pop()!;
    const entry = list.shift();
    if (list.length > 0) this.lists.push(list);
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** The visitor may take entries out. */
  visit(visitor: (list: EntryList) => void): void {
    this.length = this.bytes = 0;
    this.lists.retain((list) => {
      visitor(list);
      this.length += list.length;
      this.bytes += list.bytes;
      return list.length > 0;
    });
  }
}
