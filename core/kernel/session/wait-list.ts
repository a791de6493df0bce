import { Ring } from '../../collections/ring.js';

/** How many are woken when the room cannot be counted in messages. */
const FIRST_BATCH = 32;
const MAX_BATCH = 1024;
const MIN_LENGTH_TO_PRUNE = 64;

interface Waiter {
  waiting: boolean;
  /** It has been woken, and has had no delivery since. */
  passedOver: boolean;
  readonly ended: boolean;
  readonly priority: number;
  wake(): void;
}

/**
 * Subscriptions that wait for something which they share: a socket, or a prefetch window. They are
 * woken in turn and a few at a time, so that the cost of a message does not grow with their number.
 */
export class WaitList {
  /** Those that another has beaten to the room. They go first. */
  private readonly passedOver = new Ring<Waiter>();
  private readonly others = new Ring<Waiter>();
  /** The priority of the first that has waited since the list was empty. */
  private priority = 0;
  private mixedPriorities = false;
  private pruneAt = MIN_LENGTH_TO_PRUNE;
  private followingUp = false;

  constructor(private readonly hasRoom: () => boolean) {}

  get length(): number {
    return this.passedOver.length + this.others.length;
  }

  add(waiter: Waiter): void {
    if (waiter.waiting) return;
    if (this.length >= this.pruneAt) this.prune();
    if (this.length === 0) {
      this.priority = waiter.priority;
      this.mixedPriorities = false;
    } else if (waiter.priority !== this.priority) this.mixedPriorities = true;
    waiter.waiting = true;
    (waiter.passedOver ? this.passedOver : this.others).push(waiter);
  }

  /** Wakes the next `count`. If they leave room unused, more are woken in the next turns. */
  wake(count = FIRST_BATCH): void {
    if (this.length === 0) return;
    // Only a queue can choose between priorities, so then it must have all its consumers back.
    const due = this.mixedPriorities ? this.length : Math.min(count, this.length);
    for (let left = due; left > 0; left--) {
      const waiter = this.passedOver.shift() ?? this.others.shift();
      if (!waiter) break;
      waiter.waiting = false;
      waiter.passedOver = true;
      waiter.wake();
    }
    if (this.length === 0 || this.followingUp) return;
    this.followingUp = true;
    setImmediate(() => {
      this.followingUp = false;
      if (this.hasRoom()) this.wake(Math.min(4 * count, MAX_BATCH));
    });
  }

  /** A client that never makes room could otherwise fill the list with cancelled subscriptions. */
  private prune(): void {
    for (const ring of [this.passedOver, this.others]) ring.retain(({ ended }) => !ended);
    this.pruneAt = 2 * this.length + MIN_LENGTH_TO_PRUNE;
  }
}
