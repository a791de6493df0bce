import { Entry } from './entry.js';
import type { Selection } from './selection.js';

/** What is known of a page without its entries. Their serials are consecutive. */
export interface PageBounds {
  /** Its entries are those of the ledger from the position `first` to `last`. */
  first: number;
  last: number;
  length: number;
  bytes: number;
  /** No entry expires before this. */
  earliest: number;
  /** The deadline of its last entry, if the entries are known to expire in their order. */
  latest: number | undefined;
  firstSerial: number;
}

export const boundsOfEntry = ({ position, size, deadline, serial }: Entry): PageBounds => ({
  first: position,
  last: position,
  length: 1,
  bytes: size,
  earliest: deadline,
  latest: deadline,
  firstSerial: serial,
});

/** Roughly what a page takes besides its columns, and what those take with one optional column. */
const PAGE_BYTES = 768;
const BYTES_PER_ENTRY = 16;

/** A run of stored entries, packed into columns: 8 bytes each, and no object for the collector. */
export class Page {
  /** No entry here expires before this. */
  earliest = Infinity;
  private start = 0;
  private end = 0;
  /** Offsets from `origin`, the first position. Widened to doubles if one exceeds 32 bits. */
  private positions: Int32Array | Float64Array;
  private origin = 0;
  private readonly sizes: Uint32Array;
  // These exist only once an entry needs them.
  private deadlines: Float64Array | undefined;
  /** Twice the deliveries, plus one if doubtful. */
  private histories: Uint32Array | undefined;
  private levels: Uint8Array | undefined;
  /** Each `notBefore`, or 0. */
  private retryTimes: Float64Array | undefined;
  /** Without it, the serials count up from the lowest. */
  private serials: Float64Array | undefined;
  /** Not `Infinity` while it is empty: V8 would then box the serial of every `Entry`. */
  private lowest = 0;
  private highest = 0;

  constructor(
    readonly capacity: number,
    private readonly level: number,
  ) {
    this.positions = new Int32Array(capacity);
    this.sizes = new Uint32Array(capacity);
  }

  get length(): number {
    return this.end - this.start;
  }

  get full(): boolean {
    return this.end === this.capacity;
  }

  get firstSerial(): number {
    return this.serialAt(this.start);
  }

  get firstPosition(): number {
    return this.origin + this.positions[this.start]!;
  }

  /** An estimate of its memory, which never changes. */
  get footprint(): number {
    return PAGE_BYTES + this.capacity * BYTES_PER_ENTRY;
  }

  /**
   * The bounds of its entries, in parts that end no later than `limitFrom` their first position.
   * Absent unless its serials are consecutive, and its positions rise.
   */
  bounds(limitFrom: (first: number) => number): PageBounds[] | undefined {
    const { positions, sizes, deadlines, serials, origin } = this;
    const parts: PageBounds[] = [];
    for (let at = this.start; at < this.end; ) {
      const first = origin + positions[at]!;
      const limit = Math.max(limitFrom(first), first);
      const earliest = deadlines ? deadlines[at]! : Infinity;
      const part: PageBounds = {
        first,
        last: first,
        length: 0,
        bytes: 0,
        earliest,
        latest: earliest,
        firstSerial: this.serialAt(at),
      };
      for (; at < this.end && origin + positions[at]! <= limit; at++) {
        if (at > this.start && positions[at]! <= positions[at - 1]!) return undefined;
        if (serials && at > this.start && serials[at] !== serials[at - 1]! + 1) return undefined;
        part.last = origin + positions[at]!;
        part.length++;
        part.bytes += sizes[at]!;
        if (!deadlines) continue;
        const deadline = deadlines[at]!;
        part.earliest = Math.min(part.earliest, deadline);
        part.latest = part.latest !== undefined && part.latest <= deadline ? deadline : undefined;
      }
      parts.push(part);
    }
    return parts;
  }

