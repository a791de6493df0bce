import type { Clock, Timer } from 'warrenmq';

/** Notices that a client has been silent for too long, without a timer for each packet. */
export class Watchdog {
  private heardAt = 0;
  private patience = Infinity;
  private checkAt = Infinity;
  private timer: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly owner: { timedOut(): void },
  ) {}

  /** The client has this many milliseconds from now to be heard from again. */
  allow(patience: number): void {
    this.heardAt = this.clock.now();
    this.patience = patience;
    if (this.heardAt + patience < this.checkAt) this.arm();
  }

  stop(): void {
    this.timer?.cancel();
  }

  private arm(): void {
    this.timer?.cancel();
    this.checkAt = this.heardAt + this.patience;
    if (this.checkAt !== Infinity) this.timer = this.clock.at(this.checkAt, () => this.check());
  }

  private check(): void {
    if (this.clock.now() >= this.heardAt + this.patience) this.owner.timedOut();
    else this.arm();
  }
}
