import { Heap, type Message, Ring } from 'warrenmq';
import { ColdTail } from './cold-tail.js';
import type { Entry } from './entry.js';
import type { Memory } from './memory.js';
import type { Selection } from './selection.js';
import type { Sweep } from './sweep.js';

/** An amount of messages, which is reached when either of its parts is. */
export interface Quota {
  readonly messages: number;
  readonly bytes: number;
}

const byArrival = (entry: Entry): number => entry.serial;

/**
 * Entries in order of arrival, in three stretches: those that have come back from a consumer,
 * those that are objects in memory, and the packed rest.
 */
export class Lane {
  length = 0;
  bytes = 0;
  private returned: Heap<Entry> | undefined;
  private readonly hot = new Ring<Entry>();
  private cold: ColdTail | undefined;

  constructor(
    private readonly memory: Memory,
    readonly level: number,
  ) {}

  get hasReturned(): boolean {
    return this.returned !== undefined && this.returned.length > 0;
  }

  /** Whether a newcomer can stay in memory, if the lane may keep this much there. */
  hasRoom(quota: Quota): boolean {
    return !this.cold && this.length < quota.messages && this.bytes < quota.bytes;
  }

  /** Whether the packed entries start within half of this distance from the head. */
  runsLow(window: Quota): boolean {
    const { cold } = this;
    if (!cold || (this.length - cold.length) * 2 > window.messages) return false;
    return (this.bytes - cold.bytes) * 2 <= window.bytes;
  }

  /** Adds an entry with its message, which takes `hasRoom`, or else a stored one without. */
  push(entry: Entry): void {
    this.length++;
    this.bytes += entry.size;
    if (entry.message) this.hot.push(this.enter(entry));
    else {
      this.cold ??= new ColdTail(this.level);
      this.cold.push(entry);
    }
  }

  /** Returns an entry to the place that it was taken from. */
  putBack(entry: Entry): void {
    this.length++;
    this.bytes += entry.size;
    this.returned ??= new Heap(byArrival);
    this.returned.push(this.enter(entry));
  }

  peek(): Entry | undefined {
    return this.returned?.peek() ?? this.hot.at(0) ?? this.thaw();
  }

  /** The lane must not be empty. */
  shift(): Entry {
    const entry = this.returned?.pop() ?? this.hot.shift() ?? this.unpack();
    this.leave(entry);
    return entry;
  }

  /** The entries within this distance from the head whose messages have to be read. */
  unread(window: Quota): Entry[] {
    const ahead: Entry[] = [];
    let bytes = 0;
    const extend = (entry: Entry | undefined): boolean => {
      if (!entry) return false;
      bytes += entry.size;
      return ahead.push(entry) < window.messages && bytes < window.bytes;
    };
    let room = true;
    while (room && this.hasReturned) room = extend(this.returned!.pop());
    for (const entry of ahead) this.returned!.push(entry);
    for (let at = 0; room; at++) room = extend(this.hot.at(at) ?? this.thaw());
    return ahead.filter((entry) => !entry.message && !entry.damaged);
  }

  /** Gives an entry the message that was read for it, unless it has left meanwhile. */
  fill(entry: Entry, message: Message | undefined): void {
    if (!entry.waiting || entry.message) return;
    entry.message = message;
    if (message) this.memory.hold(entry, message);
    else entry.damaged = true;
  }

  sweep(sweep: Sweep): void {
    const { expired } = sweep;
    const before = expired.length;
    this.returned?.retain((entry) => sweep.spares(entry));
    this.hot.retain((entry) => sweep.spares(entry));
    this.cold?.sweep(sweep);
    this.close(expired, before);
  }

  /** Offers its entries, or copies of them, and changes nothing. */
  show(selection: Selection): void {
    for (const entry of this.returned?.values() ?? []) selection.offer(entry);
    for (let at = 0; at < this.hot.length; at++) selection.offer(this.hot.at(at)!);
    this.cold?.show(selection);
  }

  /** Moves the entries that the selection covers to `taken`. */
  extract(selection: Selection, taken: Entry[]): void {
    const before = taken.length;
    const stays = (entry: Entry): boolean => !(selection.covers(entry.serial) && taken.push(entry));
    this.returned?.retain(stays);
    this.hot.retain(stays);
    this.cold?.extract(selection, taken);
    this.close(taken, before);
  }

  /** Gives back the memory of a lane that will not be used again. */
  abandon(): void {
    this.cold = undefined;
    while (this.peek()) this.shift();
  }

  /** Accounts for the entries that have been taken from the middle. */
  private close(taken: readonly Entry[], from: number): void {
    if (this.cold?.length === 0) this.cold = undefined;
    for (let at = from; at < taken.length; at++) this.leave(taken[at]!);
  }

  private thaw(): Entry | undefined {
    if (!this.cold) return undefined;
    const entry = this.enter(this.unpack());
    this.hot.push(entry);
    return entry;
  }

  private unpack(): Entry {
    const cold = this.cold!;
    if (cold.length === 1) this.cold = undefined;
    return cold.shift();
  }

  private enter(entry: Entry): Entry {
    entry.waiting = true;
    if (entry.message) this.memory.hold(entry, entry.message);
    return entry;
  }

  private leave(entry: Entry): void {
    entry.waiting = false;
    this.memory.release(entry);
    this.length--;
    this.bytes -= entry.size;
  }
}
