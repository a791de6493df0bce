import type { Entry } from './entry.js';

const MAX_EXPIRED = 4096;
const MAX_EFFORT = 1_000_000;

/** One search of a backlog for the entries that have expired behind its head. */
export class ExpirySweep {
  readonly expired: Entry[] = [];
  /** No entry that is left expires before this. */
  earliest = Infinity;
  /** How many entries and pages it has looked at. */
  effort = 0;

  constructor(readonly now: number) {}

  /** It has done enough for one turn of the event loop. */
  get exhausted(): boolean {
    return this.expired.length >= MAX_EXPIRED || this.effort >= MAX_EFFORT;
  }

  /** Takes the entry if it has expired, and returns whether it stays. */
  keeps(entry: Entry): boolean {
    this.effort++;
    if (entry.deadline <= this.now) this.expired.push(entry);
    else this.earliest = Math.min(this.earliest, entry.deadline);
    return entry.deadline > this.now;
  }
}
