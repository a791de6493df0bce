import { type DoubleBuffer, WINDOW } from '../files/windows.js';
import { State } from './entries.js';
import type { Segment } from './segment.js';

/** The records of the slots `[from, to)` of a segment. `data[0]` lies at `base` in its file. */
export interface Window {
  readonly data: Buffer;
  readonly base: number;
  readonly from: number;
  readonly to: number;
}

/** Reads one turn's worth of records, starting with the first live one at or after `slot`. */
export async function readWindow(
  segment: Segment,
  space: DoubleBuffer,
  slot: number,
  stop: number,
  isLive = (one: number): boolean => segment.entries.stateAt(one) !== State.removed,
): Promise<Window | undefined> {
  const { entries } = segment;
  let from = slot;
  while (from < stop && !isLive(from)) from++;
  if (from >= stop) return undefined;
  const base = entries.offsetAt(from);
  let last = from;
  for (let next = from + 1; next < stop && entries.offsetAt(next) < base + WINDOW; next++) {
    if (isLive(next)) last = next;
  }
  const data = await segment.read(base, entries.limitAt(last), space);
  return { data, base, from, to: last + 1 };
}
