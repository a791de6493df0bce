import { setImmediate as nextTurn } from 'node:timers/promises';
import { firstIndexWhere } from 'warrenmq';
import { Annotations } from './annotations.js';
import { type EntryTable, type Row, Run } from './entry-table.js';
import type { IndexFile } from './index-file.js';
import { hasGaps, type Outline } from './index-records.js';
import { MemoryTable } from './memory-table.js';
import { SlotSet } from './slot-set.js';

const SLOTS_PER_TURN = 128 * 1024;
const MAX_STEPS_IN_RECORD = 4;
const SLOTS_PER_SEARCH = 128;

/**
 * The entries of one segment, in order of position. Each has a slot. What was written about them is
 * in a table, which moves to disk once the segment is sealed. What has happened to them since is
 * here: a bit for each if some have been removed, and the annotations.
 */
export class Entries implements Outline {
  count = 0;
  transient = 0;
  last = -1;
  start = 0;
  end = 0;
  /** How many have not been removed. */
  live = 0;
  readonly removed = new SlotSet();
  /** Only live entries have annotations. */
  readonly annotations = new Annotations();
  /** Counts the rebuilds of a damaged table after which entries may have other slots. */
  shifts = 0;
  /** The table, while it is in memory. */
  inMemory: MemoryTable | undefined;
  /** The table, once it is on disk. */
  index: IndexFile | undefined;

  constructor(
    /** The first entry's position or, until there is one, a bound below it. */
    public first: number,
    /** Reads the table from the segment, when its index has failed. */
    private readonly rebuild: (cause: Error) => MemoryTable,
  ) {}

  /** The table that is being filled. */
  get table(): MemoryTable {
    this.inMemory ??= MemoryTable.take();
    return this.inMemory;
  }

  add(
    position: number,
    offset: number,
    owner: string,
    bodySize: number,
    priority: number | undefined,
    deadline: number,
    durable: boolean,
  ): void {
    this.table.add(position, offset, owner, bodySize, priority, deadline, durable);
    if (this.count++ === 0) {
      this.first = position;
      this.start = offset;
    }
    if (!durable) this.transient++;
    this.last = position;
    this.live++;
  }

  /** Takes the entries of an index that an earlier run has written. */
  load(index: IndexFile): void {
    const { count, transient, first, last, start, end } = index.overview;
    Object.assign(this, { count, transient, last, start, end, live: count, index });
    if (count > 0) this.first = first;
  }

  /** Frees the table's memory. Without an index, no entry may be live. */
  unload(index?: IndexFile): void {
    this.index = index ?? this.index;
    this.inMemory?.release();
    this.inMemory = undefined;
  }

  isLive(slot: number): boolean {
    return this.live > 0 && !this.removed.has(slot);
  }

  /** False only if it is known to be transient. Finding out is not worth a read. */
  mayBeDurable(slot: number): boolean {
    if (this.transient === 0) return true;
    return this.inMemory ? !this.inMemory.isTransient(slot) : this.transient < this.count;
  }

  positionAt(slot: number): number {
    return hasGaps(this) ? this.ask(positionAt, slot) : this.first + slot;
  }

  /** Where the entry's record starts. */
  offsetAt(slot: number): number {
    return this.ask(offsetAt, slot);
  }

  /** An offset at or past the end of the entry's record, which starts at `offset`. */
  limitAt(slot: number, offset = this.offsetAt(slot)): number {
    for (let next = slot + 1; next < this.count; next++) {
      const limit = this.offsetAt(next);
      if (limit !== offset) return limit;
      if (next - slot > MAX_STEPS_IN_RECORD) next = this.skipWithinRecord(next, offset);
    }
    return this.end;
  }

  /** The first slot whose position is not below this one; `count` if there is none. */
  slotFrom(position: number): number {
    if (position > this.last) return this.count;
    if (position <= this.first) return 0;
    return hasGaps(this) ? this.ask(slotFrom, position) : position - this.first;
  }

  /** The slot of the live entry at this position, or -1. */
  find(position: number): number {
    if (this.live === 0 || position < this.first || position > this.last) return -1;
    const slot = this.slotFrom(position);
    return !this.removed.has(slot) && this.positionAt(slot) === position ? slot : -1;
  }

  removeAt(slot: number): void {
    if (!this.removed.add(slot)) return;
    this.live--;
    this.annotations.delete(slot);
  }

