import { forEachPaced, giveWay, type Message } from 'warrenmq';
import type { Backlog } from './backlog.js';
import { DueHeap, type Entry } from './due-heap.js';
import { weightOf } from './read-ahead.js';

const BATCH_WEIGHT = 1024 * 1024;

type Visitor = (entry: Entry, message: Message) => void;

/** Of the entries that it is offered, keeps those that are due first. */
export class Earliest {
  /** Due times and positions are negated, so that the last entry is the first to go. */
  private readonly kept = new DueHeap();

  constructor(private readonly limit: number) {}

  /** An entry that is due later than this would not be kept. */
  get dueBy(): number {
    return this.kept.length < this.limit ? Infinity : -this.kept.nextDue;
  }

  offer({ due, position, bodySize, failures }: Entry): void {
    if (due > this.dueBy) return;
    this.kept.push(-due, -position, bodySize, failures);
    if (this.kept.length > this.limit) this.kept.pop();
  }

  /** Takes out all that it has kept, in order. */
  async take(): Promise<Entry[]> {
    const entries = new Array<Entry>(this.kept.length);
    await forEachPaced(entries.keys(), (taken) => {
      const { due, position, bodySize, failures } = this.kept.pop()!;
      entries[entries.length - 1 - taken] = { due: -due, position: -position, bodySize, failures };
    });
    return entries;
  }
}

/** Reads every waiting message of an exchange, in the order of publishing. */
export async function readAll(backlog: Backlog, visit: Visitor): Promise<void> {
  await forEachPaced(backlog.entries(), (entries) => {
    entries.sort((one, other) => one.position - other.position);
    return readEach(backlog, entries, visit);
  });
}

/** Reads the messages of these entries, a batch at a time. It skips those that have left. */
export async function readEach(
  { ledger }: Backlog,
  entries: readonly Entry[],
  visit: Visitor,
): Promise<void> {
  for (let next = 0; next < entries.length; ) {
    const positions: number[] = [];
    for (let at = next, weight = 0; at < entries.length && weight < BATCH_WEIGHT; at++) {
      positions.push(entries[at]!.position);
      weight += weightOf(entries[at]!);
    }
    // A storage that answers from memory would never let the clients have a turn.
    const [messages] = await Promise.all([ledger.readUpTo(positions, BATCH_WEIGHT), giveWay()]);
    for (const [at, message] of messages.entries())
      if (message) visit(entries[next + at]!, message);
    next += messages.length;
  }
}
