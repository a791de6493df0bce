import { copyBytes, type Ledger, Message, Receipt } from 'warrenmq';
import type { Shared } from '../context.js';
import type { Entry } from './entry.js';
import type { Lane, Quota } from './lane.js';
import { ReadAhead } from './read-ahead.js';

const MIB = 1024 * 1024;
/** What a lane may keep in memory while it is being emptied and memory allows, and otherwise. */
const LONG: Quota = { messages: 16_384, bytes: 32 * MIB };
const SHORT: Quota = { messages: 2048, bytes: MIB };
const REMOVALS_PER_STEP = 1024;

/**
 * A copy in a buffer of its own. `retained` would share one with the messages of other queues, and
 * a queue that nobody reads would keep such a buffer alive for each message that trickles in.
 */
function apart(message: Message): Message {
  const { data, start, end } = message;
  if ((end - start) * 2 > data.buffer.byteLength) return message;
  const own = Buffer.allocUnsafeSlow(end - start);
  copyBytes(data, start, end, own, 0);
  return Message.decode(own);
}

/** Moves the messages of one queue between memory and its ledger. */
export class Store {
  /** Hears of each entry that leaves the queue for good, and may hear of one twice. */
  whenGone: ((entry: Entry) => void) | undefined;
  private lazyReadAhead: ReadAhead | undefined;

  constructor(
    readonly ledger: Ledger,
    private readonly shared: Shared,
  ) {}

  get readAhead(): ReadAhead {
    this.lazyReadAhead ??= new ReadAhead(this.ledger, this.shared.memory);
    return this.lazyReadAhead;
  }

  /** Stores a new entry so that it survives a restart. Returns false if it refuses the receipt. */
  persist(entry: Entry, receipt: Receipt | undefined): boolean {
    const { ledger } = this;
    if (receipt && ledger.failure) {
      receipt.refuse(ledger.failure);
      return false;
    }
    entry.position = ledger.append(entry.message!, true, entry.deadline);
    if (receipt) ledger.secure(receipt);
    return true;
  }

  /** Resolves once the changes so far are durable, or the storage has reported that it failed. */
  synced(): Promise<void> {
    return new Promise((resolve) => {
      const receipt = new Receipt(() => resolve());
      this.ledger.secure(receipt);
      receipt.release();
    });
  }

  /** Adds an entry to a lane: with its message if there is room, and else by its position. */
  push(lane: Lane, entry: Entry, busy: boolean): void {
    const { memory } = this.shared;
    const affordable = busy ? !memory.exhausted : memory.plentiful;
    const fits = affordable && lane.hasRoom(busy && !memory.tight ? LONG : SHORT);
    if (!fits) this.evict(entry);
    else if (!busy) entry.message &&= apart(entry.message);
    lane.push(entry);
  }

  putBack(lane: Lane, entry: Entry): void {
    if (this.shared.memory.exhausted) this.evict(entry);
    lane.putBack(entry);
  }

  remove(entry: Entry): void {
    if (entry.stored) this.ledger.remove(entry.position);
    this.whenGone?.(entry);
  }

  /** Removes all that the lanes hold, as a chore for each. */
  async discard(lanes: readonly Lane[]): Promise<void> {
    await Promise.all(lanes.map((lane) => this.discardLane(lane)));
  }

  /** Leaves the entry's message to the ledger. */
  evict(entry: Entry): void {
    if (!entry.stored) entry.position = this.ledger.append(entry.message!, false, entry.deadline);
    entry.message = undefined;
  }

  private discardLane(lane: Lane): Promise<void> {
    return new Promise((resolve) => {
      this.shared.chores.add(() => {
        for (let left = Math.min(lane.length, REMOVALS_PER_STEP); left > 0; left--) {
          this.remove(lane.shift());
        }
        if (lane.length === 0) resolve();
        return lane.length > 0;
      });
    });
  }
}
