import { Heap } from '../collections/heap.js';
import type { Clock, Logger, Timer } from '../contracts/services.js';
import { inject, LOGGER, perBroker } from './injection.js';

interface Deadline {
  readonly time: number;
  task: (() => void) | undefined;
}

// Far below the 2^31 ms at which setTimeout overflows, so a jump of the wall clock is noticed too.
const LONGEST_SLEEP = 10_000;
const LONGEST_RUN = 10;

/** Serves every deadline of a broker from one timer. */
@perBroker()
export class BrokerClock implements Clock {
  private readonly deadlines = new Heap<Deadline>((deadline) => deadline.time);
  private cancelled = 0;
  private offset = 0;
  private timeout: NodeJS.Timeout | undefined;
  private wakeAt = Infinity;

  constructor(@inject(LOGGER) private readonly log: Logger) {}

  /** The number of tasks that wait. */
  get pending(): number {
    return this.deadlines.length - this.cancelled;
  }

  now(): number {
    return Date.now() + this.offset;
  }

  at(time: number, task: () => void): Timer {
    if (Number.isNaN(time)) throw new TypeError('the time of a task must be a number');
    const deadline: Deadline = { time, task };
    this.deadlines.push(deadline);
    if (time < this.wakeAt) this.sleep();
    return { cancel: () => this.cancel(deadline) };
  }

  /** Moves time forward, stopping at each deadline on the way so that its effects can unfold. */
  async advance(milliseconds: number): Promise<void> {
    // A wait that must not end early is rounded up, as `now` is rounded down.
    for (let left = milliseconds + 1; ; ) {
      const next = (this.deadlines.peek()?.time ?? Infinity) - this.now();
      const step = Math.max(0, Math.min(left, next));
      const arrived = next > left;
      this.offset += step;
      left -= step;
      this.run();
      await new Promise(setImmediate);
      if (arrived) return;
    }
  }

  stop(): void {
    this.deadlines.retain(() => false);
    this.cancelled = 0;
    this.sleep();
  }

  private cancel(deadline: Deadline): void {
    if (!deadline.task) return;
    deadline.task = undefined;
    if (++this.cancelled * 2 <= this.deadlines.length) return;
    this.deadlines.retain(({ task }) => task !== undefined);
    this.cancelled = 0;
  }

  private sleep(): void {
    clearTimeout(this.timeout);
    this.wakeAt = this.deadlines.peek()?.time ?? Infinity;
    if (this.wakeAt === Infinity) return;
    const delay = Math.min(Math.max(0, this.wakeAt - this.now()), LONGEST_SLEEP);
    this.timeout = setTimeout(() => this.run(), delay).unref();
  }

  private run(): void {
    const now = this.now();
    while ((this.deadlines.peek()?.time ?? Infinity) <= now && this.now() < now + LONGEST_RUN) {
      const deadline = this.deadlines.pop()!;
      const { task } = deadline;
      deadline.task = undefined;
      if (!task) this.cancelled--;
      try {
        task?.();
      } catch (err) {
        this.log.error({ err }, 'a timed task failed');
      }
    }
    this.sleep();
  }
}
