import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Ledger, Receipt } from 'warrenmq';
import type { Entry } from './entry.js';
import type { Lane, Quota } from './lane.js';
import type { Memory } from './memory.js';

const MIB = 1024 * 1024;
/** What a lane may keep in memory while it is being emptied, and while it is not. */
const BUSY: Quota = { messages: 16_384, bytes: 32 * MIB };
const IDLE: Quota = { messages: 2048, bytes: MIB };
/** How far to read ahead, and how far once the memory budget is spent. */
const FAR: Quota = { messages: 4096, bytes: 4 * MIB };
const NEAR: Quota = { messages: 64, bytes: MIB / 16 };
const REMOVALS_PER_TURN = 8192;

/** Moves the messages of one queue between memory and its ledger. */
export class Store {
  private reads: Map<Lane, Promise<void>> | undefined;

  constructor(
    readonly ledger: Ledger,
    readonly memory: Memory,
  ) {}

  private get window(): Quota {
    return this.memory.exhausted ? NEAR : FAR;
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
    const { memory } = this;
    const fits = busy
      ? lane.hasRoom(BUSY) && !memory.exhausted
      : lane.hasRoom(IDLE) && memory.plentiful;
    if (!fits) this.evict(entry);
    else if (!busy) entry.message = entry.message?.retained();
    lane.push(entry);
  }

  putBack(lane: Lane, entry: Entry): void {
    if (this.memory.exhausted) this.evict(entry);
    lane.putBack(entry);
  }

  /** Whether it is time to read on, so that whoever empties the lane never has to wait. */
  runsLow(lane: Lane): boolean {
    return lane.runsLow(this.window);
  }

  /** Reads the messages at the head of a lane, or joins the read that is under way. */
  read(lane: Lane): Promise<void> {
    this.reads ??= new Map();
    let read = this.reads.get(lane);
    if (!read) {
      read = this.fill(lane).finally(() => this.reads!.delete(lane));
      this.reads.set(lane, read);
    }
    return read;
  }

  remove(entry: Entry): void {
    if (entry.stored) this.ledger.remove(entry.position);
  }

  /** Removes all that these lanes hold, in slices so that other clients are served meanwhile. */
  async discard(lanes: readonly Lane[]): Promise<void> {
    let removed = 0;
    for (const lane of lanes) {
      while (lane.length > 0) {
        this.remove(lane.shift());
        if (++removed % REMOVALS_PER_TURN === 0) await nextTurn();
      }
    }
  }

  private evict(entry: Entry): void {
    if (!entry.stored) entry.position = this.ledger.append(entry.message!, false, entry.deadline);
    entry.message = undefined;
  }

  private async fill(lane: Lane): Promise<void> {
    const entries = lane.unread(this.window);
    const reading = this.ledger.read(entries.map((entry) => entry.position));
    // A storage may answer from memory, and a long backlog must not keep the event loop to itself.
    const [messages] = await Promise.all([reading, nextTurn()]);
    for (let at = 0; at < entries.length; at++) lane.fill(entries[at]!, messages[at]);
  }
}