  /** Removes the entries from the position `first` to `last`. */
  removeBetween(first: number, last: number): void {
    if (this.live === 0) return;
    const stop = this.slotFrom(last + 1);
    let slot = this.slotFrom(first);
    for (; slot < stop && this.annotations.size > 0; slot++) this.removeAt(slot);
    this.live -= this.removed.addRange(slot, stop);
  }

  /**
   * The first and the last position of each run of removed entries. It yields, as a fan-out can make
   * millions of them, so it may also list some that are removed during the call.
   */
  async removedRanges(): Promise<number[]> {
    const ranges: number[] = [];
    const { shifts } = this;
    let isInRange = false;
    for (let slot = 0; slot < this.count && this.live > 0; slot++) {
      const isRemoved = this.removed.has(slot);
      if (isRemoved !== isInRange) ranges.push(this.positionAt(isRemoved ? slot : slot - 1));
      isInRange = isRemoved;
      if ((slot + 1) % SLOTS_PER_TURN === 0) await nextTurn();
    }
    if (this.shifts !== shifts) return this.removedRanges();
    if (this.live === 0) return this.count > 0 ? [this.first, this.last] : [];
    if (isInRange) ranges.push(this.last);
    return ranges;
  }

  /** About how many bytes of the file the live entries need. A fan-out can make millions of them. */
  async liveBytes(): Promise<number> {
    if (this.live === this.count) return this.live === 0 ? 0 : this.end - this.start;
    let bytes = 0;
    let counted = -1;
    for (let slot = 0; slot < this.count && this.live > 0; slot++) {
      if (slot % SLOTS_PER_TURN === 0) await nextTurn();
      if (!this.isLive(slot) || this.offsetAt(slot) === counted) continue;
      counted = this.offsetAt(slot);
      bytes += this.limitAt(slot) - counted;
    }
    return bytes;
  }

  /**
   * The live entries from `first` to `last`, in runs. The transient ones below `openedAt` are known
   * to be removed.
   */
  runs(first: number, last: number, openedAt: number): Run[] {
    if (this.live === 0) return [];
    const { annotations } = this;
    const isWhole = this.first >= first && this.last <= last && this.live === this.count;
    const gather = (table: EntryTable): Run[] => {
      const runs: Run[] = [];
      for (const rows of table.allRows()) {
        const { totals } = rows;
        if (totals && isWhole && annotations.size === 0) runs.push(totals);
        else if (!totals || totals.transient < totals.count || totals.last >= openedAt) {
          const run = new Run(rows.owner);
          rows.visit((row) => {
            if (!this.isWithin(row, first, last)) return;
            run.add(row);
            if (annotations.at(row.slot)?.notBefore) run.waiting = true;
          });
          if (run.count > 0) runs.push(run);
        }
      }
      return runs;
    };
    return this.ask(gather, 0);
  }

  /** Visits the live entries of this owner from `first` to `last`. */
  visit(owner: string, first: number, last: number, visitor: (row: Row) => void): void {
    if (this.live === 0) return;
    // If the index fails half-way, the rebuilt table goes on from there.
    let next = first;
    const visitLive = (row: Row): void => {
      if (!this.isWithin(row, next, last)) return;
      next = row.position + 1;
      visitor(row);
    };
    this.ask((table) => {
      for (const rows of table.rowsOf(owner, next, last)) rows.visit(visitLive);
    }, 0);
  }

  /** Reads the table from the segment, as the index cannot be used. */
  dropIndex(cause: Error): MemoryTable {
    this.inMemory = this.rebuild(cause);
    this.index = undefined;
    return this.inMemory;
  }

  /** A wide fan-out puts hundreds of entries in one record. This moves towards its last. */
  private skipWithinRecord(slot: number, offset: number): number {
    const ahead = Math.min(this.count - slot, SLOTS_PER_SEARCH);
    return slot + firstIndexWhere(ahead, (at) => this.offsetAt(slot + at) !== offset) - 1;
  }

  private isWithin({ position, slot }: Row, first: number, last: number): boolean {
    return position >= first && position <= last && !this.removed.has(slot);
  }

  /** If the index fails, the question is asked again. It throws only if the segment fails too. */
  private ask<Answer>(
    question: (table: EntryTable, about: number) => Answer,
    about: number,
  ): Answer {
    if (this.inMemory) return question(this.inMemory, about);
    try {
      return question(this.index!, about);
    } catch (error) {
      return question(this.dropIndex(error as Error), about);
    }
  }
}

const positionAt = (table: EntryTable, slot: number): number => table.positionAt(slot);
const offsetAt = (table: EntryTable, slot: number): number => table.offsetAt(slot);
const slotFrom = (table: EntryTable, position: number): number => table.slotFrom(position);
