import { type Clock, giveWay, type Logger, Ring } from 'warrenmq';

/** Does a little of a long job, and returns whether there is more. */
export type Chore = () => boolean;

/** In milliseconds. Between these, chores get as long as clients have taken meanwhile. */
const LEAST_ALLOWANCE = 4;
const MOST_ALLOWANCE = 16;
const RETRY_DELAY_MS = 1000;

/**
 * Runs the long jobs of all queues, such as purging and dead-lettering. They take turns within one
 * allowance, and then give way, so that clients are served however many there are.
 */
export class Chores {
  private readonly waiting = new Ring<Chore>();
  private scheduled = false;
  private allowance = LEAST_ALLOWANCE;
  private renewing = false;

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  /** The chore starts once the caller is done, and in this turn if the allowance lasts. */
  add(chore: Chore): void {
    this.waiting.push(chore);
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => this.run());
  }

  private run(): void {
    const { waiting } = this;
    const until = performance.now() + this.allowance;
    while (waiting.length > 0 && this.allowance > 0) {
      const chore = waiting.shift()!;
      try {
        if (chore()) waiting.push(chore);
      } catch (err) {
        this.log.error({ err }, 'a background task of a queue failed, and will be tried again');
        this.clock.at(this.clock.now() + RETRY_DELAY_MS, () => this.add(chore));
      }
      this.allowance = until - performance.now();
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
    this.allowance = Math.min(Math.max(taken, LEAST_ALLOWANCE), MOST_ALLOWANCE);
    if (this.scheduled) this.run();
  }
}
