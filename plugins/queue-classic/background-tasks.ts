import { type Clock, giveWay, type Logger, Ring } from 'warrenmq';

/** Does one step of a long job, and returns whether more steps remain. */
export type Task = () => boolean;

/** Within these bounds, a time slice is as long as clients took since the previous one. */
const MIN_SLICE_MS = 4;
const MAX_SLICE_MS = 16;
const RETRY_DELAY_MS = 1000;

/**
 * Runs the long jobs of all queues, such as purging and dead-lettering. They share one time
 * slice and then yield, so that clients are served however many jobs there are.
 */
export class BackgroundTasks {
  private readonly waiting = new Ring<Task>();
  private scheduled = false;
  private sliceMs = MIN_SLICE_MS;
  private renewing = false;

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** The task starts in a microtask, or in a later turn if the time slice is used up. */
  add(task: Task): void {
    this.waiting.push(task);
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => this.run());
  }

  private run(): void {
    const { waiting } = this;
    const until = performance.now() + this.sliceMs;
    while (waiting.length > 0 && this.sliceMs > 0) {
      const task = waiting.shift()!;
      try {
        if (task()) waiting.push(task);
      } catch (err) {
        this.log.error({ err }, 'a background task of a queue failed, and will be tried again');
        this.clock.at(this.clock.now() + RETRY_DELAY_MS, () => this.add(task));
      }
      this.sliceMs = until - performance.now();
    }
    this.scheduled = waiting.length > 0;
    if (!this.renewing) void this.renew();
  }

  private async renew(): Promise<void> {
    const since = performance.now();
    this.renewing = true;
    await giveWay();
    this.renewing = false;
    const taken = performance.now() - since;
    this.sliceMs = Math.min(Math.max(taken, MIN_SLICE_MS), MAX_SLICE_MS);
    if (this.scheduled) this.run();
  }
}
