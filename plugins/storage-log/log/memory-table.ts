import { copyBytes, firstIndexWhere } from 'warrenmq';
import { type EntryTable, MAX_RUN_LENGTH, newRow, type Rows } from './entry-table.js';

const MIN_CAPACITY = 256;
const MAX_SPARE_TABLES = 2;
/** Tables are reused. They live too long for a minor collection, so dead ones would pile up. */
const spare: MemoryTable[] = [];

/** In `traits`, the bits below this hold the priority plus one, or 0 for none. */
const TRANSIENT = 0x8000;

type Column = Uint16Array | Uint32Array | Float64Array;

function resized<T extends Column>(column: T, length: number): T {
  const next = new (column.constructor as new (length: number) => T)(length);
  next.set(column);
  return next;
}

/** The entries of one owner, which are linked through the column `nextSlots`. */
interface Chain {
  readonly owner: string;
  count: number;
  lastSlot: number;
  /** The first slot of each of its runs. */
  readonly starts: number[];
}

/** The entries of a segment that has no index file yet, at 14 bytes each. */
export class MemoryTable implements EntryTable {
  count = 0;
  private first = 0;
  private offsets = new Uint32Array(0);
  private bodySizes = new Uint32Array(0);
  private nextSlots = new Uint32Array(0);
  private traits = new Uint16Array(0);
  /** Absent while the positions are consecutive. Early acks, compaction and damage leave gaps. */
  private positions: Float64Array | undefined;
  /** Absent until an entry has a deadline. */
  private deadlines: Float64Array | undefined;
  private chains = new Map<string, Chain>();
  private chain: Chain | undefined;
  private kept = Buffer.alloc(0);
  private keptLength = 0;
  private lastFound = 0;

  static take(): MemoryTable {
    return spare.pop() ?? new MemoryTable();
  }

  /** The records of the segment that a start needs, besides its messages. */
  get amendments(): Buffer {
    return this.kept.subarray(0, this.keptLength);
  }

  /** The table must not be used afterwards. */
  release(): void {
    if (spare.length >= MAX_SPARE_TABLES) return;
    this.count = this.keptLength = 0;
    this.positions = this.chain = undefined;
    this.deadlines = this.deadlines?.some(Number.isFinite)
      ? this.deadlines.fill(Infinity)
      : undefined;
    this.chains = new Map();
    spare.push(this);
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
    const slot = this.count++;
    if (slot === this.offsets.length) this.grow();
    if (slot === 0) this.first = position;
    if (this.positions || position !== this.first + slot) this.listPositions()[slot] = position;
    if (deadline !== Infinity) {
      this.deadlines ??= new Float64Array(this.offsets.length).fill(Infinity);
      this.deadlines[slot] = deadline;
    }
    this.offsets[slot] = offset;
    this.bodySizes[slot] = bodySize;
    this.traits[slot] = (priority === undefined ? 0 : priority + 1) | (durable ? 0 : TRANSIENT);
    const chain = this.chain?.owner === owner ? this.chain : this.switchTo(owner, slot);
    if (chain.count % MAX_RUN_LENGTH === 0) chain.starts[chain.count / MAX_RUN_LENGTH] = slot;
    else this.nextSlots[chain.lastSlot] = slot;
    chain.count++;
    chain.lastSlot = slot;
  }

  /** Copies whole records, `data[start, end)`, to `amendments`. */
  keep(data: Buffer, start = 0, end = data.length): void {
    const needed = this.keptLength + end - start;
    if (needed > this.kept.length) this.kept = Buffer.concat([this.amendments], needed * 2);
    this.keptLength = copyBytes(data, start, end, this.kept, this.keptLength);
  }

  isTransient(slot: number): boolean {
    return this.traits[slot]! >= TRANSIENT;
  }

  positionAt(slot: number): number {
    return this.positions ? this.positions[slot]! : this.first + slot;
  }

  offsetAt(slot: number): number {
    return this.offsets[slot]!;
  }

  slotFrom(position: number): number {
    // Acks mostly come in order, which spares them the search.
    const next = this.lastFound + 1;
    this.lastFound =
      next < this.count && this.positionAt(next) === position
        ? next
        : firstIndexWhere(this.count, (slot) => this.positionAt(slot) >= position);
    return this.lastFound;
  }

  /** Sorted by owner, which is the order of an index file. */
  *allRows(): Iterable<Rows> {
    for (const owner of [...this.chains.keys()].sort()) yield* this.rowsOf(owner, 0, Infinity);
  }

  *rowsOf(owner: string, first: number, last: number): Iterable<Rows> {
    const chain = this.chains.get(owner);
    if (!chain) return;
    const { starts } = chain;
    const from = firstIndexWhere(starts.length, (run) => this.positionAt(starts[run]!) > first) - 1;
    for (let run = Math.max(from, 0); run < starts.length; run++) {
      if (this.positionAt(starts[run]!) > last) return;
      yield this.rowsFrom(owner, starts[run]!, chain.count - run * MAX_RUN_LENGTH);
    }
  }

  private rowsFrom(owner: string, start: number, remaining: number): Rows {
    const visit: Rows['visit'] = (visitor) => {
      const { bodySizes, traits, deadlines, nextSlots } = this;
      const row = newRow();
      let slot = start;
      for (let left = Math.min(remaining, MAX_RUN_LENGTH); left > 0; left--) {
        const priority = traits[slot]! & ~TRANSIENT;
        row.slot = slot;
        row.position = this.positionAt(slot);
        row.bodySize = bodySizes[slot]!;
        row.priority = priority === 0 ? undefined : priority - 1;
        row.deadline = deadlines ? deadlines[slot]! : Infinity;
        row.transient = traits[slot]! >= TRANSIENT;
        visitor(row);
        slot = nextSlots[slot]!;
      }
    };
    return { owner, visit };
  }

  private switchTo(owner: string, slot: number): Chain {
    this.chain = this.chains.get(owner);
    if (!this.chain) {
      // An empty array would grow to 17 places, and most owners of a wide fan-out need one.
      this.chain = { owner, count: 0, lastSlot: 0, starts: [slot] };
      this.chains.set(owner, this.chain);
    }
    return this.chain;
  }

  private listPositions(): Float64Array {
    this.positions ??= new Float64Array(this.offsets.length).map((_, slot) => this.first + slot);
    return this.positions;
  }

  private grow(): void {
    const { length } = this.offsets;
    const capacity = Math.max(MIN_CAPACITY, length * 2);
    this.offsets = resized(this.offsets, capacity);
    this.bodySizes = resized(this.bodySizes, capacity);
    this.nextSlots = resized(this.nextSlots, capacity);
    this.traits = resized(this.traits, capacity);
    this.positions &&= resized(this.positions, capacity);
    this.deadlines &&= resized(this.deadlines, capacity).fill(Infinity, length);
  }
}
