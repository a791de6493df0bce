import { type Memory, MemoryBudget, type Message, Ring, TimeSlice } from 'warrenmq';
import type { Entry } from './entry.js';
import type { EntryList } from './entry-list.js';
import { PageBudget } from './page-budget.js';

/** Pages take this part of the limit, on top of it. */
const SHARE_OF_PAGES = 1 / 8;
/** About the most entries that are unpacked for reads which have not ended. */
const MAX_ENTRIES_IN_READS = 16_384;
const MAX_READERS = 2048;

/** How the queues share the node's memory among the messages that they keep. */
export class QueueMemory {
  /** The lists that have read ahead, the longest ago first, with the bytes of their last read. */
  private readonly reads = new Map<EntryList, number>();
  private readBytes = 0;

  /** How many lists are reading, or wait to. */
  readers = 0;
  /** The reads that have yet to start. One that has started takes kilobytes while it waits. */
  readonly nextReads = new Ring<() => void>();
  readonly pages: PageBudget;
  /** Counts entries in place of bytes. A budget lets a quarter of its limit run at once. */
  readonly entriesInReads = new MemoryBudget(4 * MAX_ENTRIES_IN_READS);
  /** The start of a read may wait for the storage's index, and hundreds may start at once. */
  readonly readStarts = new TimeSlice();

  constructor(readonly node: Memory) {
    this.pages = new PageBudget(node.limit * SHARE_OF_PAGES);
  }

  get exhausted(): boolean {
    return this.node.exhausted;
  }

  /** The second half of the budget is kept for the queues that are being consumed. */
  get belowHalf(): boolean {
    return this.node.used * 2 < this.node.limit;
  }

  /** The last quarter is kept for short backlogs, so that a few stuck queues slow no other. */
  get nearlyExhausted(): boolean {
    return this.node.used * 4 >= this.node.limit * 3;
  }

  get isCrowded(): boolean {
    return this.readers >= MAX_READERS;
  }

  endRead(): void {
    this.readers--;
    while (!this.isCrowded && this.nextReads.length > 0) this.nextReads.shift()!();
  }

  hold(entry: Entry, message: Message): void {
    entry.pin = this.node.pin(message);
  }

  release(entry: Entry): void {
    if (!entry.pin) return;
    this.node.unpin(entry.pin);
    entry.pin = undefined;
  }

  /**
   * A list has been given the messages of a read. If memory is short, the lists that read longest
   * ago drop theirs, as their consumers may have stopped. The latest reads are left to be used.
   */
  makeRoom(list: EntryList, bytes: number): void {
    this.forget(list);
    for (const oldest of this.reads.keys()) {
      if (!this.nearlyExhausted || this.readBytes * 4 <= this.node.limit) break;
      this.forget(oldest);
      oldest.unload();
    }
    if (list.length === 0) return;
    this.reads.set(list, bytes);
    this.readBytes += bytes;
    list.hasRead = true;
  }

  forget(list: EntryList): void {
    this.readBytes -= this.reads.get(list) ?? 0;
    this.reads.delete(list);
    list.hasRead = false;
  }
}
