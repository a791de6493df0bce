import type { File } from './disk.js';
import { claimedLength, HEADER, isIntact } from './framing.js';

/** The bytes `[start, end)` of a file. */
export interface Extent {
  readonly start: number;
  readonly end: number;
}

/**
 * Gets the record `data[start, end)`, which lies at `offset` in its file. The bytes are lent. It
 * returns false for one that makes no sense there, which then counts as damage.
 */
export type RecordVisitor = (data: Buffer, start: number, end: number, offset: number) => boolean;

/** How much is read, and worked through, before other work gets a turn. */
export const WINDOW = 1024 * 1024;

/** Visits the intact records in the first `size` bytes of a file, and returns what lay between. */
export async function scan(
  file: File,
  size: number,
  salt: number,
  visit: RecordVisitor,
): Promise<Extent[]> {
  const gaps: Extent[] = [];
  let space = Buffer.alloc(0);
  let intactUpTo = 0;
  let needed = 0;
  for (let base = 0; base + HEADER <= size; ) {
    const wanted = Math.min(Math.max(WINDOW, needed), size - base);
    if (space.length < wanted) space = Buffer.allocUnsafeSlow(wanted);
    const data = space.subarray(0, wanted);
    await file.read(data, base);
    let at = 0;
    while (at + HEADER <= wanted) {
      const offset = base + at;
      needed = claimedLength(data, at, salt);
      if (offset + needed > size) needed = 0;
      if (at + needed > wanted) break;
      if (needed > 0 && isIntact(data, at, salt)) {
        if (visit(data, at, at + needed, offset)) {
          if (offset > intactUpTo) gaps.push({ start: intactUpTo, end: offset });
          intactUpTo = offset + needed;
        }
        at += needed;
      } else at++;
    }
    base += at;
  }
  if (intactUpTo < size) gaps.push({ start: intactUpTo, end: size });
  return gaps;
}
