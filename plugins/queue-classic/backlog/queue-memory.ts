import type { Memory, Message } from 'warrenmq';
import type { Entry } from './entry.js';
import type { EntryList } from './entry-list.js';

/** How the queues share the node's memory among the messages that they keep. */
export class QueueMemory {
  /** The lists that have read ahead, the longest ago first, with the bytes of their last read. */
  private readonly reads = new Map<EntryList, number>();
  private readBytes = 0;

  constructor(readonly node: Memory) {}

  get exhausted(): boolean {
    return this.node.exhausted;
  }

  /** The second half of the budget is kept for the queues that are being consumed. */
  get belowHalf(): boolean {
    return this.node.used * 2 < this.node.limit;
  }

  /** The last quarter is kept for short backlogs, so that a few stuck queues slow no other. */
  get nearlyExhausted(): boolean {
    return this.node.used * 4 >= this.node.limit * 3;
  }

  hold(entry: Entry, message: Message): void {
    entry.pin = this.node.pin(message);
  }

  release(entry: Entry): void {
    if (!entry.pin) return;
    this.node.unpin(entry.pin);
    entry.pin = undefined;
  }

  /**
   * A list is about to keep the messages of a read. If memory is short, the lists that read longest
   * ago drop theirs, as their consumers may have stopped. The latest reads are left to be used.
   */
  makeRoom(list: EntryList, bytes: number): void {
    this.forget(list);
    for (const oldest of this.reads.keys()) {
      if (!this.nearlyExhausted || this.readBytes * 4 <= this.node.limit) break;
      this.forget(oldest);
      oldest.unload();
    }
    if (list.length === 0) return;
    this.reads.set(list, bytes);
    this.readBytes += bytes;
    list.hasRead = true;
  }

  forget(list: EntryList): void {
    this.readBytes -= this.reads.get(list) ?? 0;
    this.reads.delete(list);
    list.hasRead = false;
  }
}
