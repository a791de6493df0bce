import { type Memory, MemoryBudget, type Message, type Pin } from 'warrenmq';

/** What a message takes in each backlog that it is in. */
const SLOT_BYTES = 16;
/** A message and its buffer can take this many times what `qos0Backlog` counts for it. */
const MAX_OVERHEAD_FACTOR = 3;
/** The backlogs give way before the node's budget is exhausted, which would slow other queues. */
const SHARE_OF_BUDGET = 3 / 4;
/** Messages are dropped until this much is free, so that it is not done for each new one. */
const TRIM_BYTES = 256 * 1024;

/** A message that waits for one or more subscribers. */
export interface SharedMessage {
  readonly message: Message;
  readonly ownPin: Pin;
  readonly nodePin: Pin;
  holders: number;
}

export interface Backlog {
  /** Returns false if there was no message. */
  dropOldest(): boolean;
}

/**
 * The memory of all QoS 0 backlogs, which share one copy of each message. When the node is short,
 * the subscribers that have gone longest without reading lose their messages first.
 */
export class Qos0Backlogs {
  /** Counts the backlogs alone. Its limit is theirs whatever else the node holds. */
  private readonly own: MemoryBudget;
  /** The one whose subscriber has read least recently is first. */
  private readonly behind = new Set<Backlog>();
  // A message is routed to all of its queues in a row, so remembering one is enough.
  private lastRouted: Message | undefined;
  private lastShared: SharedMessage | undefined;

  constructor(
    private readonly node: Memory,
    backlogLimit: number,
  ) {
    this.own = new MemoryBudget(Math.max(node.limit / 2, MAX_OVERHEAD_FACTOR * backlogLimit));
  }

  hold(message: Message): SharedMessage {
    const { own, node } = this;
    if (message !== this.lastRouted) {
      const kept = message.retained();
      this.lastRouted = message;
      this.lastShared = {
        message: kept,
        ownPin: own.pin(kept),
        nodePin: node.pin(kept),
        holders: 0,
      };
    }
    own.charge(SLOT_BYTES);
    node.charge(SLOT_BYTES);
    this.lastShared!.holders++;
    return this.lastShared!;
  }

  release(shared: SharedMessage): void {
    const { own, node } = this;
    own.release(SLOT_BYTES);
    node.release(SLOT_BYTES);
    if (--shared.holders > 0) return;
    own.unpin(shared.ownPin);
    node.unpin(shared.nodePin);
    if (shared === this.lastShared) this.lastRouted = this.lastShared = undefined;
  }

  /** A backlog that is there already keeps its place. */
  add(backlog: Backlog): void {
    this.behind.add(backlog);
  }

  delete(backlog: Backlog): void {
    this.behind.delete(backlog);
  }

  /** Drops messages if the backlogs take too much. */
  trim(): void {
    if (this.excess <= 0) return;
    const { own } = this;
    const target = own.used - this.excess - TRIM_BYTES;
    for (const backlog of this.behind) {
      while (backlog.dropOldest()) if (own.used <= target) return;
    }
  }

  private get excess(): number {
    const { own, node } = this;
    return Math.min(own.used - own.limit, node.used - node.limit * SHARE_OF_BUDGET);
  }
}
