import type { Clock, Timer } from 'warrenmq';

/** Notices silence. Its timer runs once a period, however much traffic there is. */
export class Watchdog {
  private timer: Timer | undefined;
  private silentPeriods = 0;

  constructor(
    private readonly clock: Clock,
    private readonly period: number,
    private readonly onSilence: () => void,
    /** How many periods in a row must end without a sign of life. */
    private readonly patience = 1,
  ) {}

  start(): this {
    this.timer ??= this.clock.at(this.clock.now() + this.period, () => this.check());
    return this;
  }

  /** A sign of life, which excuses the period that it falls in. */
  feed(): void {
    this.silentPeriods = -1;
  }

  stop(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }

  private check(): void {
    this.timer = undefined;
    this.start();
    if (++this.silentPeriods >= this.patience) this.onSilence();
  }
}
