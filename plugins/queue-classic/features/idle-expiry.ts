import { type QueueServices, TimedJob } from 'warrenmq';
import type { FeatureHost, SharedServices } from './feature-host.js';

/** `x-expires`: deletes a queue that has gone unused for that long. */
export class IdleExpiry {
  private lastUse = 0;
  private readonly job: TimedJob;

  constructor(
    private readonly host: Pick<FeatureHost, 'settings'>,
    private readonly queue: Pick<QueueServices, 'delete'>,
    private readonly services: Pick<SharedServices, 'monotonicClock' | 'log'>,
  ) {
    const { monotonicClock, log } = services;
    this.job = new TimedJob('the expiry of a queue', monotonicClock, log, () => this.check());
  }

  /** Restarts the wait. A timer that is already set is kept, and checks again when it fires. */
  renew(): void {
    this.lastUse = this.services.monotonicClock.now();
    if (!this.job.scheduled) this.check();
  }

  stop(): void {
    this.job.cancel();
  }

  private check(): void {
    const deadline = this.lastUse + this.host.settings.expires;
    if (deadline <= this.services.monotonicClock.now()) this.queue.delete();
    else this.job.runAt(deadline);
  }
}
