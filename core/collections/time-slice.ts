import { giveWay } from './paced.js';
import { Ring } from './ring.js';

const SLICE_MS = 10;

/**
 * The time that one kind of work may take before other clients get a turn, however many callers ask
 * for it. Once it is spent, tasks wait for a later turn of the event loop, and run in order.
 */
export class TimeSlice {
  private readonly waiting = new Ring<() => void>();
  /** The next step of each job that was given to `runInSteps`. These come before other tasks. */
  private readonly jobs = new Ring<() => void>();
  private spentMs = 0;
  private renewing = false;

  /** A task that takes less than `freeMs` is not counted, so it causes no timer. */
  constructor(private readonly freeMs = 0) {}

  /**
   * Runs the task, and tells `took` its milliseconds. It returns a promise only if the task has to
   * wait; otherwise an error of the task is thrown at once.
   */
  run(task: () => void, took?: (milliseconds: number) => void): undefined | Promise<void> {
    if (this.spentMs < SLICE_MS && this.jobs.length === 0) {
      this.spend(task, took);
      return undefined;
    }
    return new Promise((resolve, reject) => {
      this.waiting.push(() => {
        try {
          this.spend(task, took);
          resolve();
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  /** Calls `step` until it returns false. No other task starts meanwhile, so few jobs are half done. */
  runInSteps(step: () => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      this.jobs.push(() => {
        try {
          if (step()) return;
          resolve();
        } catch (error) {
          reject(error);
        }
        this.jobs.shift();
      });
      if (!this.renewing) void this.renew();
    });
  }

  private spend(task: () => void, took?: (milliseconds: number) => void): void {
    const began = performance.now();
    try {
      task();
    } finally {
      const milliseconds = performance.now() - began;
      took?.(milliseconds);
      if (milliseconds >= this.freeMs || this.waiting.length > 0) {
        this.spentMs += milliseconds;
        if (!this.renewing) void this.renew();
      }
    }
  }

  private async renew(): Promise<void> {
    this.renewing = true;
    await giveWay();
    this.renewing = false;
    this.spentMs = 0;
    const { jobs, waiting } = this;
    while (this.spentMs < SLICE_MS && jobs.length + waiting.length > 0) {
      if (jobs.length > 0) this.spend(jobs.at(0)!);
      else waiting.shift()!();
    }
  }
}
