import { firstIndexWhere } from 'warrenmq';
import { DueHeap, type Entry } from './due-heap.js';

/** Searching, splitting or copying a part of this length takes a few milliseconds. */
const MAX_PART_LENGTH = 65_536;

/** The entries whose positions lie from `start` up to that of the next part. */
interface Part {
  readonly start: number;
  readonly heap: DueHeap;
}

/**
 * Entries by due time and then by position. They are in parts of a bounded length, so that no
 * operation touches millions at once. An entry's position decides its part, so a search that goes
 * by positions meets each entry once, whatever changes between its steps.
 */
export class Schedule {
  length = 0;
  private readonly parts: Part[] = [{ start: -Infinity, heap: new DueHeap() }];
  /** The index of the part that has the first entry. */
  private front = 0;

  constructor(private readonly maxPartLength = MAX_PART_LENGTH) {}

  /** When the first entry is due, or `Infinity`. */
  get nextDue(): number {
    return this.heapAt(this.front).nextDue;
  }

  peek(): Entry | undefined {
    return this.heapAt(this.front).peek();
  }

  push(due: number, position: number, bodySize: number, failures = 0): void {
    if (this.heapAt(this.indexOf(position)).length >= this.maxPartLength) this.split(position);
    const index = this.indexOf(position);
    const { front, nextDue } = this;
    this.heapAt(index).push(due, position, bodySize, failures);
    this.length++;
    if (due < nextDue || (due === nextDue && index < front)) this.front = index;
  }

  pop(): Entry | undefined {
    const first = this.heapAt(this.front).pop();
    if (first) this.shortened(this.front, 1);
    return first;
  }

  /** The first position after the part that has this one, or `Infinity`. */
  endOfPart(position: number): number {
    return this.parts[this.indexOf(position) + 1]?.start ?? Infinity;
  }

  /** The entries of the part with this position that are due by a time, in no particular order. */
  entriesOfPart(position: number, dueBy: number): Entry[] {
    return this.heapAt(this.indexOf(position)).entriesDueBy(dueBy);
  }

  /** Drops the entries of the part with this position that fail the test. */
  retainInPart(position: number, test: (position: number) => boolean): void {
    const index = this.indexOf(position);
    const heap = this.heapAt(index);
    const before = heap.length;
    heap.retain(test);
    this.shortened(index, before - heap.length);
  }

  private heapAt(index: number): DueHeap {
    return this.parts[index]!.heap;
  }

  private indexOf(position: number): number {
    const { parts } = this;
    const last = parts.length - 1;
    if (position >= parts[last]!.start) return last;
    return firstIndexWhere(last, (index) => parts[index]!.start > position) - 1;
  }

  /** Makes room for a position. Nearly always it is the highest so far, and begins a new part. */
  private split(position: number): void {
    const index = this.indexOf(position);
    const heap = this.heapAt(index);
    const positions = heap.positions();
    const isHighest = positions.every((other) => other < position);
    const start = isHighest ? position : positions.sort()[positions.length >> 1]!;
    const later = new DueHeap();
    heap.retain((other) => other < start, later);
    this.parts.splice(index + 1, 0, { start, heap: later });
    this.findFront();
  }

  /** Joins short neighbours, so that the number of parts follows the number of entries. */
  private shortened(index: number, count: number): void {
    this.length -= count;
    this.joinWithNext(index);
    if (index > 0) this.joinWithNext(index - 1);
    this.findFront();
  }

  private joinWithNext(index: number): void {
    const { parts } = this;
    if (index + 1 >= parts.length) return;
    const { heap } = parts[index]!;
    const next = this.heapAt(index + 1);
    if (heap.length + next.length > this.maxPartLength / 2) return;
    next.retain(() => false, heap);
    parts.splice(index + 1, 1);
  }

  private findFront(): void {
    const { parts } = this;
    let earliest = Infinity;
    this.front = 0;
    for (let index = 0; index < parts.length; index++) {
      const { nextDue } = parts[index]!.heap;
      if (nextDue >= earliest) continue;
      earliest = nextDue;
      this.front = index;
    }
  }
}
