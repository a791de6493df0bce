import { TimedJob } from 'warrenmq';
import type { QueueContext } from '../context.js';

/** `x-expires`: deletes a queue that has gone unused for that long. */
export class IdleExpiry {
  private lastUse = 0;
  private readonly job: TimedJob;

  constructor(private readonly context: QueueContext) {
    const { monotonicClock, log } = context.shared;
    this.job = new TimedJob('the expiry of a queue', monotonicClock, log, () => this.check());
  }

  /** Starts the wait afresh. A timer that is set already stays, and looks again when it fires. */
  renew(): void {
    this.lastUse = this.context.shared.monotonicClock.now();
    if (!this.job.scheduled) this.check();
  }

  stop(): void {
    this.job.cancel();
  }

  private check(): void {
    const { shared, settings, services } = this.context;
    const deadline = this.lastUse + settings.expires;
    if (deadline <= shared.monotonicClock.now()) services.delete();
    else this.job.runAt(deadline);
  }
}
