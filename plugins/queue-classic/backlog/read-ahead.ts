import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Ledger } from 'warrenmq';
import type { Entry } from './entry.js';
import type { EntryList, Quota } from './entry-list.js';
import type { QueueMemory } from './queue-memory.js';

const MIN_WINDOW: Quota = { messages: 64, bytes: 32 * 1024 };
const MAX_WINDOW: Quota = { messages: 4096, bytes: 4 * 1024 * 1024 };
const GROWTH = 4;
/** An entry knows only its body size. A read allows this much more for each, within its window. */
const HEADER_ALLOWANCE = 8 * 1024;
/** A read always returns its first message, whose headers may take this much. */
const FIRST_HEADER_BYTES = 128 * 1024;

const always = (): boolean => true;

/** The limit for a read of these entries, and the room to ask for. */
export function sizeOfRead(
  entries: readonly Entry[],
  maxHeaderBytes: number,
): { maxBytes: number; room: number } {
  const bodies = entries.reduce((sum, entry) => sum + entry.size, 0);
  const maxBytes = bodies + Math.min(entries.length * HEADER_ALLOWANCE, maxHeaderBytes);
  return { maxBytes, room: maxBytes + FIRST_HEADER_BYTES };
}

/**
 * Brings the messages at the head of a queue's lists back from the ledger, in batches. Its window
 * widens with each read, so a queue that gives out only a few messages reads little.
 */
export class ReadAhead {
  private readonly reads = new Map<EntryList, Promise<void>>();
  private grownWindow = MIN_WINDOW;

  constructor(
    private readonly ledger: Ledger,
    private readonly memory: QueueMemory,
  ) {}

  private get window(): Quota {
    return this.memory.nearlyExhausted ? MIN_WINDOW : this.grownWindow;
  }

  /** Whether to read the next batch now, so that the consumer of the list never has to wait. */
  isDue(list: EntryList): boolean {
    return list.runsLow(this.grownWindow) && !this.memory.nearlyExhausted;
  }

  /**
   * Reads the messages at the head of a list, or joins the read that is under way. If it has to
   * wait for room, or memory is short, it reads only if `isNeeded`.
   */
  read(list: EntryList, isNeeded = always): Promise<void> {
    let read = this.reads.get(list);
    if (!read) {
      read = this.fill(list, isNeeded).finally(() => this.reads.delete(list));
      this.reads.set(list, read);
    }
    return read;
  }

  private async fill(list: EntryList, isNeeded: () => boolean): Promise<void> {
    const { memory, window } = this;
    const entries = list.unread(window);
    const { maxBytes, room } = sizeOfRead(entries, window.bytes);
    let waited = false;
    const reading = memory.node.withRoom(room, async () => {
      const short = waited || memory.nearlyExhausted;
      if (list.length === 0 || (short && !isNeeded())) return;
      const positions = entries.map((entry) => entry.position);
      const messages = await this.ledger.readUpTo(positions, maxBytes);
      // A storage may answer from memory, and a long backlog must not block the event loop. A turn
      // of its own also lets the caller use the messages before another read can displace them.
      await nextTurn();
      let bytes = 0;
      for (const message of messages) if (message) bytes += message.end - message.start;
      memory.makeRoom(list, bytes);
      for (let at = 0; at < messages.length; at++) list.fill(entries[at]!, messages[at]);
      this.widen(messages.length, bytes);
    });
    // If there was room, the work has begun already.
    waited = true;
    await reading;
  }

  /** An entry knows only its body size, so the last batch is used to estimate the headers. */
  private widen(count: number, bytes: number): void {
    if (bytes === 0) return;
    const fitting = Math.ceil((MAX_WINDOW.bytes / bytes) * count);
    this.grownWindow = {
      messages: Math.min(this.grownWindow.messages * GROWTH, fitting, MAX_WINDOW.messages),
      bytes: Math.min(this.grownWindow.bytes * GROWTH, MAX_WINDOW.bytes),
    };
  }
}
