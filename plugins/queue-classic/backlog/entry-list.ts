import { type Message, Ring } from 'warrenmq';
import type { Entry } from './entry.js';
import type { ExpirySweep } from './expiry-sweep.js';
import { type EntryOrder, PackedHeap } from './packed-heap.js';
import { PackedTail } from './packed-tail.js';
import type { PageBounds } from './page.js';
import type { PageSource } from './page-source.js';
import type { QueueMemory } from './queue-memory.js';
import type { Selection } from './selection.js';

/** A limit on messages and on bytes. It is reached when either of them is. */
export interface Quota {
  readonly messages: number;
  readonly bytes: number;
}

/** The pages of a slow queue are short, and a window may hold too many to load in one turn. */
const MAX_LOADS_PER_READ = 2;

/** Fewer entries take less memory as objects than in a page. */
const MIN_REPACKED = 8;

const isPackable = ({ message, damaged, groupLock }: Entry): boolean =>
  !message && !damaged && !groupLock;

const BY_ARRIVAL: EntryOrder = { rank: ({ serial }) => serial, series: () => 0 };

/**
 * Entries in order of arrival, in three parts: those that have come back from a consumer,
 * those that are objects in memory, and the packed rest. If it has a `source`, looking at its head
 * may read the ledger's index. That throws, and changes nothing, if the storage cannot be read.
 */
export class EntryList {
  length = 0;
  bytes = 0;
  /** Whether the budget has this among the lists that have read ahead. */
  hasRead = false;
  /** From `unread` until `endRead`, its entries must stay the objects that the read will fill. */
  private isReading = false;
  private requeued: PackedHeap | undefined;
  private unpacked = new Ring<Entry>();
  private packed: PackedTail | undefined;

  constructor(
    private readonly memory: QueueMemory,
    readonly level: number,
    /** Only for a list that is given new entries, which are as the ledger knows them. */
    private readonly source?: PageSource,
  ) {}

  /** The serial of the entry that `shift` would take. The list must not be empty. */
  get firstSerial(): number {
    return (this.requeued?.peek() ?? this.unpacked.at(0))?.serial ?? this.packed!.firstSerial;
  }

  get hasRequeued(): boolean {
    return this.requeued?.peek() !== undefined;
  }

  /** Whether a new entry can keep its message in memory without exceeding the quota. */
  hasRoom(quota: Quota): boolean {
    return !this.packed && this.length < quota.messages && this.bytes < quota.bytes;
  }

  /** Whether the packed entries start within the first half of the window. */
  runsLow(window: Quota): boolean {
    const { packed } = this;
    if (!packed || (this.length - packed.length) * 2 > window.messages) return false;
    return (this.bytes - packed.bytes) * 2 <= window.bytes;
  }

  /** An entry may keep its message only if `hasRoom` allows it. Otherwise it must be stored. */
  push(entry: Entry): void {
    this.length++;
    this.bytes += entry.size;
    if (entry.message) this.unpacked.push(this.enter(entry));
    else {
      this.packed ??= new PackedTail(this.level, this.source);
      this.packed.push(entry);
    }
  }

  pushStored(bounds: PageBounds): void {
    this.length += bounds.length;
    this.bytes += bounds.bytes;
    this.packed ??= new PackedTail(this.level, this.source);
    this.packed.pushStored(bounds);
  }

  /** Returns an entry to the place that it was taken from. */
  putBack(entry: Entry): void {
    this.length++;
    this.bytes += entry.size;
    this.requeued ??= new PackedHeap(BY_ARRIVAL, (unpacked) => this.enter(unpacked));
    if (this.requeued.push(entry)) this.enter(entry);
  }

  /** Takes over a whole heap, whose order it keeps. The list must be empty. */
  adopt(heap: PackedHeap, length: number, bytes: number): void {
    this.requeued = heap;
    this.length = length;
    this.bytes = bytes;
  }

  peek(): Entry | undefined {
    return this.requeued?.peek() ?? this.unpacked.at(0) ?? this.unpackNext();
  }

  /** The list must not be empty. */
  shift(): Entry {
    const entry = this.requeued?.pop() ?? this.shiftUnpacked() ?? this.shiftPacked();
    this.leave(entry);
    return entry;
  }

  /** Removes the page at its head without loading it. Returns false if there is no such page. */
  discardUnloaded(): boolean {
    const { packed } = this;
    const bounds = packed?.length === this.length && packed.discardUnloaded();
    if (!bounds) return false;
    this.length -= bounds.length;
    this.bytes -= bounds.bytes;
    if (this.length > 0) return true;
    this.packed = undefined;
    this.memory.forget(this);
    return true;
  }

