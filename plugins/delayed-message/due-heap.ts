/** A waiting message, without its content. */
export interface Entry {
  readonly due: number;
  /** Its place in the ledger, which also tells the order of publishing. */
  readonly position: number;
  readonly bodySize: number;
  /** How often it has failed to reach its queues. */
  readonly failures: number;
}

// A row is three doubles. The last has the size in its low 32 bits, and the failures above them.
const WIDTH = 3;
const FAILURE_UNIT = 2 ** 32;
const MIN_CAPACITY = 16 * WIDTH;

export function precedes(a: Entry, b: Entry): boolean {
  return a.due < b.due || (a.due === b.due && a.position < b.position);
}

/**
 * Entries by due time and then by position. It is a binary heap packed into one typed array, so
 * an entry takes 24 bytes and gives the garbage collector nothing to visit.
 */
export class DueHeap {
  length = 0;
  private rows = new Float64Array(MIN_CAPACITY);

  /** When the first entry is due, or `Infinity`. */
  get nextDue(): number {
    return this.length > 0 ? this.rows[0]! : Infinity;
  }

  peek(): Entry | undefined {
    return this.length > 0 ? this.entryAt(0) : undefined;
  }

  push(due: number, position: number, bodySize: number, failures = 0): void {
    if (this.length * WIDTH === this.rows.length) this.resize(this.rows.length * 2);
    let at = this.length++;
    while (at > 0) {
      const parent = (at - 1) >> 1;
      if (this.isBefore(parent, due, position)) break;
      this.move(parent, at);
      at = parent;
    }
    this.write(at, due, position, bodySize + failures * FAILURE_UNIT);
  }

  pop(): Entry | undefined {
    const first = this.peek();
    if (!first) return undefined;
    this.sink(--this.length, 0);
    this.shrink();
    return first;
  }

  /** In no particular order. */
  positions(): Float64Array {
    return new Float64Array(this.length).map((_, row) => this.rows[row * WIDTH + 1]!);
  }

  /** In no particular order. */
  entriesDueBy(time: number): Entry[] {
    const entries: Entry[] = [];
    for (let row = 0; row < this.length && this.nextDue <= time; row++) {
      if (this.rows[row * WIDTH]! <= time) entries.push(this.entryAt(row));
    }
    return entries;
  }

  /** Takes out the entries whose position fails the test, and moves them to `others` if it is given. */
  retain(test: (position: number) => boolean, others?: DueHeap): void {
    let kept = 0;
    for (let row = 0; row < this.length; row++) {
      if (test(this.rows[row * WIDTH + 1]!)) this.move(row, kept++);
      else if (others) {
        const { due, position, bodySize, failures } = this.entryAt(row);
        others.push(due, position, bodySize, failures);
      }
    }
    if (kept === this.length) return;
    this.length = kept;
    for (let row = (kept >> 1) - 1; row >= 0; row--) this.sink(row, row);
    this.shrink();
  }

  private entryAt(row: number): Entry {
    const { rows } = this;
    const at = row * WIDTH;
    const bodySize = rows[at + 2]! % FAILURE_UNIT;
    const failures = (rows[at + 2]! - bodySize) / FAILURE_UNIT;
    return { due: rows[at]!, position: rows[at + 1]!, bodySize, failures };
  }

  /** Puts the entry of row `source` where it belongs, at or below row `top`. */
  private sink(source: number, top: number): void {
    const { rows, length } = this;
    const due = rows[source * WIDTH]!;
    const position = rows[source * WIDTH + 1]!;
    const rest = rows[source * WIDTH + 2]!;
    let at = top;
    for (let child = 2 * at + 1; child < length; child = 2 * at + 1) {
      const left = child * WIDTH;
      if (child + 1 < length && this.isBefore(child + 1, rows[left]!, rows[left + 1]!)) child++;
      if (!this.isBefore(child, due, position)) break;
      this.move(child, at);
      at = child;
    }
    this.write(at, due, position, rest);
  }

  private isBefore(row: number, due: number, position: number): boolean {
    const own = this.rows[row * WIDTH]!;
    return own < due || (own === due && this.rows[row * WIDTH + 1]! < position);
  }

  private move(from: number, to: number): void {
    const { rows } = this;
    const at = from * WIDTH;
    this.write(to, rows[at]!, rows[at + 1]!, rows[at + 2]!);
  }

  private write(row: number, due: number, position: number, rest: number): void {
    const at = row * WIDTH;
    this.rows[at] = due;
    this.rows[at + 1] = position;
    this.rows[at + 2] = rest;
  }

  private shrink(): void {
    const fitting = Math.max(MIN_CAPACITY, this.length * WIDTH * 2);
    if (fitting * 2 <= this.rows.length) this.resize(fitting);
  }

  private resize(capacity: number): void {
    const rows = new Float64Array(capacity);
    rows.set(this.rows.subarray(0, this.length * WIDTH));
    this.rows = rows;
  }
}
