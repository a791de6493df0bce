import type { Clock, Ledger, Message, SendWindow } from 'warrenmq';
import { type Entry, precedes } from './due-heap.js';
import { Schedule } from './schedule.js';

/** While memory allows, reading starts this long before a message is due, and looks twice as far. */
const LEAD_MS = 500;
/** A batch of reads is large, so that messages that are adjacent on disk share one read. */
const READ_BATCH = 2048;
const READ_BYTES = 2 * 1024 * 1024;
/** Roughly what the objects of a message take, on its way to its queues. */
const OVERHEAD_BYTES = 1024;

/** The estimated memory of a message that has not been read, whose headers are unknown. */
export const weightOf = ({ bodySize }: Entry): number => bodySize + 2 * OVERHEAD_BYTES;

/** An entry that is nearly due. Once it is `read`, a missing message is an unreadable one. */
export interface Staged {
  readonly entry: Entry;
  state: 'reading' | 'read' | 'dropped';
  message: Message | undefined;
  /** What it holds of the window. Whoever takes the entry releases this. */
  bytes: number;
  /** Why the read failed as a whole. Without it, a missing message is damaged for good. */
  error: unknown;
}

/**
 * Yields entries in their order, with messages that it has fetched shortly before their time. All
 * exchanges share the window, and only its first half is for messages that are not due yet.
 */
export class ReadAhead {
  private readonly unstaged = new Schedule();
  /** In order. An entry that is added to `unstaged` later may still precede these. */
  private staged: Staged[] = [];
  private state: 'idle' | 'waiting' | 'reading' = 'idle';
  /** Shrinks when headers are so large that a batch does not fit in one read. */
  private batchLength = READ_BATCH;
  private lastPosition = -Infinity;

  constructor(
    private readonly window: SendWindow,
    private readonly clock: Clock,
    private readonly onRead: () => void,
  ) {}

  get length(): number {
    return this.unstaged.length + this.staged.length;
  }

  /** When `fetch` or `take` will next have work, unless the end of a read comes first. */
  get nextWork(): number {
    const fetchAt = this.state === 'idle' ? this.unstaged.nextDue - this.leadMs : Infinity;
    const [first] = this.staged;
    return Math.min(fetchAt, first && this.isNext(first) ? first.entry.due : Infinity);
  }

  private get leadMs(): number {
    return this.window.halfFull ? 0 : LEAD_MS;
  }

  add(due: number, position: number, bodySize: number, failures?: number): void {
    this.unstaged.push(due, position, bodySize, failures);
    if (position > this.lastPosition) this.lastPosition = position;
    if (this.state === 'waiting') this.unstageOvertaken();
  }

  /** Starts to read one batch of what is nearly due, as soon as the window has room. */
  fetch(ledger: Ledger): void {
    const { unstaged, leadMs } = this;
    if (this.state !== 'idle' || unstaged.nextDue > this.clock.now() + leadMs) return;
    const bytes = Math.max(READ_BYTES, weightOf(unstaged.peek()!));
    this.state = 'waiting';
    this.window.request(bytes, () => {
      if (this.state === 'waiting') void this.read(ledger, bytes, leadMs);
      else this.window.release(bytes);
    });
    if (this.state === 'waiting') this.unstageOvertaken();
  }

  /** Takes the first entry, if it is due and read. */
  take(now: number): Staged | undefined {
    const [first] = this.staged;
    return first && first.entry.due <= now && this.isNext(first) ? this.staged.shift() : undefined;
  }

  /** Takes out the entries that pass the test, a part at a time, and yields their positions. */
  *extract(test: (position: number) => boolean): Generator<number[]> {
    for (const { start, end } of this.parts()) {
      const taken: number[] = [];
      const takes = (position: number): boolean =>
        position >= start && position < end && test(position) && taken.push(position) > 0;
      this.unstaged.retainInPart(start, (position) => !takes(position));
      this.drop(({ entry }) => takes(entry.position));
      yield taken;
    }
  }