  /** The entries in the window at the head whose messages have to be read. Call `endRead` later. */
  unread(window: Quota): Entry[] {
    const ahead: Entry[] = [];
    let bytes = 0;
    let room = true;
    const extend = (entry: Entry | undefined): boolean => {
      bytes += entry?.size ?? 0;
      room = !!entry && ahead.push(entry) < window.messages && bytes < window.bytes;
      return room;
    };
    this.requeued?.visitFirst(extend);
    for (let at = 0, loads = 0; room; at++) {
      const entry = this.unpacked.at(at);
      if (!entry && this.packed?.mustLoad && ++loads > MAX_LOADS_PER_READ) break;
      extend(entry ?? this.unpackNext(window.messages - ahead.length));
    }
    this.isReading = true;
    return ahead.filter((entry) => !entry.message && !entry.damaged);
  }

  /** Gives an entry the message that was read for it, unless it has left meanwhile. */
  fill(entry: Entry, message: Message | undefined): void {
    if (!entry.waiting || entry.message) return;
    entry.message = message;
    if (message) this.memory.hold(entry, message);
    else entry.damaged = true;
  }

  /** Drops the messages that can be read again. */
  unload(): void {
    for (const entry of this.objects()) {
      if (!entry.stored) continue;
      this.memory.release(entry);
      entry.message = undefined;
    }
    if (!this.isReading) this.repack();
  }

  unloadPages(): void {
    this.packed?.unload();
  }

  endRead(): void {
    this.isReading = false;
    this.repack();
  }

  /** The entries that are not packed, in no particular order. */
  *objects(): Iterable<Entry> {
    yield* this.requeued?.objects() ?? [];
    for (let at = 0; at < this.unpacked.length; at++) yield this.unpacked.at(at)!;
  }

  /** Moves its expired entries to the sweep. */
  sweep(sweep: ExpirySweep): void {
    const { expired } = sweep;
    const before = expired.length;
    this.requeued?.sweep(sweep);
    this.unpacked.retain((entry) => sweep.keeps(entry));
    this.packed?.sweep(sweep);
    this.accountForTaken(expired, before);
  }

  /** Offers its entries, or copies of them, and changes nothing. */
  select(selection: Selection): void {
    this.requeued?.select(selection);
    for (let at = 0; at < this.unpacked.length; at++) selection.offer(this.unpacked.at(at)!);
    this.packed?.select(selection);
  }

  /** Moves the entries that the selection covers to `taken`. */
  extract(selection: Selection, taken: Entry[]): void {
    const before = taken.length;
    const stays = (entry: Entry): boolean => !(selection.covers(entry.serial) && taken.push(entry));
    this.requeued?.extract(selection, taken);
    this.unpacked.retain(stays);
    this.packed?.extract(selection, taken);
    this.accountForTaken(taken, before);
  }

  /** Gives back the memory of a list that will not be used again. */
  abandon(): void {
    for (const entry of this.objects()) this.leave(entry);
    this.packed?.abandon();
    this.requeued = this.packed = undefined;
    this.unpacked.retain(() => false);
    this.length = this.bytes = 0;
    this.memory.forget(this);
  }

  /** Packs the entries again that were unpacked for a read, and lack their messages. */
  private repack(): void {
    const { unpacked } = this;
    let kept = unpacked.length;
    while (kept > 0 && isPackable(unpacked.at(kept - 1)!)) kept--;
    if (unpacked.length - kept < MIN_REPACKED) return;
    const entries = Array.from({ length: unpacked.length - kept }, () => unpacked.pop()!).reverse();
    for (const entry of entries) entry.waiting = false;
    if (kept === 0) this.unpacked = new Ring();
    this.packed ??= new PackedTail(this.level, this.source);
    this.packed.unshift(entries);
  }

  private accountForTaken(taken: readonly Entry[], from: number): void {
    if (this.packed?.length === 0) this.packed = undefined;
    for (let at = from; at < taken.length; at++) this.leave(taken[at]!);
  }

  private unpackNext(wanted?: number): Entry | undefined {
    if (!this.packed) return undefined;
    const entry = this.enter(this.shiftPacked(wanted));
    this.unpacked.push(entry);
    return entry;
  }

  private shiftUnpacked(): Entry | undefined {
    const { unpacked } = this;
    // An emptied ring keeps its capacity, which adds up when thousands of queues wait for a read.
    if (this.hasRead && unpacked.length === 1) this.unpacked = new Ring();
    return unpacked.shift();
  }

  private shiftPacked(wanted?: number): Entry {
    const packed = this.packed!;
    const entry = packed.shift(wanted);
    if (packed.length === 0) this.packed = undefined;
    return entry;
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
    if (this.hasRead && this.length === 0) this.memory.forget(this);
  }
}
