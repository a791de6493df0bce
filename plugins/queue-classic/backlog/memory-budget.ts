import type { Memory, Message } from 'warrenmq';
import type { Entry } from './entry.js';

/** How the queues share the node's memory among the messages that they keep. */
export class MemoryBudget {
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
}
