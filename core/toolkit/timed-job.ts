import type { Clock, Logger, Timer } from '../contracts/index.js';

const RETRY_DELAY_MS = 1000;

/**
 * Work that sets the time of its own next run, such as a periodic check. An error does not end it:
 * the error is logged, and the work runs again a second later unless it has set another time.
 */
export class TimedJob implements Timer {
  private timer: Timer | undefined;
  private cancelled = false;
  private failing = false;

  /** `name` is for the log, as in "the disk check". */
  constructor(
    private readonly name: string,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly work: () => void | Promise<void>,
  ) {}

  get scheduled(): boolean {
    return this.timer !== undefined;
  }

  /** Sets the time of the next run, in place of any that was set. Infinity means no run. */
  runAt(time: number): void {
    this.cancel();
    this.cancelled = false;
    if (time !== Infinity) this.timer = this.clock.at(time, () => void this.run());
  }

  /** Runs the work now, in place of the run that was set. It never rejects. */
  async run(): Promise<void> {
    this.runAt(Infinity);
    try {
      const pending = this.work();
      if (pending) await pending;
      this.failing = false;
    } catch (err) {
      // A failure that lasts is logged once, not every second.
      if (!this.failing) this.log.error({ err }, `${this.name} failed, and will be tried again`);
      this.failing = true;
      if (!this.cancelled && !this.timer) this.runAt(this.clock.now() + RETRY_DELAY_MS);
    }
  }

  cancel(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.cancelled = true;
  }
}
