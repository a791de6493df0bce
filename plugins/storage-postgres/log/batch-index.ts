import type { Batch } from './batch.js';

/** A listing looks at each entry of this many batches, at worst, while other clients wait. */
const MAX_LISTED_BATCHES = 512;

/** The batches of a log, in the order of their positions. */
export class BatchIndex {
  private all: Batch[] = [];
  private emptied = 0;

  push(batch: Batch): void {
    this.all.push(batch);
  }

  /** The batch that has the entry at this position, if any has. */
  find(position: number): Batch | undefined {
    return this.all[this.indexOf(position)];
  }

  /** The first batch that starts above this position. */
  after(position: number): Batch | undefined {
    return this.all[this.indexOf(position) + 1];
  }

  /** The first batch that has an entry at this position or above. */
  from(position: number): Batch | undefined {
    const batch = this.find(position);
    return batch && batch.last >= position ? batch : this.after(position);
  }

  /** The batches that may have entries from the position `first` to `last`. */
  between(first: number, last: number): Batch[] {
    return this.all.slice(Math.max(0, this.indexOf(first)), this.indexOf(last) + 1);
  }

  /** The last position up to which few enough batches lie from `first`. */
  listableUpTo(first: number): number {
    return (this.all[this.indexOf(first) + MAX_LISTED_BATCHES]?.first ?? Infinity) - 1;
  }

  /** How many batches start above this position. */
  countAfter(position: number): number {
    return this.all.length - this.indexOf(position) - 1;
  }

  /** Puts a batch in the place of those that start from its first position up to `last`. */
  replace(batch: Batch, last: number): void {
    const start = this.indexOf(batch.first);
    this.all.splice(start, this.indexOf(last) - start + 1, batch);
  }

  /** A batch has lost its last entry. Such batches are dropped once they are the majority. */
  noteEmptied(): void {
    if (++this.emptied * 2 <= this.all.length) return;
    this.all = this.all.filter(({ live }) => live > 0);
    this.emptied = 0;
  }

  private indexOf(position: number): number {
    let low = -1;
    for (let high = this.all.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1;
      if (this.all[middle]!.first <= position) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}
