import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Ledger, Memory } from 'warrenmq';
import type { Entry } from './entry.js';
import type { EntryList, Quota } from './entry-list.js';
import type { QueueMemory } from './queue-memory.js';

const MIN_WINDOW: Quota = { messages: 64, bytes: 32 * 1024 };
const MAX_WINDOW: Quota = { messages: 4096, bytes: 4 * 1024 * 1024 };
/**
 * The lists that read at once share this many messages. Short and equal reads keep the queues of a
 * wide fan-out abreast, so that they find what their neighbours have read.
 */
const ALL_WINDOWS = 32 * MAX_WINDOW.messages;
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
    const { memory, grownWindow } = this;
    if (memory.nearlyExhausted) return MIN_WINDOW;
    const share = Math.max(Math.floor(ALL_WINDOWS / memory.readers), MIN_WINDOW.messages);
    return { messages: Math.min(grownWindow.messages, share), bytes: grownWindow.bytes };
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
      this.memory.readers++;
      read = this.fill(list, isNeeded).finally(() => {
        this.reads.delete(list);
        list.endRead();
        this.memory.endRead();
      });
      this.reads.set(list, read);
    }
    return read;
  }

  /** Calls `start`, which is to call `read`, once the node has few enough reads under way. */
  inTurn(list: EntryList, start: () => void): void {
    if (!this.memory.isCrowded) start();
    else {
      list.unloadPages();
      this.memory.nextReads.push(start);
    }
  }

  private fill(list: EntryList, isNeeded: () => boolean): Promise<void> {
    const { memory, window } = this;
    const withRoom = (budget: Memory, room: number, work: () => Promise<void>): Promise<void> => {
      let waited = false;
      const done = budget.withRoom(room, async () => {
        const short = waited || memory.nearlyExhausted;
        if (list.length > 0 && (!short || isNeeded())) await work();
      });
      // If there was room, the work has begun already.
      waited = true;
      return done;
    };
    // The entries are unpacked before the wait for memory, so only so many lists may wait for it.
    const fitting = Math.ceil((window.bytes * list.length) / (list.bytes + 1));
    const expected = Math.min(list.length, window.messages, fitting);
    return withRoom(memory.entriesInReads, expected, async () => {
      const entries = await this.paced(() => list.unread(window));
      const { maxBytes, room } = sizeOfRead(entries, window.bytes);
      await withRoom(memory.node, room, () => this.readInto(list, entries, maxBytes));
    });
  }

  private async readInto(list: EntryList, entries: Entry[], maxBytes: number): Promise<void> {
    const { memory } = this;
    const positions = entries.map((entry) => entry.position);
    const messages = await this.paced(() => this.ledger.readUpTo(positions, maxBytes));
    // A storage may answer from memory, and a long backlog must not block the event loop. A turn
    // of its own also lets the caller use the messages before another read can displace them.
    await nextTurn();
    let bytes = 0;
    for (const message of messages) if (message) bytes += message.end - message.start;
    const usedBefore = memory.node.used;
    for (let at = 0; at < messages.length; at++) list.fill(entries[at]!, messages[at]);
    // Small messages take much more than their bytes, and shared ones add less.
    memory.makeRoom(list, Math.max(bytes, memory.node.used - usedBefore));
    this.widen(messages.length, bytes);
  }

  private async paced<Result>(start: () => Result): Promise<Result> {
    let result!: Result;
    const waiting = this.memory.readStarts.run(() => {
      result = start();
    });
    if (waiting) await waiting;
    return result;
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
