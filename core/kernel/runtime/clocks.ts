import type { Clock, Logger, Timer } from '../../contracts/services.js';
import { inject, LOGGER, perBroker } from './injection.js';
import { TimerQueue } from './timer-queue.js';

/** The wall clock of a broker, and its monotonic clock. A test can move both forward. */
@perBroker()
export class BrokerClock implements Clock {
  /** For silences and intervals. Setting the machine's time does not move it. */
  readonly monotonic: TimerQueue;
  private readonly wall: TimerQueue;
  private offset = 0;

  constructor(@inject(LOGGER) log: Logger) {
    this.wall = new TimerQueue(() => Date.now() + this.offset, log);
    this.monotonic = new TimerQueue(() => Math.floor(performance.now()) + this.offset, log);
  }

  /** The number of tasks that wait, on both clocks. */
  get pending(): number {
    return this.wall.pending + this.monotonic.pending;
  }

  now(): number {
    return this.wall.now();
  }

  at(time: number, task: () => void): Timer {
    return this.wall.at(time, task);
  }

  /** Moves time forward, stopping at each deadline on the way so that its effects can unfold. */
  async advance(milliseconds: number): Promise<void> {
    const { wall, monotonic } = this;
    // A wait that must not end early is rounded up, as `now` is rounded down.
    for (let left = milliseconds + 1; ; ) {
      const first = wall.untilNext <= monotonic.untilNext ? wall : monotonic;
      const next = first.untilNext;
      const step = Math.max(0, Math.min(left, next));
      const arrived = next > left;
      this.offset += step;
      left -= step;
      first.run();
      await new Promise(setImmediate);
      if (arrived) return;
    }
  }

  stop(): void {
    this.wall.stop();
    this.monotonic.stop();
  }
}
