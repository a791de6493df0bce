import type { StoredRun } from 'warrenmq';

/** The most entries that a run has. */
export const MAX_RUN_LENGTH = 2048;

/** What never changes about one entry. */
export interface Row {
  /** Its number within its segment. */
  slot: number;
  position: number;
  bodySize: number;
  priority: number | undefined;
  deadline: number;
  transient: boolean;
}

export const newRow = (): Row => ({
  slot: 0,
  position: 0,
  bodySize: 0,
  priority: undefined,
  deadline: Infinity,
  transient: false,
});

/** The totals of consecutive entries of one owner. */
export class Run implements StoredRun {
  first = 0;
  last = 0;
  count = 0;
  /** How many of them are transient. */
  transient = 0;
  bodyBytes = 0;
  earliestDeadline = Infinity;
  latestDeadline = -Infinity;
  priority: number | undefined = undefined;
  mixedPriorities = false;
  waiting = false;

  constructor(readonly owner: string) {}

  add(row: Row): void {
    if (this.count++ === 0) {
      this.first = row.position;
      this.priority = row.priority;
    } else if (row.priority !== this.priority) this.mixedPriorities = true;
    this.last = row.position;
    this.bodyBytes += row.bodySize;
    if (row.deadline < this.earliestDeadline) this.earliestDeadline = row.deadline;
    if (row.deadline > this.latestDeadline) this.latestDeadline = row.deadline;
    if (row.transient) this.transient++;
  }
}

/** Consecutive entries of one owner, including those that have been removed. */
export interface Rows {
  readonly owner: string;
  /** Absent if they have not been added up. */
  readonly totals?: Run;
  /** The row is valid only during the call. */
  visit(visitor: (row: Row) => void): void;
}

/** The entries of a segment as they were written: in memory at first, and later in an index file. */
export interface EntryTable {
  positionAt(slot: number): number;
  /** Where the entry's record starts. */
  offsetAt(slot: number): number;
  /** The first slot whose position is not below this one, which is within the table's range. */
  slotFrom(position: number): number;
  /** All entries. Those of one owner come in order. */
  allRows(): Iterable<Rows>;
  /** At least the entries of this owner from `first` to `last`, in order. */
  rowsOf(owner: string, first: number, last: number): Iterable<Rows>;
}
