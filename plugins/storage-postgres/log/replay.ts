import { forEachPaced, type StoredEntry, type StoredRun } from 'warrenmq';
import type { Batch } from './batch.js';
import type { BatchIndex } from './batch-index.js';

const MAX_RUN_LENGTH = 2048;

/** The totals of consecutive entries of one owner. */
class Run implements StoredRun {
  readonly first: number;
  readonly priority: number | undefined;
  last = 0;
  count = 0;
  bodyBytes = 0;
  earliestDeadline = Infinity;
  latestDeadline = -Infinity;
  mixedPriorities = false;
  waiting = false;

  /** `limit` is the last position that it may have. */
  constructor(
    readonly owner: string,
    { position, priority }: StoredEntry,
    private readonly limit: number,
  ) {
    this.first = position;
    this.priority = priority;
  }

  hasRoomFor({ position }: StoredEntry): boolean {
    return this.count < MAX_RUN_LENGTH && position <= this.limit;
  }

  add({ position, bodySize, deadline, priority, notBefore }: StoredEntry): void {
    this.last = position;
    this.count++;
    this.bodyBytes += bodySize;
    if (deadline < this.earliestDeadline) this.earliestDeadline = deadline;
    if (deadline > this.latestDeadline) this.latestDeadline = deadline;
    if (priority !== this.priority) this.mixedPriorities = true;
    if (notBefore !== 0) this.waiting = true;
  }
}

type Visit = (owner: string, entry: StoredEntry) => void;

/** Goes through the entries below the position `end`, while the log is in use. */
export class Replay {
  constructor(
    private readonly batches: BatchIndex,
    private readonly end: number,
    private readonly doubtfulBelow: number,
  ) {}

  entries(visit: Visit): Promise<void> {
    return forEachPaced(this.steps(visit), () => {});
  }

  runs(visit: (owner: string, run: StoredRun) => void): Promise<void> {
    return forEachPaced(this.finishedRuns(), (run) => run && visit(run.owner, run));
  }

  /** It also yields after each batch, so that other clients can have a turn. */
  private *finishedRuns(): Iterable<Run | undefined> {
    const open = new Map<string, Run>();
    const finished: Run[] = [];
    let run: Run | undefined;
    const add: Visit = (owner, entry) => {
      if (owner !== run?.owner) run = open.get(owner);
      if (!run?.hasRoomFor(entry)) {
        if (run) finished.push(run);
        run = new Run(owner, entry, this.batches.listableUpTo(entry.position));
        open.set(owner, run);
      }
      run.add(entry);
    };
    for (const _ of this.steps(add)) {
      yield* finished.splice(0);
      yield undefined;
    }
    yield* open.values();
  }

  /** Visits one batch in each step. Between two, batches may be merged with those before them. */
  private *steps(visit: Visit): Iterable<void> {
    const { batches, end } = this;
    for (let next = 0, batch = batches.from(0); batch && next < end; batch = batches.from(next)) {
      const { last } = batch;
      this.visitBatch(batch, next, visit);
      next = last + 1;
      yield;
    }
  }

  private visitBatch(batch: Batch, from: number, visit: Visit): void {
    for (let slot = 0, { count } = batch; slot < count; slot++) {
      const position = batch.positionAt(slot);
      if (position < from || position >= this.end || !batch.isLive(slot)) continue;
      visit(batch.ownerAt(slot), batch.entryAt(slot, this.doubtfulBelow));
    }
  }
}
