import { forEachPaced } from 'warrenmq';
import type { File } from './disk.js';
import { claimedLength, HEADER, isIntact } from './framing.js';
import { WindowReader } from './windows.js';

/** Other clients may get a turn after this many bytes, as a visitor can be slow. */
const STEP_BYTES = 32 * 1024;

/** The bytes `[start, end)` of a file. */
export interface Extent {
  readonly start: number;
  readonly end: number;
}

/**
 * Receives the record `data[start, end)`, which lies at `offset` in its file. The bytes are valid
 * only during the call. Return false if the record is invalid there; it then counts as damage.
 */
export type RecordVisitor = (data: Buffer, start: number, end: number, offset: number) => boolean;

/** Visits the intact records in the bytes `[from, size)` of a file, and returns the gaps. */
export async function scan(
  file: File,
  size: number,
  salt: number,
  visit: RecordVisitor,
  from = 0,
): Promise<Extent[]> {
  const scanner = new Scanner(size, salt, visit, from);
  const windows = new WindowReader(file, size);
  while (scanner.base + HEADER <= size) {
    const window = await windows.from(scanner.base, Math.max(HEADER, scanner.needed));
    await forEachPaced(scanner.advance(window), () => {});
  }
  return scanner.finish();
}

/** The same, for bytes that are in memory. */
export function scanBytes(bytes: Buffer, salt: number, visit: RecordVisitor): Extent[] {
  const scanner = new Scanner(bytes.length, salt, visit, 0);
  Array.from(scanner.advance(bytes));
  return scanner.finish();
}

class Scanner {
  /** The length of the record at `base`, if the last window ended within it. */
  needed = 0;
  private intactUpTo: number;
  private readonly gaps: Extent[] = [];

  constructor(
    private readonly size: number,
    private readonly salt: number,
    private readonly visit: RecordVisitor,
    /** The offset to go on from. */
    public base: number,
  ) {
    this.intactUpTo = base;
  }

  /** `data` starts at `base`. It yields after each step. */
  *advance(data: Buffer): Generator<void> {
    const { size, salt, visit, base } = this;
    let needed = 0;
    let at = 0;
    for (let stepEnd = STEP_BYTES; at + HEADER <= data.length; ) {
      if (at > stepEnd) {
        stepEnd = at + STEP_BYTES;
        yield;
      }
      const offset = base + at;
      needed = claimedLength(data, at, salt);
      if (offset + needed > size) needed = 0;
      if (at + needed > data.length) break;
      if (needed > 0 && isIntact(data, at, salt)) {
        if (visit(data, at, at + needed, offset)) {
          if (offset > this.intactUpTo) this.gaps.push({ start: this.intactUpTo, end: offset });
          this.intactUpTo = offset + needed;
        }
        at += needed;
      } else at++;
    }
    this.needed = needed;
    this.base += at;
  }

  finish(): Extent[] {
    const { gaps, intactUpTo, size } = this;
    if (intactUpTo < size) gaps.push({ start: intactUpTo, end: size });
    return gaps;
  }
}
