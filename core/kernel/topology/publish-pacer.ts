import { TimeSlice } from '../../collections/time-slice.js';
import type { KernelExchange } from './exchange.js';

/** A message that takes this long is costly. Cheaper ones are paced by their protocol's `Inbox`. */
const COSTLY_MS = 0.05;
/** While an exchange's messages are cheap, this many go untimed after each one that is timed. */
const UNTIMED_MESSAGES = 31;
/** After a costly message, one more is timed for each microsecond that it took, up to a limit. */
const TIMED_PER_MS = 1000;
const MAX_TIMED_MESSAGES = 4096;
/** A message with more queues than this is taken to be costly, even if it was not timed. */
export const WIDE_FAN_OUT = 64;

export interface PacedPublisher {
  /** Whether its last timed message was costly. Absent before the first. */
  costly: boolean | undefined;
}

/**
 * Makes publishers yield by what their messages cost, be that for a wide fan-out, a slow router or a
 * hook. Reading the clock is too dear for every message, so `KernelExchange.untimed` picks some.
 */
export class PublishPacer {
  // Two slices, so that a publisher of cheap messages does not wait behind all the costly ones.
  private readonly forCostly = new TimeSlice(COSTLY_MS);
  private readonly forCheap = new TimeSlice(COSTLY_MS);

  /** Calls `step` until it returns false, before any other costly message is begun. */
  runInSteps(step: () => boolean): Promise<void> {
    return this.forCostly.runInSteps(step);
  }

  /** Runs `publish`, to one exchange or to several, and times it. Returns a promise if it waits. */
  run(
    publisher: PacedPublisher,
    exchange: KernelExchange | undefined,
    publish: () => void,
  ): undefined | Promise<void> {
    const costly = publisher.costly ?? (exchange?.untimed ?? 0) < -WIDE_FAN_OUT;
    return (costly ? this.forCostly : this.forCheap).run(publish, (milliseconds) => {
      publisher.costly = milliseconds >= COSTLY_MS;
      if (!exchange) return;
      if (publisher.costly) {
        exchange.untimed = -Math.min(Math.ceil(milliseconds * TIMED_PER_MS), MAX_TIMED_MESSAGES);
      } else if (++exchange.untimed > 0) exchange.untimed = UNTIMED_MESSAGES;
    });
  }
}
