import type { Entry } from './entry.js';

/** One search of a backlog for the entries that have expired behind its head. */
export class Sweep {
  readonly expired: Entry[] = [];
  /** No entry that is left expires before this. */
  earliest = Infinity;
  /** How many entries and pages it has looked at. */
  effort = 0;

  constructor(readonly now: number) {}

  /** It has done enough for one turn of the event loop. */
  get spent(): boolean {
    return this.expired.length >= 4096 || this.effort >= 1_000_000;
  }

  /** Takes the entry if it has expired, and returns whether it stays. */
  spares(entry: Entry): boolean {
    this.effort++;
    if (entry.deadline <= this.now) this.expired.push(entry);
    else this.earliest = Math.min(this.earliest, entry.deadline);
    return entry.deadline > this.now;
  }
}
