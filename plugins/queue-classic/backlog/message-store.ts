import { setImmediate as nextTurn } from 'node:timers/promises';
import { copyBytes, type Ledger, Message, type Receipt } from 'warrenmq';
import type { BackgroundTasks } from '../background-tasks.js';
import type { Entry } from './entry.js';
import { EntryList, type Quota } from './entry-list.js';
import type { PageSource } from './page-source.js';
import type { QueueMemory } from './queue-memory.js';
import { ReadAhead, sizeOfRead } from './read-ahead.js';

const MIB = 1024 * 1024;
/** What a list may keep in memory: the large quota if it is being consumed and memory allows. */
const LARGE_QUOTA: Quota = { messages: 16_384, bytes: 32 * MIB };
const SMALL_QUOTA: Quota = { messages: 2048, bytes: MIB };
const REMOVALS_PER_STEP = 1024;
const MAX_READ_BYTES = 4 * MIB;

/** As many of the entries as may be read at once, and at least one. */
export function firstBatch(entries: readonly Entry[]): Entry[] {
  let bytes = 0;
  return entries.filter(({ size }) => {
    bytes += size;
    return bytes - size < MAX_READ_BYTES;
  });
}

/** The queues of a fan-out get one message in a row, and so can share its copy. */
const lastCopy: { of?: Message; copy?: Message } = {};

/**
 * A copy in a buffer of its own. `retained` would share one with the messages of other queues, and
 * a queue that nobody reads would keep such a buffer alive for each message that trickles in.
 */
function isolatedCopy(message: Message): Message {
  const { data, start, end } = message;
  if ((end - start) * 2 > data.buffer.byteLength) return message;
  if (message === lastCopy.of) return lastCopy.copy!;
  const own = Buffer.allocUnsafeSlow(end - start);
  copyBytes(data, start, end, own, 0);
  lastCopy.of = message;
  lastCopy.copy = Message.decode(own);
  return lastCopy.copy;
}

/** Moves the messages of one queue between memory and its ledger. */
export class MessageStore {
  /** Called for each entry that leaves the queue. It may be called twice for the same one. */
  onDeparture: ((entry: Entry) => void) | undefined;
  private lazyReadAhead: ReadAhead | undefined;

  constructor(
    readonly ledger: Ledger,
    readonly pages: PageSource,
    private readonly memory: QueueMemory,
    private readonly tasks: BackgroundTasks,
  ) {}

  get readAhead(): ReadAhead {
    this.lazyReadAhead ??= new ReadAhead(this.ledger, this.memory);
    return this.lazyReadAhead;
  }

  newList(): EntryList {
    return new EntryList(this.memory, 0);
  }

  /** A list to which only new and restored entries are pushed. Its middle takes no memory. */
  newListOfArrivals(level = 0): EntryList {
    return new EntryList(this.memory, level, this.pages);
  }

  /**
   * Reads messages without keeping them: as many of the first as fit in one read, and at least one.
   * One that has gone, or is damaged, is `undefined`.
   */
  async read(entries: readonly Entry[]): Promise<(Message | undefined)[]> {
    const inMemory = entries.map(({ message }) => message);
    const unread = entries.filter(({ message }) => !message);
    const positions = unread.map(({ position }) => position);
    const { maxBytes, room } = sizeOfRead(unread, MAX_READ_BYTES);
    // A long scan must not block the event loop, even if every message is in memory.
    const [stored] = await this.memory.node.withRoom(room, () =>
      Promise.all([this.ledger.readUpTo(positions, maxBytes), nextTurn()]),
    );
    const firstLeft = unread[stored.length];
    if (firstLeft) inMemory.length = entries.indexOf(firstLeft);
    let at = 0;
    return inMemory.map((message) => message ?? stored[at++]);
  }

  /** Stores a new entry so that it survives a restart. Returns false if it refuses the receipt. */
  persist(entry: Entry, receipt: Receipt | undefined): boolean {
    const { ledger } = this;
    if (receipt && ledger.failure) {
      receipt.refuse(ledger.failure);
      return false;
    }
    this.append(entry, true);
    if (receipt) ledger.secure(receipt, entry.position);
    return true;
  }

  /** Gives an entry that is in no list another message. After a restart it is last in the queue. */
  replace(entry: Entry, message: Message, durable: boolean): void {
    const { ledger } = this;
    entry.message = message;
    if (!entry.stored) return;
    ledger.atomically(() => {
      const replaced = entry.position;
      this.append(entry, durable);
      if (entry.deliveries > 0) ledger.annotate(entry.position, entry.deliveries);
      ledger.remove(replaced);
    });
  }

  /** Adds an entry to a list: with its message if there is room, and else by its position. */
  push(list: EntryList, entry: Entry, consumed: boolean): void {
    const { memory } = this;
    const affordable = consumed ? !memory.exhausted : memory.belowHalf;
    const fits =
      affordable && list.hasRoom(consumed && !memory.nearlyExhausted ? LARGE_QUOTA : SMALL_QUOTA);
    if (!fits) this.evict(entry);
    else if (!consumed) entry.message &&= isolatedCopy(entry.message);
    list.push(entry);
  }

  putBack(list: EntryList, entry: Entry): void {
    if (this.memory.exhausted) this.evict(entry);
    list.putBack(entry);
  }

  remove(entry: Entry, acked = false): void {
    if (entry.stored) this.ledger.remove(entry.position, acked);
    this.onDeparture?.(entry);
  }

  /** Removes all that the lists hold, in the background. */
  async discard(lists: readonly EntryList[]): Promise<void> {
    await Promise.all(lists.map((list) => this.discardList(list)));
  }

  /** Drops the message from memory. A transient one is written to the ledger first. */
  evict(entry: Entry): void {
    if (!entry.stored) this.append(entry, false);
    entry.message = undefined;
  }

  private append(entry: Entry, durable: boolean): void {
    entry.position = this.ledger.append(entry.message!, durable, entry.deadline);
    this.pages.stored(entry.serial, entry.position);
  }

  private discardList(list: EntryList): Promise<void> {
    return new Promise((resolve) => {
      this.tasks.add(() => {
        for (let left = Math.min(list.length, REMOVALS_PER_STEP); left > 0; left--) {
          // Unless someone must be told of each entry, a page that is on disk goes as a whole.
          if (!this.onDeparture && list.discardUnloaded()) break;
          this.remove(list.shift());
        }
        if (list.length === 0) resolve();
        return list.length > 0;
      });
    });
  }
}
