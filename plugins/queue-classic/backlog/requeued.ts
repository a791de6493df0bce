import { Heap } from 'warrenmq';
import type { Entry } from './entry.js';
import { PackedTail } from './packed-tail.js';

/** A shorter run takes less memory as objects than packed. */
const MIN_RUN_LENGTH = 64;

/**
 * The entries that have come back from consumers, in their order of arrival at the queue. A closing
 * session may return a million in that order, so such a run is packed behind its first entry.
 */
export class Requeued {
  private readonly heap = new Heap<Entry>(({ serial }) => serial);
  /** The packed runs, by the entry in the heap that each of them follows. */
  private runs: Map<Entry, PackedTail> | undefined;
  /** The run that the latest entries belong to. */
  private openRun: PackedTail | undefined;
  private runLength = 0;
  private lastSerial = 0;

  /** `onUnpacked` is told of each entry that becomes an object again. */
  constructor(
    private readonly level: number,
    private readonly onUnpacked: (entry: Entry) => void,
  ) {}

  /** The entries that are objects, in no particular order. */
  objects(): Iterable<Entry> {
    return this.heap.values();
  }

  packed(): Iterable<PackedTail> {
    return this.runs?.values() ?? [];
  }

  peek(): Entry | undefined {
    return this.heap.peek();
  }

  /** Returns false if it has packed the entry, and so does not keep the object. */
  push(entry: Entry): boolean {
    if (entry.message || entry.groupLock || entry.notBefore || entry.damaged) {
      this.heap.push(entry);
      return true;
    }
    if (entry.serial < this.lastSerial) this.closeRun();
    this.lastSerial = entry.serial;
    if (this.openRun) {
      this.openRun.push(entry);
      return false;
    }
    this.heap.push(entry);
    if (++this.runLength === MIN_RUN_LENGTH) {
      this.openRun = new PackedTail(this.level);
      this.runs ??= new Map();
      this.runs.set(entry, this.openRun);
    }
    return true;
  }

  pop(): Entry | undefined {
    const entry = this.heap.pop();
    if (entry && this.runs) this.advanceRunOf(entry);
    return entry;
  }

  /** Visits the first entries in order, as objects, for as long as `visit` returns true. */
  visitFirst(visit: (entry: Entry) => boolean): void {
    const visited: Entry[] = [];
    for (let more = true; more && this.heap.length > 0; ) {
      visited.push(this.pop()!);
      more = visit(visited.at(-1)!);
    }
    for (const entry of visited) this.heap.push(entry);
  }

  /** Drops the objects that fail the test. Search the packed runs first, as this may unpack some. */
  retain(test: (entry: Entry) => boolean): void {
    const leaders: Entry[] = [];
    this.heap.retain((entry) => {
      const stays = test(entry);
      if (!stays && this.runs?.has(entry)) leaders.push(entry);
      return stays;
    });
    for (const entry of leaders) this.advanceRunOf(entry);
  }

  private advanceRunOf(leader: Entry): void {
    const runs = this.runs!;
    const run = runs.get(leader);
    if (!run) return;
    runs.delete(leader);
    if (run.length > 0) {
      const next = run.shift();
      this.onUnpacked(next);
      this.heap.push(next);
      runs.set(next, run);
    } else if (run === this.openRun) this.closeRun();
    if (runs.size === 0) this.runs = undefined;
  }

  private closeRun(): void {
    this.openRun = undefined;
    this.runLength = 0;
  }
}
