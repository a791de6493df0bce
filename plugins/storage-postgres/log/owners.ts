/** A shorter table is not worth sharing. */
const MIN_SHARED_OWNERS = 32;
/** A slice takes as much memory as several owners do, and has to be searched by itself. */
const MIN_MEAN_SLICE_LENGTH = 16;
/** Bounds what is remembered, since the owners may be gone. */
const MAX_LISTED_OWNERS = 65_536;

/** The distinct owners of a batch's entries, in order. An array is one. */
export interface OwnerTable {
  at(index: number): string | undefined;
  indexOf(owner: string): number;
}

/** The table of one batch, of which later batches may use parts. */
class OwnerList {
  private lastSought: string | undefined;
  private lastFound = -1;

  constructor(readonly owners: readonly string[]) {}

  /** A listing seeks one owner in hundreds of batches, which share a few lists. */
  indexOf(owner: string): number {
    if (owner !== this.lastSought) this.lastFound = this.owners.indexOf(owner);
    this.lastSought = owner;
    return this.lastFound;
  }
}

interface Place {
  list: OwnerList;
  start: number;
}

interface Slice extends Place {
  length: number;
}

class SlicedTable implements OwnerTable {
  constructor(private readonly slices: readonly Slice[]) {}

  at(index: number): string | undefined {
    let left = index;
    for (const { list, start, length } of this.slices) {
      if (left < length) return list.owners[start + left];
      left -= length;
    }
    return undefined;
  }

  indexOf(owner: string): number {
    let before = 0;
    for (const { list, start, length } of this.slices) {
      const index = list.indexOf(owner) - start;
      if (index >= 0 && index < length) return before + index;
      before += length;
    }
    return -1;
  }
}

/**
 * Each message of a wide fan-out has the same owners in the same order. So the tables of a log's
 * batches are kept as slices of earlier ones, which avoids a reference for each entry.
 */
export class SharedOwners {
  /** Where each owner was last listed. */
  private readonly places = new Map<string, Place>();
  private listed = 0;

  /** Returns a table with these owners. It may keep the array. */
  share(owners: string[]): OwnerTable {
    if (owners.length < MIN_SHARED_OWNERS) return owners;
    const slices = this.slicesOf(owners);
    // An array that has been pushed to has spare room.
    if (slices) return new SlicedTable([...slices]);
    return new SlicedTable([{ list: this.list(owners), start: 0, length: owners.length }]);
  }

  private slicesOf(owners: readonly string[]): Slice[] | undefined {
    const slices: Slice[] = [];
    for (let at = 0; at < owners.length; ) {
      const place = this.places.get(owners[at]!);
      if (!place || slices.length * MIN_MEAN_SLICE_LENGTH >= owners.length) return undefined;
      const { list, start } = place;
      let length = 1;
      while (at + length < owners.length && owners[at + length] === list.owners[start + length]) {
        length++;
      }
      slices.push({ list, start, length });
      at += length;
    }
    return slices;
  }

  private list(owners: string[]): OwnerList {
    const { places } = this;
    this.listed += owners.length;
    if (this.listed > MAX_LISTED_OWNERS) {
      places.clear();
      this.listed = owners.length;
    }
    const list = new OwnerList(owners);
    for (let start = 0; start < owners.length; start++) {
      const place = places.get(owners[start]!);
      if (place) {
        // Each row that is loaded brings its own copy of the string.
        owners[start] = place.list.owners[place.start]!;
        place.list = list;
        place.start = start;
      } else places.set(owners[start]!, { list, start });
    }
    return list;
  }
}
