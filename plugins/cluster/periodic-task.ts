import { BrokerError, type Logger } from 'warrenmq';

/**
 * Work that runs at an interval, and never twice at once. Unlike a `TimedJob`, it does not use the
 * broker's clock, which stops before the node has left its cluster.
 */
export class PeriodicTask {
  private timer: NodeJS.Timeout | undefined;
  private running: Promise<void> | undefined;
  private requested = false;
  private lastError: string | undefined;

  /** `purpose` completes "the node cannot ...". */
  constructor(
    private readonly purpose: string,
    private readonly log: Logger,
    private readonly work: () => unknown,
  ) {}

  start(intervalMs: number): void {
    this.timer = setInterval(() => {
      if (!this.running) this.trigger();
    }, intervalMs);
    this.trigger();
  }

  /** Runs it now, or as soon as the current run is over. */
  trigger(): void {
    this.requested = true;
    if (this.timer) this.running ??= this.run();
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    await this.running;
  }

  private async run(): Promise<void> {
    while (this.requested && this.timer) {
      this.requested = false;
      try {
        await Promise.resolve().then(this.work);
        if (this.lastError) this.log.info(`the node can ${this.purpose} again`);
        this.lastError = undefined;
      } catch (error) {
        const { message } = BrokerError.from(error);
        if (message !== this.lastError)
          this.log.warn(`the node cannot ${this.purpose}: ${message}`);
        this.lastError = message;
      }
    }
    this.running = undefined;
  }
}
