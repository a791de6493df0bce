import type { Clock, Timer } from '../contracts/index.js';

/**
 * Calls back when nothing has happened for some time: to drop a silent client, or to send a
 * heartbeat. `reset` only notes the time, so it is cheap enough for every read or write.
 */
export class IdleTimer {
  private timeoutMs = Infinity;
  private resetAt = 0;
  private checkAt = Infinity;
  private timer: Timer | undefined;

  /** `clock` is normally `ctx.monotonicClock`. Nothing is timed until `reset` gives a time-out. */
  constructor(
    private readonly clock: Clock,
    private readonly onIdle: () => void,
  ) {}

  /**
   * Counts from now. `onIdle` is called once if `timeoutMs` pass without another reset. The default
   * is the time-out that was given last, and Infinity suspends the timer.
   */
  reset(timeoutMs = this.timeoutMs): void {
    this.timeoutMs = timeoutMs;
    this.resetAt = this.clock.now();
    if (this.resetAt + timeoutMs < this.checkAt) this.schedule();
  }

  /** Ends the timer for good. A later `reset` does nothing. */
  stop(): void {
    this.timer?.cancel();
    this.checkAt = -Infinity;
  }

  private schedule(): void {
    this.timer?.cancel();
    this.checkAt = this.resetAt + this.timeoutMs;
    if (this.checkAt === Infinity) return;
    // After a stall of the event loop, timers run before the sockets are read. Checking after the
    // reads keeps a client whose bytes were waiting.
    this.timer = this.clock.at(this.checkAt, () => setImmediate(() => this.check()));
  }

  private check(): void {
    // It has been stopped or scheduled anew since the timer ran.
    if (this.checkAt === -Infinity || this.checkAt > this.clock.now()) return;
    if (this.clock.now() < this.resetAt + this.timeoutMs) {
      this.schedule();
      return;
    }
    this.checkAt = Infinity;
    this.onIdle();
  }
}
