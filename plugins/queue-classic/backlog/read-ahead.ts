import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Ledger, Message } from 'warrenmq';
import type { EntryList, Quota } from './entry-list.js';
import type { MemoryBudget } from './memory-budget.js';

const MIN_WINDOW: Quota = { messages: 64, bytes: 32 * 1024 };
const MAX_WINDOW: Quota = { messages: 4096, bytes: 4 * 1024 * 1024 };
const GROWTH = 4;

/**
 * Brings the messages at the head of a queue's lists back from the ledger, in batches. Its window
 * widens with each read, so a queue that gives out only a few messages reads little.
 */
export class ReadAhead {
  private readonly reads = new Map<EntryList, Promise<void>>();
  private grownWindow = MIN_WINDOW;

  constructor(
    private readonly ledger: Ledger,
    private readonly memory: MemoryBudget,
  ) {}

  private get window(): Quota {
    return this.memory.nearlyExhausted ? MIN_WINDOW : this.grownWindow;
  }

  /** Whether to read the next batch now, so that the consumer of the list never has to wait. */
  isDue(list: EntryList): boolean {
    return list.runsLow(this.window);
  }

  /** Reads the messages at the head of a list, or joins the read that is under way. */
  read(list: EntryList): Promise<void> {
    let read = this.reads.get(list);
    if (!read) {
      read = this.fill(list).finally(() => this.reads.delete(list));
      this.reads.set(list, read);
    }
    return read;
  }

  private async fill(list: EntryList): Promise<void> {
    const entries = list.unread(this.window);
    const bytes = entries.reduce((sum, entry) => sum + entry.size, 0);
    // Reserved, or a thousand queues that start together would each spend the whole budget.
    this.memory.node.charge(bytes);
    const unreserve = (): void => this.memory.node.release(bytes);
    const reading = this.ledger.read(entries.map((entry) => entry.position));
    // A storage may answer from memory, and a long backlog must not block the event loop.
    const [messages] = await Promise.all([reading, nextTurn()]).finally(unreserve);
    for (let at = 0; at < entries.length; at++) list.fill(entries[at]!, messages[at]);
    this.widen(messages);
  }

  /** An entry knows only its body size, so the last batch is used to estimate the headers. */
  private widen(batch: readonly (Message | undefined)[]): void {
    let bytes = 0;
    for (const message of batch) if (message) bytes += message.end - message.start;
    if (bytes === 0) return;
    const fitting = Math.ceil((MAX_WINDOW.bytes / bytes) * batch.length);
    this.grownWindow = {
      messages: Math.min(this.grownWindow.messages * GROWTH, fitting, MAX_WINDOW.messages),
      bytes: Math.min(this.grownWindow.bytes * GROWTH, MAX_WINDOW.bytes),
    };
  }
}
