import { TimedJob } from 'warrenmq';
import { Sweep } from '../backlog/sweep.js';
import type { QueueContext } from '../context.js';

const HEADS_PER_TURN = 2048;
/** A sweep earns a millisecond of rest for this much effort, which bounds its share of the CPU. */
const EFFORT_PER_REST = 4000;

/** Expires messages on time wherever they sit in the backlog, with one timer. */
export class Expiry {
  /** No ready message expires before this. */
  private earliest = Infinity;
  /** On the monotonic clock, or setting the time back would stretch the rest. */
  private restUntil = -Infinity;
  private readonly job: TimedJob;

  constructor(private readonly context: QueueContext) {
    const { clock, log } = context.shared;
    this.job = new TimedJob('the expiry of messages', clock, log, () => this.expire());
  }

  private get due(): number {
    const { clock, monotonicClock } = this.context.shared;
    const rest = this.restUntil - monotonicClock.now();
    return rest > 0 ? Math.max(this.earliest, clock.now() + rest) : this.earliest;
  }

  /** An entry with this deadline has joined the backlog. */
  watch(deadline: number): void {
    if (deadline >= this.earliest) return;
    this.earliest = deadline;
    this.arm();
  }

  /** Does now what the timer is about to, for a caller that needs a true count. */
  catchUp(): void {
    if (this.due <= this.context.shared.clock.now()) this.expire();
  }

  /** Returns false if there are too many for one turn. The timer then sees to the rest. */
  expireHeads(now: number): boolean {
    const { context } = this;
    for (let left = HEADS_PER_TURN; left > 0; left--) {
      if ((context.backlog.peek()?.deadline ?? Infinity) > now) return true;
      context.bury(context.backlog.shift(), 'expired');
    }
    return false;
  }

  stop(): void {
    this.job.cancel();
    this.earliest = Infinity;
  }

  private expire(): void {
    const { context } = this;
    const { clock, monotonicClock } = context.shared;
    const sweep = new Sweep(clock.now());
    let rest = 1;
    if (this.expireHeads(sweep.now)) {
      context.waiting.sweep(sweep);
      sweep.expired.sort((one, other) => one.deadline - other.deadline);
      for (const entry of sweep.expired) context.bury(entry, 'expired');
      this.earliest = sweep.earliest;
      if (!sweep.spent) rest = Math.floor(sweep.effort / EFFORT_PER_REST);
    }
    this.restUntil = monotonicClock.now() + rest;
    this.arm();
    context.wake();
  }

  private arm(): void {
    this.job.runAt(this.due);
  }
}
