import { BrokerError, type Logger } from 'warrenmq';
import type { Database, PooledServer } from './database.js';
import { BACKENDS, type Backend, warningsAbout } from './server-state.js';

const MAX_INTERVAL_MS = 1000;
/** A slow statement must be seen at work before its timeout. */
const CHECKS_PER_TIMEOUT = 4;

/**
 * Checks the servers every second, since settings and roles change while the node runs. It also tells
 * a slow statement from a broken connection, and ends the statements that have timed out.
 */
export class ServerMonitor {
  /** Why the database cannot be used now. */
  failure: string | undefined;
  warnings: readonly string[] = [];
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;

  /** It asks through `own`, which nothing else uses, and passes the results to the `others`. */
  constructor(
    private readonly own: Database,
    private readonly others: readonly Database[],
    private readonly timeoutMs: number,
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
    this.timer = setTimeout(
      () => {
        void this.check()
          .catch((error) => this.fail(BrokerError.from(error)))
          .finally(() => this.schedule());
      },
      Math.min(MAX_INTERVAL_MS, this.timeoutMs / CHECKS_PER_TIMEOUT),
    ).unref();
  }

  private async check(): Promise<void> {
    const { primary, servers } = await this.own.probe();
    if (this.stopped) return;
    for (const database of [this.own, ...this.others]) database.follow(primary.state);
    if (this.failure) this.log.info('the database can be used again');
    this.failure = undefined;
    const warnings = warningsAbout(primary, servers);
    for (const warning of warnings) if (!this.warnings.includes(warning)) this.log.warn(warning);
    this.warnings = warnings;
    if (this.others.every(({ idle }) => idle)) return;
    // If this fails, the statements time out, and the next probe reports the cause.
    await Promise.allSettled(servers.map((server) => this.checkStatements(server)));
  }

  private async checkStatements({ pool, index }: PooledServer): Promise<void> {
    const values = [this.own.session, this.others.flatMap((one) => one.abandonedOn(index))];
    const rows = await pool.run<Backend>(() => ({ text: BACKENDS, values }));
    const backends = new Map(rows.map((backend) => [backend.pid, backend]));
    for (const database of this.others) database.observe(index, backends);
  }

  private fail(error: BrokerError): void {
    if (this.stopped) return;
    if (error.code === 'invalid-config') {
      for (const database of this.others) database.refuse(error);
    }
    const failure = `the database cannot be used: ${error.message}`;
    if (failure !== this.failure) this.log.error(failure);
    this.failure = failure;
  }
}
