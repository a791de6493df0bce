import { Entry } from './entry.js';

/** A run of stored entries, packed into columns: 12 bytes each, and no object for the collector. */
export class Page {
  /** No entry here expires before this. */
  earliest = Infinity;
  private start = 0;
  private end = 0;
  private readonly positions: Float64Array;
  private readonly sizes: Uint32Array;
  // These two exist only once an entry needs them.
  private deadlines: Float64Array | undefined;
  /** Twice the deliveries, plus one if doubtful. */
  private histories: Uint32Array | undefined;

  constructor(
    private readonly capacity: number,
    private readonly level: number,
  ) {
    this.positions = new Float64Array(capacity);
    this.sizes = new Uint32Array(capacity);
  }

  get length(): number {
    return this.end - this.start;
  }

  get full(): boolean {
    return this.end === this.capacity;
  }

  push(entry: Entry): void {
    const at = this.end++;
    this.positions[at] = entry.position;
    this.sizes[at] = entry.size;
    if (entry.deadline !== Infinity || this.deadlines) {
      this.deadlines ??= new Float64Array(this.capacity).fill(Infinity);
      this.deadlines[at] = entry.deadline;
      this.earliest = Math.min(this.earliest, entry.deadline);
    }
    if (entry.redelivered || this.histories) {
      this.histories ??= new Uint32Array(this.capacity);
      this.histories[at] = entry.deliveries * 2 + Number(entry.doubtful);
    }
  }

  shift(): Entry {
    return this.unpack(this.start++);
  }

  /** Moves the entries that have expired by `now` to `expired`, and closes the gaps. */
  sweep(now: number, expired: Entry[]): void {
    const { positions, sizes, deadlines, histories } = this;
    if (!deadlines) return;
    let kept = this.start;
    let earliest = Infinity;
    for (let at = this.start; at < this.end; at++) {
      const deadline = deadlines[at]!;
      if (deadline <= now) {
        expired.push(this.unpack(at));
        continue;
      }
      if (deadline < earliest) earliest = deadline;
      positions[kept] = positions[at]!;
      sizes[kept] = sizes[at]!;
      if (histories) histories[kept] = histories[at]!;
      deadlines[kept++] = deadline;
    }
    this.end = kept;
    this.earliest = earliest;
  }

  private unpack(at: number): Entry {
    const deadline = this.deadlines ? this.deadlines[at]! : Infinity;
    const entry = new Entry(this.positions[at]!, this.sizes[at]!, deadline, this.level);
    if (this.histories) {
      entry.deliveries = this.histories[at]! >>> 1;
      entry.doubtful = (this.histories[at]! & 1) === 1;
    }
    return entry;
  }
}
