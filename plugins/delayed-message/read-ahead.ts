import type { Ledger, Message } from 'warrenmq';
import { type Entry, precedes, Schedule } from './schedule.js';

/** Reading starts this long before a message is due, and looks twice as far ahead. */
const LEAD_MS = 500;
const MAX_STAGED_WEIGHT = 32 * 1024 * 1024;
/** A batch of reads is large, so that messages that are adjacent on disk share one read. */
const READ_BATCH = 2048;
/** A batch of releases is small, as clients wait while it is routed. */
const RELEASE_BATCH = 256;

/** The estimated memory of a message. The constant covers its properties and its objects. */
export const weightOf = ({ bodySize }: Entry): number => bodySize + 2048;

/** An entry that is nearly due. Once it is `read`, a missing message is an unreadable one. */
export interface Staged {
  readonly entry: Entry;
  read: boolean;
  message: Message | undefined;
  /** Why the read failed as a whole. Without it, a missing message is damaged for good. */
  error: unknown;
}

/** Yields entries in their order, with messages that it has fetched shortly before their time. */
export class ReadAhead {
  private readonly unstaged = new Schedule();
  /** In order. An entry that is added to `unstaged` later may still precede these. */
  private staged: Staged[] = [];
  private weight = 0;
  private reading = false;

  constructor(private readonly onRead: () => void) {}

  get length(): number {
    return this.unstaged.length + this.staged.length;
  }

  /** When `fetch` or `take` will next have work, unless the end of a read comes first. */
  get nextWork(): number {
    const fetchAt = this.reading || !this.hasRoom() ? Infinity : this.unstaged.nextDue - LEAD_MS;
    const [first] = this.staged;
    return Math.min(fetchAt, first && this.isNext(first) ? first.entry.due : Infinity);
  }

  add(due: number, position: number, bodySize: number, failures?: number): void {
    this.unstaged.push(due, position, bodySize, failures);
  }

  /** Starts to read one batch of what is nearly due. */
  fetch(ledger: Ledger, now: number): void {
    const { unstaged } = this;
    if (this.reading || unstaged.nextDue > now + LEAD_MS) return;
    const batch: Staged[] = [];
    while (batch.length < READ_BATCH && unstaged.nextDue <= now + 2 * LEAD_MS && this.makeRoom()) {
      batch.push(this.stage(unstaged.pop()!));
    }
    batch.sort((a, b) => a.entry.position - b.entry.position);
    if (batch.length > 0) void this.read(ledger, batch);
  }

  /** Takes the first entries that are due and read, until they weigh `room` or fill a batch. */
  take(now: number, room: number): Staged[] {
    let count = 0;
    let weight = 0;
    for (const one of this.staged) {
      if (count === RELEASE_BATCH || weight >= room) break;
      if (one.entry.due > now || !this.isNext(one)) break;
      weight += weightOf(one.entry);
      count++;
    }
    this.weight -= weight;
    return this.staged.splice(0, count);
  }

  retain(test: (position: number) => boolean): void {
    this.unstaged.retain(test);
    this.staged = this.staged.filter(({ entry }) => test(entry.position));
    this.weight = this.staged.reduce((sum, { entry }) => sum + weightOf(entry), 0);
  }

  /** All of the entries, in a schedule that the caller may use up. */
  snapshot(): Schedule {
    const copy = this.unstaged.copy();
    for (const { entry } of this.staged) {
      copy.push(entry.due, entry.position, entry.bodySize, entry.failures);
    }
    return copy;
  }

  private isNext({ entry, read }: Staged): boolean {
    return read && !this.isOvertaken(entry);
  }

  private isOvertaken(entry: Entry): boolean {
    return this.unstaged.nextDue <= entry.due && precedes(this.unstaged.peek()!, entry);
  }

  /** Over budget, the latest staged entries go back to make way for one that precedes them. */
  private makeRoom(): boolean {
    while (this.weight >= MAX_STAGED_WEIGHT && this.hasRoom()) {
      const { entry } = this.staged.pop()!;
      this.weight -= weightOf(entry);
      this.add(entry.due, entry.position, entry.bodySize, entry.failures);
    }
    return this.weight < MAX_STAGED_WEIGHT;
  }

  private hasRoom(): boolean {
    return this.weight < MAX_STAGED_WEIGHT || this.isOvertaken(this.staged.at(-1)!.entry);
  }

  private stage(entry: Entry): Staged {
    const { staged } = this;
    const one: Staged = { entry, read: false, message: undefined, error: undefined };
    const before = staged.findLastIndex((other) => precedes(other.entry, entry));
    if (before === staged.length - 1) staged.push(one);
    else staged.splice(before + 1, 0, one);
    this.weight += weightOf(entry);
    return one;
  }

  private async read(ledger: Ledger, batch: readonly Staged[]): Promise<void> {
    this.reading = true;
    try {
      const messages = await ledger.read(batch.map(({ entry }) => entry.position));
      for (const [index, one] of batch.entries()) one.message = messages[index];
    } catch (error) {
      for (const one of batch) one.error = error;
    }
    for (const one of batch) one.read = true;
    this.reading = false;
    this.onRead();
  }
}
