import type { Annotation } from './records.js';

export const State = { removed: 0, durable: 1, transient: 2 } as const;
export type State = (typeof State)[keyof typeof State];

type Column = Uint8Array | Uint32Array | Float64Array;

function resized<T extends Column>(column: T, length: number): T {
  const next = new (column.constructor as new (length: number) => T)(length);
  next.set(column.subarray(0, length));
  return next;
}

/** The entries of one segment, in order of position. Each has a slot, and takes five bytes. */
export class Entries {
  count = 0;
  /** How many have not been removed. */
  live = 0;
  /** Where the last record that has an entry ends. */
  end = 0;
  /** Only live entries have annotations. */
  readonly annotations = new Annotations();
  private offsets = new Uint32Array(0);
  private states = new Uint8Array(0);
  /** Undefined while the positions are consecutive. Only compaction or damage leaves gaps. */
  private positions: Float64Array | undefined;

  /** `first` is the first entry's position or, until there is one, a bound below it. */
  constructor(public first: number) {}

  add(position: number, offset: number, state: State): void {
    const slot = this.count;
    if (slot === this.states.length) this.resize(Math.max(256, slot * 2));
    if (slot === 0) this.first = position;
    if (!this.positions && position !== this.first + slot) {
      this.positions = Float64Array.from(this.states, (_, earlier) => this.first + earlier);
    }
    if (this.positions) this.positions[slot] = position;
    this.offsets[slot] = offset;
    this.states[slot] = state;
    this.count++;
    if (state !== State.removed) this.live++;
  }

  /** Gives back the room that was kept for more entries. */
  trim(): void {
    this.resize(this.count);
  }

  positionAt(slot: number): number {
    return this.positions ? this.positions[slot]! : this.first + slot;
  }

  stateAt(slot: number): State {
    return this.states[slot] as State;
  }

  copyStates(): Uint8Array {
    return this.states.slice(0, this.count);
  }

  /** Where the entry's record starts. */
  offsetAt(slot: number): number {
    return this.offsets[slot]!;
  }

  /** An offset at or past the end of the entry's record. */
  limitAt(slot: number): number {
    const { offsets, count } = this;
    let next = slot + 1;
    while (next < count && offsets[next] === offsets[slot]) next++;
    return next < count ? offsets[next]! : this.end;
  }

  /** The first slot whose position is not below this one; `count` if there is none. */
  slotFrom(position: number): number {
    const { positions } = this;
    if (!positions) return Math.min(Math.max(position - this.first, 0), this.count);
    let low = 0;
    for (let high = this.count; low < high; ) {
      const middle = (low + high) >>> 1;
      if (positions[middle]! < position) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The slot of the live entry at this position, or -1. */
  find(position: number): number {
    const slot = this.slotFrom(position);
    const found = slot < this.count && this.positionAt(slot) === position;
    return found && this.states[slot] !== State.removed ? slot : -1;
  }

  removeAt(slot: number): void {
    if (this.states[slot] === State.removed) return;
    this.states[slot] = State.removed;
    this.live--;
    this.annotations.delete(slot);
  }

  /** The first and the last position of each run of removed entries. */
  removedRanges(): number[] {
    const ranges: number[] = [];
    for (let slot = 0; slot < this.count; slot++) {
      if (this.states[slot] !== State.removed) continue;
      ranges.push(this.positionAt(slot));
      while (slot + 1 < this.count && this.states[slot + 1] === State.removed) slot++;
      ranges.push(this.positionAt(slot));
    }
    return ranges;
  }

  /** About how many bytes of the file the live entries need. */
  liveBytes(): number {
    let bytes = 0;
    let counted = -1;
    for (let slot = 0; slot < this.count; slot++) {
      if (this.states[slot] === State.removed || this.offsets[slot] === counted) continue;
      counted = this.offsets[slot]!;
      bytes += this.limitAt(slot) - counted;
    }
    return bytes;
  }

  private resize(capacity: number): void {
    this.offsets = resized(this.offsets, capacity);
    this.states = resized(this.states, capacity);
    this.positions &&= resized(this.positions, capacity);
  }
}

const PAGE = 256;

/**
 * The annotations of a segment's entries, by slot. A channel that closes may bring a million, and
 * a map would stall the broker each time that it regrew.
 */
export class Annotations {
  size = 0;
  private pages: ((Annotation | undefined)[] | undefined)[] = [];

  at(slot: number): Annotation | undefined {
    return this.size === 0 ? undefined : this.pages[Math.floor(slot / PAGE)]?.[slot % PAGE];
  }

  set(slot: number, annotation: Annotation): void {
    const number = Math.floor(slot / PAGE);
    this.pages[number] ??= new Array(PAGE);
    const page = this.pages[number];
    if (!page[slot % PAGE]) this.size++;
    page[slot % PAGE] = annotation;
  }

  delete(slot: number): void {
    if (!this.at(slot)) return;
    this.pages[Math.floor(slot / PAGE)]![slot % PAGE] = undefined;
    if (--this.size === 0) this.pages = [];
  }

  copy(): Annotations {
    const copy = new Annotations();
    copy.size = this.size;
    copy.pages = this.pages.map((page) => page?.slice());
    return copy;
  }

  /** Each with the position of its entry, as they are stored. */
  *byPosition(entries: { positionAt(slot: number): number }): Iterable<[number, Annotation]> {
    for (const [number, page = []] of this.pages.entries()) {
      for (const [index, annotation] of page.entries()) {
        if (annotation) yield [entries.positionAt(number * PAGE + index), annotation];
      }
    }
  }
}
