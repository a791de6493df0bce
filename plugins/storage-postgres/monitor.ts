import { BrokerError, type Logger } from 'warrenmq';
import type { Database } from './database.js';
import { warningsAbout } from './server-state.js';

const INTERVAL_MS = 1000;

/** Checks the servers every second, since settings and roles change while the node runs. */
export class ServerMonitor {
  /** Why the database cannot be used now. */
  failure: string | undefined;
  warnings: readonly string[] = [];
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;

  /** It probes through the first of the databases, and passes the result to all of them. */
  constructor(
    private readonly databases: readonly Database[],
    private readonly log: Logger,
  ) {}

  /** Rejects if the database cannot be used. */
  async start(): Promise<void> {
    await this.check();
    this.schedule();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private schedule(): void {
    if (this.stopped) return;
    this.timer = setTimeout(() => {
      void this.check()
        .catch((error) => this.fail(BrokerError.from(error)))
        .finally(() => this.schedule());
    }, INTERVAL_MS).unref();
  }

  private async check(): Promise<void> {
    const { primary, servers } = await this.databases[0]!.probe();
    if (this.stopped) return;
    for (const database of this.databases) database.follow(primary.state);
    if (this.failure) this.log.info('the database can be used again');
    this.failure = undefined;
    const warnings = warningsAbout(primary, servers);
    for (const warning of warnings) if (!this.warnings.includes(warning)) this.log.warn(warning);
    this.warnings = warnings;
  }

  private fail(error: BrokerError): void {
    if (this.stopped) return;
    if (error.code === 'invalid-config') {
      for (const database of this.databases) database.refuse(error);
    }
    const failure = `the database cannot be used: ${error.message}`;
    if (failure !== this.failure) this.log.error(failure);
    this.failure = failure;
  }
}
