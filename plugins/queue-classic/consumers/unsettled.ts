import type { Entry } from '../backlog/entry.js';

/** The delivered entries that await an ack. Each knows its index, which avoids a hash look-up. */
export class Unsettled {
  bytes = 0;
  private readonly entries: Entry[] = [];

  get length(): number {
    return this.entries.length;
  }

  values(): readonly Entry[] {
    return this.entries;
  }

  add(entry: Entry): void {
    entry.slot = this.entries.push(entry) - 1;
    this.bytes += entry.size;
  }

  /** Returns whether the entry was here. */
  delete(entry: Entry): boolean {
    const { entries } = this;
    if (entries[entry.slot] !== entry) return false;
    this.bytes -= entry.size;
    const last = entries.pop()!;
    if (last !== entry) {
      last.slot = entry.slot;
      entries[entry.slot] = last;
    }
    return true;
  }

  clear(): Entry[] {
    this.bytes = 0;
    return this.entries.splice(0);
  }
}