  /** Empties a page that has bounds, so that it can be filled again. */
  clear(): void {
    this.start = this.end = this.highest = 0;
    this.earliest = Infinity;
    this.serials = undefined;
  }

  push(entry: Entry): void {
    const at = this.end++;
    if (at === 0) this.origin = entry.position;
    const distance = entry.position - this.origin;
    if (distance !== (distance | 0) && this.positions instanceof Int32Array) {
      this.positions = Float64Array.from(this.positions);
    }
    this.positions[at] = distance;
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
    if (entry.level !== this.level || this.levels) {
      this.levels ??= new Uint8Array(this.capacity).fill(this.level);
      this.levels[at] = entry.level;
    }
    if (entry.notBefore) {
      this.retryTimes ??= new Float64Array(this.capacity);
      this.retryTimes[at] = entry.notBefore;
    } else if (this.retryTimes) this.retryTimes[at] = 0;
    const { serial } = entry;
    if (this.serials || (at > 0 && serial !== this.lowest + at)) this.listSerials()[at] = serial;
    if (at === 0 || serial < this.lowest) this.lowest = serial;
    if (serial > this.highest) this.highest = serial;
  }

  shift(): Entry {
    return this.unpack(this.start++);
  }

  /** Moves the entries that have expired by `now` to `expired`. */
  sweep(now: number, expired: Entry[]): void {
    const { deadlines } = this;
    if (!deadlines) return;
    this.earliest = Infinity;
    this.retain((at) => {
      const deadline = deadlines[at]!;
      if (deadline <= now) expired.push(this.unpack(at));
      else if (deadline < this.earliest) this.earliest = deadline;
      return deadline > now;
    });
  }

  /** Offers copies of its entries. */
  select(selection: Selection): void {
    if (!this.overlaps(selection)) return;
    for (let at = this.start; at < this.end; at++) {
      if (selection.covers(this.serialAt(at))) selection.offer(this.unpack(at));
    }
  }

  /** Moves the entries that the selection covers to `taken`. */
  extract(selection: Selection, taken: Entry[]): void {
    if (!this.overlaps(selection)) return;
    this.retain((at) => {
      const covered = selection.covers(this.serialAt(at));
      if (covered) taken.push(this.unpack(at));
      return !covered;
    });
  }

  private overlaps({ after, last }: Selection): boolean {
    return this.highest > after && this.lowest <= last;
  }

  /** Removes the entries that fail the test, and closes the gaps. */
  private retain(test: (at: number) => boolean): void {
    const { positions, sizes, deadlines, histories, levels, retryTimes } = this;
    const serials = this.listSerials();
    let kept = this.start;
    for (let at = this.start; at < this.end; at++) {
      if (!test(at)) continue;
      positions[kept] = positions[at]!;
      sizes[kept] = sizes[at]!;
      if (deadlines) deadlines[kept] = deadlines[at]!;
      if (histories) histories[kept] = histories[at]!;
      if (levels) levels[kept] = levels[at]!;
      if (retryTimes) retryTimes[kept] = retryTimes[at]!;
      serials[kept++] = serials[at]!;
    }
    this.end = kept;
  }

  private listSerials(): Float64Array {
    this.serials ??= new Float64Array(this.capacity).map((_, at) => this.lowest + at);
    return this.serials;
  }

  private serialAt(at: number): number {
    return this.serials ? this.serials[at]! : this.lowest + at;
  }

  private unpack(at: number): Entry {
    const deadline = this.deadlines ? this.deadlines[at]! : Infinity;
    const level = this.levels ? this.levels[at]! : this.level;
    const entry = new Entry(this.origin + this.positions[at]!, this.sizes[at]!, deadline, level);
    entry.serial = this.serialAt(at);
    if (this.retryTimes) entry.notBefore = this.retryTimes[at] || undefined;
    if (this.histories) {
      entry.deliveries = this.histories[at]! >>> 1;
      entry.doubtful = (this.histories[at]! & 1) === 1;
    }
    return entry;
  }
}