  /** Gives back all that it holds of the window. The messages are read again when needed. */
  unload(): void {
    if (this.state === 'waiting') this.state = 'idle';
    this.unstage(() => true);
  }

  /** Yields the entries a part at a time. It may leave out those that are due after `dueBy()`. */
  *entries(dueBy: () => number): Generator<Entry[]> {
    for (const { start, end } of this.parts()) {
      const staged = this.staged.map(({ entry }) => entry);
      const entries = this.unstaged.entriesOfPart(start, dueBy()).concat(staged);
      yield entries.filter(({ position }) => position >= start && position < end);
    }
  }

  /** Ranges that cover the positions so far. Each lies in one part of the schedule as it is yielded. */
  private *parts(): Generator<{ start: number; end: number }> {
    const last = this.lastPosition;
    for (let start = 0, end = 0; start <= last; start = end) {
      end = Math.min(this.unstaged.endOfPart(start), last + 1);
      yield { start, end };
    }
  }

  private isNext({ entry, state }: Staged): boolean {
    return state === 'read' && !this.isOvertaken(entry);
  }

  private isOvertaken(entry: Entry): boolean {
    return this.unstaged.nextDue <= entry.due && precedes(this.unstaged.peek()!, entry);
  }

  /** These cannot leave before an earlier entry is read, so they must not keep it from the window. */
  private unstageOvertaken(): void {
    const last = this.staged.at(-1);
    if (last && this.isOvertaken(last.entry)) this.unstage(({ entry }) => this.isOvertaken(entry));
  }

  private unstage(test: (one: Staged) => boolean): void {
    this.drop((one) => {
      if (!test(one)) return false;
      const { due, position, bodySize, failures } = one.entry;
      this.unstaged.push(due, position, bodySize, failures);
      return true;
    });
  }

  private drop(test: (one: Staged) => boolean): void {
    let bytes = 0;
    this.staged = this.staged.filter((one) => {
      if (!test(one)) return true;
      one.state = 'dropped';
      bytes += one.bytes;
      return false;
    });
    this.window.release(bytes);
  }

  private stageBatch(maxBytes: number, until: number): Staged[] {
    const { staged, unstaged } = this;
    const batch: Staged[] = [];
    let bytes = 0;
    while (batch.length < this.batchLength && unstaged.nextDue <= until) {
      bytes += weightOf(unstaged.peek()!);
      if (bytes > maxBytes && batch.length > 0) break;
      const entry = unstaged.pop()!;
      const one: Staged = {
        entry,
        state: 'reading',
        message: undefined,
        bytes: 0,
        error: undefined,
      };
      const before = staged.findLastIndex((other) => precedes(other.entry, entry));
      if (before === staged.length - 1) staged.push(one);
      else staged.splice(before + 1, 0, one);
      batch.push(one);
    }
    return batch.sort((a, b) => a.entry.position - b.entry.position);
  }

  private async read(ledger: Ledger, granted: number, leadMs: number): Promise<void> {
    this.state = 'reading';
    const batch = this.stageBatch(granted, this.clock.now() + 2 * leadMs);
    try {
      const positions = batch.map(({ entry }) => entry.position);
      const messages = await ledger.readUpTo(positions, granted);
      for (const [index, message] of messages.entries()) this.fill(batch[index]!, message);
      const complete = messages.length === batch.length;
      this.batchLength = complete ? Math.min(this.batchLength * 2, READ_BATCH) : messages.length;
      if (!complete) this.unstage(({ state }) => state === 'reading');
    } catch (error) {
      for (const one of batch) {
        one.error = error;
        this.fill(one, undefined);
      }
    }
    this.state = 'idle';
    this.window.release(granted);
    this.onRead();
  }

  private fill(one: Staged, message: Message | undefined): void {
    if (one.state === 'dropped') return;
    one.state = 'read';
    one.message = message;
    one.bytes = message ? message.end - message.start + OVERHEAD_BYTES : 0;
    this.window.charge(one.bytes);
  }
}
