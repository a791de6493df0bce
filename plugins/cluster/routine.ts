import { BrokerError, type Logger } from 'warrenmq';

/** Work that is done again and again, and never twice at once. */
export class Routine {
  private timer: NodeJS.Timeout | undefined;
  private running: Promise<void> | undefined;
  private again = false;
  private trouble: string | undefined;

  /** `purpose` completes "the node cannot ...". */
  constructor(
    private readonly purpose: string,
    private readonly log: Logger,
    private readonly work: () => unknown,
  ) {}

  start(interval: number): void {
    this.timer = setInterval(() => {
      if (!this.running) this.hurry();
    }, interval);
    this.hurry();
  }

  /** Runs it now, or as soon as the run under way is over. */
  hurry(): void {
    this.again = true;
    if (this.timer) this.running ??= this.run();
  }

  async stop(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    await this.running;
  }

  private async run(): Promise<void> {
    while (this.again && this.timer) {
      this.again = false;
      try {
        await Promise.resolve().then(this.work);
        if (this.trouble) this.log.info(`the node can ${this.purpose} again`);
        this.trouble = undefined;
      } catch (error) {
        const { message } = BrokerError.from(error);
        if (message !== this.trouble) this.log.warn(`the node cannot ${this.purpose}: ${message}`);
        this.trouble = message;
      }
    }
    this.running = undefined;
  }
}
