const MIN_CAPACITY = 16;

type Offsets = Int16Array | Int32Array | Float64Array;

/**
 * One numeric field of many rows, without an object for each. Values are kept as offsets from the
 * first one, in the narrowest array that holds them. While all are equal there is no array.
 */
export class Column {
  /** The first value that was set. The rows beyond the array have it. */
  private first: number | undefined = undefined;
  /** What the offsets count from: `first`, or 0 once the array holds doubles. */
  private base = 0;
  private offsets: Offsets | undefined = undefined;

  /** The row must have been set. */
  get(row: number): number {
    const { offsets } = this;
    return offsets && row < offsets.length ? this.base + offsets[row]! : this.first!;
  }

  set(row: number, value: number): void {
    if (this.first === undefined) this.first = this.base = value;
    if (row >= (this.offsets?.length ?? 0)) {
      if (value === this.first) return;
      this.grow(row);
    }
    const offsets = this.offsets!;
    offsets[row] = value - this.base;
    if (this.base + offsets[row]! !== value) this.widen(row, value);
  }

  private grow(row: number): void {
    const { offsets } = this;
    const Type = (offsets?.constructor ?? Int16Array) as new (length: number) => Offsets;
    this.offsets = new Type(Math.max(MIN_CAPACITY, 2 ** (32 - Math.clz32(row))));
    if (offsets instanceof Float64Array) this.offsets.fill(this.first!);
    if (offsets) this.offsets.set(offsets);
  }

  private widen(row: number, value: number): void {
    const { base } = this;
    const offsets = this.offsets!;
    if (base + ((value - base) | 0) === value) this.offsets = new Int32Array(offsets);
    else {
      // No offset leads to some values, as from a base of `Infinity`, so doubles are kept whole.
      this.offsets = new Float64Array(offsets).map((offset) => base + offset);
      this.base = 0;
    }
    this.offsets[row] = value - this.base;
  }
}
