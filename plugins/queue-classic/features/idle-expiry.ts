import type { Timer } from 'warrenmq';
import type { QueueContext } from '../context.js';

/** `x-expires`: deletes a queue that has gone unused for that long. */
export class IdleExpiry {
  private lastUse = 0;
  private timer: Timer | undefined;

  constructor(private readonly context: QueueContext) {}

  /** Starts the wait afresh. A timer that is set already stays, and looks again when it fires. */
  renew(): void {
    this.lastUse = this.context.shared.clock.now();
    if (!this.timer) this.check();
  }

  stop(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }

  private check(): void {
    const { shared, settings, services } = this.context;
    const deadline = this.lastUse + settings.expires;
    this.timer = undefined;
    if (deadline <= shared.clock.now()) services.delete();
    else this.timer = shared.clock.at(deadline, () => this.check());
  }
}
