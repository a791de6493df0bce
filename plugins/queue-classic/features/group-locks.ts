import { Heap, type Memory } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { EntryList } from '../backlog/entry-list.js';
import type { MessageStore } from '../backlog/message-store.js';
import type { FeatureHost } from './feature-host.js';

/** Roughly what a lock takes in memory besides its key, and what a line takes when it is short. */
const LOCK_BYTES = 160;
const LINE_BYTES = 1100;
/** A queue may lock this many keys however many the others have, so that none can stop another. */
const MIN_LOCKS = 1024;
/** Entries this close to the head of a line will leave soon, so their messages are not copied. */
const NEAR_HEAD = 16;

class GroupLock {
  /** One, unless several entries of the group were unsettled when the grouping began. */
  holders = 0;
  /** The entries that wait for the lock. */
  line: EntryList | undefined = undefined;

  constructor(
    readonly key: string,
    readonly owner: GroupLocks,
  ) {}
}

/**
 * The groups that are locked, by key. An entry holds the lock from when it becomes deliverable
 * until it leaves the queue, so also while it waits for a retry.
 */
export class GroupLocks {
  /** Counts the entries in all lines. */
  length = 0;
  bytes = 0;
  private readonly locks = new Map<string, GroupLock>();
  /** The locks that have a line, so that a search need not pass all the others. */
  private readonly withLine = new Set<GroupLock>();
  /** What is counted in `memory`. */
  private chargedBytes = 0;
  /** The serial of the last entry that has joined a line. */
  private newest = 0;
  /** The lines by age, as they were when `newest` was `horizon`. Only a length limit uses it. */
  private readonly ages = new Heap<{ line: EntryList; serial: number }>(({ serial }) => serial);
  private horizon = 0;

  constructor(
    private readonly host: Pick<FeatureHost, 'consumerCount'>,
    private readonly store: MessageStore,
    private readonly memory: Pick<Memory, 'charge' | 'release' | 'exhausted'>,
  ) {}

  /** While true, `acquire` must wait for the release of a lock. */
  get full(): boolean {
    return this.locks.size >= MIN_LOCKS && this.memory.exhausted;
  }

  isHeldBy({ groupLock }: Entry): boolean {
    return groupLock instanceof GroupLock && groupLock.owner === this;
  }

  /** Gives the entry the lock, whether or not another has it. */
  hold(entry: Entry, key: string, lock = this.locks.get(key) ?? this.open(key)): void {
    lock.holders++;
    entry.groupLock = lock;
  }

  /** Gives the entry the lock and returns true, or else puts it in line. */
  acquire(entry: Entry, key: string): boolean {
    const lock = this.locks.get(key);
    if (!lock) {
      this.hold(entry, key, this.open(key));
      return true;
    }
    lock.line ??= this.openLine(lock);
    this.store.push(lock.line, entry, lock.line.length < NEAR_HEAD && this.host.consumerCount > 0);
    this.newest = entry.serial;
    this.length++;
    this.bytes += entry.size;
    return false;
  }

  /** Takes the lock from an entry that has left, and returns the entry that holds it now. */
  release(entry: Entry): Entry | undefined {
    const lock = entry.groupLock;
    entry.groupLock = undefined;
    if (!(lock instanceof GroupLock) || lock.owner !== this) return undefined;
    if (--lock.holders > 0) return undefined;
    if (!lock.line?.length) {
      this.delete(lock);
      return undefined;
    }
    const next = this.shift(lock.line);
    this.hold(next, lock.key, lock);
    return next;
  }

  shift(line: EntryList): Entry {
    const entry = line.shift();
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** The line that has the oldest entry. Heads only get younger, so `ages` is updated lazily. */
  oldest(): EntryList | undefined {
    const { ages } = this;
    while (this.length > 0) {
      if (ages.length === 0) {
        this.horizon = this.newest;
        this.visit((line) => ages.push({ line, serial: line.peek()!.serial }));
      }
      const { line, serial } = ages.peek()!;
      const current = line.peek()?.serial ?? Infinity;
      if (current === serial) return line;
      ages.pop();
      if (current <= this.horizon) ages.push({ line, serial: current });
    }
    return undefined;
  }

  /** Visits the lines that have entries. The visitor may take some out. */
  visit(visitor: (line: EntryList) => void): void {
    this.length = this.bytes = 0;
    for (const { line } of this.withLine) {
      if (!line?.length) continue;
      visitor(line);
      this.length += line.length;
      this.bytes += line.bytes;
    }
  }

  /** Gives back the memory of the locks, which must not be used again. */
  close(): void {
    this.memory.release(this.chargedBytes);
    this.chargedBytes = 0;
  }

  private open(key: string): GroupLock {
    const lock = new GroupLock(key, this);
    this.locks.set(key, lock);
    this.charge(LOCK_BYTES + key.length);
    return lock;
  }

  private openLine(lock: GroupLock): EntryList {
    this.withLine.add(lock);
    this.charge(LINE_BYTES);
    return this.store.newList();
  }

  private delete(lock: GroupLock): void {
    const { key, line } = lock;
    const bytes = LOCK_BYTES + key.length + (line ? LINE_BYTES : 0);
    this.locks.delete(key);
    if (line) this.withLine.delete(lock);
    this.chargedBytes -= bytes;
    this.memory.release(bytes);
  }

  private charge(bytes: number): void {
    this.chargedBytes += bytes;
    this.memory.charge(bytes);
  }
}
