import { invalid } from './errors.js';
import type { Message } from './message.js';

/** A binding that a key matches is one step. These take about a tenth of a second. */
const MOST_STEPS = 10_000_000;
const STEPS_PER_TRY = 10;

/**
 * The keys of one message's `CC` and `BCC`. Each is tried at every exchange on the way, and may
 * match all of its bindings, so the work is a product, and has a limit.
 */
export class Copies {
  /** The message under each key, as routers are shown it. */
  readonly views: readonly Message[];
  private steps = 0;

  constructor(message: Message, keys: readonly string[]) {
    this.views = keys.map((key) => message.underKey(key));
  }

  tried(matches: number): void {
    this.steps += STEPS_PER_TRY + matches;
    if (this.steps <= MOST_STEPS) return;
    throw invalid(
      `${this.views.length} keys in CC and BCC take more than the limit of ${MOST_STEPS} ` +
        'steps to route; spread them over several messages',
    );
  }
}
