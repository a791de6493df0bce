import type { FileSizes } from '../manifest.js';
import type { Segment } from './segment.js';

/** The segments of a log, oldest first, which is also the order of their positions. */
export class Segments {
  readonly all: Segment[] = [];

  /** The only segment that can have this position. */
  covering(position: number): Segment | undefined {
    return this.all[this.rank(position) - 1];
  }

  /** The first segment with an entry, live or not, at this position or a later one. */
  reaching(position: number): Segment | undefined {
    for (let index = Math.max(this.rank(position) - 1, 0); index < this.all.length; index++) {
      const { entries } = this.all[index]!;
      if (entries.slotFrom(position) < entries.count) return this.all[index];
    }
    return undefined;
  }

  /** Removes a run of neighbours, and puts their successor, if there is one, in their place. */
  retire(run: readonly Segment[], successor?: Segment): void {
    this.all.splice(this.all.indexOf(run[0]!), run.length, ...(successor ? [successor] : []));
    for (const segment of run) segment.retired = true;
  }

  /** What the manifest may list. A summary can shrink when it is replaced, but not to nothing. */
  durableFiles(): FileSizes {
    const sizes: FileSizes = {};
    for (const { file, synced, summaryFile, summarised } of this.all) {
      if (synced > 0) sizes[file] = synced;
      if (summarised) sizes[summaryFile] = 1;
    }
    return sizes;
  }

  /** How many segments start at or below this position. */
  private rank(position: number): number {
    let low = 0;
    for (let high = this.all.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.all[middle]!.entries.first <= position) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
