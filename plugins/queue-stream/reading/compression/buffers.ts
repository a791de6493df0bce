import { copyBytes } from 'warrenmq';

/** A batch is in memory whole while its messages are delivered. */
export const MAX_BYTES = 32 * 1024 * 1024;
/** From this size on, a bulk copy beats a loop. */
const MIN_BULK_BYTES = 64;

/** A few milliseconds of work, if each byte has a code of its own. */
const STEP_BYTES = 32 * 1024;
export const CHECKSUM_BYTES = 4;

/** A decoder at work. It yields between short steps, since a batch can take a second in all. */
export type Steps = Generator<void, void>;

export const damaged = (): Error => new Error('its compressed data is damaged');
export const tooLarge = (): Error =>
  new Error(`it has more than ${MAX_BYTES} bytes when uncompressed`);

export class Input {
  at = 0;

  constructor(readonly data: Buffer) {}

  get done(): boolean {
    return this.at >= this.data.length;
  }

  /** Reads a little-endian number. */
  uint(size: number): number {
    return this.data.readUIntLE(this.skip(size), size);
  }

  bytes(size: number): Buffer {
    return this.data.subarray(this.skip(size), this.at);
  }

  rest(): Buffer {
    return this.bytes(this.data.length - this.at);
  }

  /** Returns where the skipped bytes begin. */
  skip(size: number): number {
    if (this.at + size > this.data.length) throw new Error('its compressed data ends early');
    this.at += size;
    return this.at - size;
  }
}

export class Output {
  private data = Buffer.allocUnsafe(4096);
  private length = 0;
  private stepStart = 0;

  get bytes(): Buffer {
    return this.data.subarray(0, this.length);
  }

  /** True once for each step's worth of output. */
  endsStep(): boolean {
    if (this.length - this.stepStart < STEP_BYTES) return false;
    this.stepStart = this.length;
    return true;
  }

  add(bytes: Buffer, start = 0, end = bytes.length): void {
    const at = this.reserve(end - start);
    copyBytes(bytes, start, end, this.data, at);
  }

  /** Repeats earlier output. The copy may overlap its source. */
  repeat(distance: number, size: number): void {
    if (distance === 0 || distance > this.length) throw damaged();
    const start = this.reserve(size);
    const { data } = this;
    const end = start + size;
    if (size < MIN_BULK_BYTES) {
      for (let at = start; at < end; at++) data[at] = data[at - distance]!;
      return;
    }
    // Each copy doubles the run that the next one can take.
    const from = start - distance;
    for (let at = start; at < end; at += at - from) {
      data.copyWithin(at, from, Math.min(at, from + end - at));
    }
  }

  private reserve(size: number): number {
    const at = this.length;
    this.length += size;
    if (this.length > MAX_BYTES) throw tooLarge();
    if (this.length > this.data.length) {
      const larger = Buffer.allocUnsafe(Math.min(2 * this.length, MAX_BYTES));
      this.data.copy(larger, 0, 0, at);
      this.data = larger;
    }
    return at;
  }
}
