import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Ledger, Message } from 'warrenmq';
import type { Lane, Quota } from './lane.js';
import type { Memory } from './memory.js';

const NARROWEST: Quota = { messages: 64, bytes: 32 * 1024 };
const WIDEST: Quota = { messages: 4096, bytes: 4 * 1024 * 1024 };
const GROWTH = 4;

/**
 * Brings the messages at the head of a queue's lanes back from the ledger, in batches. Its window
 * widens with each read, so a queue that is only tasted reads little.
 */
export class ReadAhead {
  private readonly reads = new Map<Lane, Promise<void>>();
  private reach = NARROWEST;

  constructor(
    private readonly ledger: Ledger,
    private readonly memory: Memory,
  ) {}

  private get window(): Quota {
    return this.memory.tight ? NARROWEST : this.reach;
  }

  /** Whether it is time to read on, so that whoever empties the lane never has to wait. */
  isDue(lane: Lane): boolean {
    return lane.runsLow(this.window);
  }

  /** Reads the messages at the head of a lane, or joins the read that is under way. */
  read(lane: Lane): Promise<void> {
    let read = this.reads.get(lane);
    if (!read) {
      read = this.fill(lane).finally(() => this.reads.delete(lane));
      this.reads.set(lane, read);
    }
    return read;
  }

  private async fill(lane: Lane): Promise<void> {
    const entries = lane.unread(this.window);
    const bytes = entries.reduce((sum, entry) => sum + entry.size, 0);
    // Reserved, or a thousand queues that start together would each think the budget theirs.
    const unreserve = this.memory.reserve(entries.length, bytes);
    const reading = this.ledger.read(entries.map((entry) => entry.position));
    // A storage may answer from memory, and a long backlog must not keep the event loop to itself.
    const [messages] = await Promise.all([reading, nextTurn()]).finally(unreserve);
    for (let at = 0; at < entries.length; at++) lane.fill(entries[at]!, messages[at]);
    this.widen(messages);
  }

  /** An entry tells only the size of its body, so the last batch says what headers will add. */
  private widen(batch: readonly (Message | undefined)[]): void {
    let bytes = 0;
    for (const message of batch) if (message) bytes += message.end - message.start;
    if (bytes === 0) return;
    const fitting = Math.ceil((WIDEST.bytes / bytes) * batch.length);
    this.reach = {
      messages: Math.min(this.reach.messages * GROWTH, fitting, WIDEST.messages),
      bytes: Math.min(this.reach.bytes * GROWTH, WIDEST.bytes),
    };
  }
}
