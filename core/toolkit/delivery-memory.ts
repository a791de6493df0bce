import { Heap } from '../collections/heap.js';
import type { Memory, Pin } from '../contracts/index.js';
import type { Message } from '../message/message.js';

/** The part of the node's budget that deliveries may take. */
const SHARE = 1 / 3;
/** The same while that budget is exhausted. It is enough for the usual prefetch windows. */
const SHARE_WHEN_EXHAUSTED = 1 / 6;
/** What the records of a delivery add to the heap's size, beyond those that a pin counts. */
const DELIVERY_BYTES = 512;

/** Has unsettled deliveries whose messages are in memory. */
export interface DeliveryHolder {
  /** The `sequence` of the oldest of them, if it has any. */
  readonly oldestSequence: number | undefined;
  /** Lets go of the oldest, and unpins it. */
  evictOldest(): void;
}

interface Candidate {
  /** Absent once the holder has left. */
  holder: DeliveryHolder | undefined;
  /** The holder has no older delivery. This is brought up to date only when memory is short. */
  sequence: number;
}

/**
 * Counts the messages of unsettled deliveries against the node's budget. When they take more than
 * their share, the oldest are evicted, whoever holds them. So a client that never acks does not
 * slow one that does.
 */
export class DeliveryMemory {
  /** Numbers the deliveries of all holders. It is that of the one that was pinned last. */
  sequence = 0;
  private readonly candidates = new Map<DeliveryHolder, Candidate>();
  private readonly byAge = new Heap<Candidate>(({ sequence }) => sequence);
  private readonly minBytes: number;

  /** `own` must be a budget that nobody else uses. It tells how much of the node's is ours. */
  constructor(
    private readonly node: Memory,
    private readonly own: Memory,
  ) {
    this.minBytes = node.limit * SHARE_WHEN_EXHAUSTED;
  }

  /** Counts a new delivery. It first makes room, so the newest delivery always stays in memory. */
  pin(message: Message): Pin {
    const { own } = this;
    if (own.used > this.minBytes) this.makeRoom();
    const before = own.used;
    const pin = own.pin(message);
    own.charge(DELIVERY_BYTES);
    this.node.charge(own.used - before);
    this.sequence++;
    return pin;
  }

  unpin(pin: Pin): void {
    const { own } = this;
    const before = own.used;
    own.unpin(pin);
    own.release(DELIVERY_BYTES);
    this.node.release(before - own.used);
  }

  /** Call this before a holder's first `pin`. */
  join(holder: DeliveryHolder): void {
    const candidate = { holder, sequence: this.sequence };
    this.candidates.set(holder, candidate);
    this.byAge.push(candidate);
  }

  leave(holder: DeliveryHolder): void {
    const { candidates, byAge } = this;
    const candidate = candidates.get(holder);
    if (!candidate) return;
    candidate.holder = undefined;
    candidates.delete(holder);
    if (byAge.length > 2 * candidates.size) byAge.retain((one) => !!one.holder);
  }

  private makeRoom(): void {
    const { byAge, node, own } = this;
    while (own.used > (node.exhausted ? this.minBytes : node.limit * SHARE)) {
      const candidate = byAge.peek();
      if (!candidate || candidate.sequence > this.sequence) return;
      const { holder, sequence } = candidate;
      if (holder?.oldestSequence === sequence) holder.evictOldest();
      byAge.pop();
      if (!holder) continue;
      candidate.sequence = holder.oldestSequence ?? this.sequence + 1;
      byAge.push(candidate);
    }
  }
}
