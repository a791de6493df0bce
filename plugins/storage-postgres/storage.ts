import { randomBytes } from 'node:crypto';
import { BrokerError, type LogEvents, type Logger, type Storage } from 'warrenmq';
import { PostgresCatalog } from './catalog.js';
import { Database, type DatabaseSettings } from './database.js';
import { PostgresLog } from './log/log.js';
import type { Fence } from './log/write.js';
import { ServerMonitor } from './monitor.js';
import { Ownership } from './ownership.js';
import { Roster } from './roster.js';
import { prepareSchema } from './schema.js';

/** A storage that several nodes can share. `Status` is what they tell each other of themselves. */
export class PostgresStorage<Status = unknown> implements Storage {
  readonly catalog: PostgresCatalog;
  readonly roster: Roster<Status>;
  /** The terms on which this node has last opened each log. */
  readonly fences = new Map<string, Readonly<Fence>>();
  private readonly messages: Database;
  /** It has connections of its own, so that a lease never waits behind messages. */
  private readonly control: Database;
  private readonly ownership: Ownership;
  private readonly monitor: ServerMonitor;
  private fenced: string | undefined;

  /** `onFenced` hears why a lone node must stop serving. */
  constructor(settings: DatabaseSettings, log: Logger, onFenced: (reason: string) => void) {
    const session = `warrenmq ${randomBytes(9).toString('base64url')}`;
    this.messages = new Database(settings, session);
    this.control = new Database({ ...settings, connections: 4 }, session);
    const lock = new Database({ ...settings, connections: 1 }, session);
    this.ownership = new Ownership(this.control, lock, (cause) => {
      this.fenced = `this node has stopped serving: ${cause}; stop or restart this node`;
      this.monitor.stop();
      const refusal = new BrokerError('storage-failed', this.fenced);
      for (const database of [this.control, this.messages]) database.refuse(refusal);
      onFenced(this.fenced);
    });
    this.monitor = new ServerMonitor([this.control, this.messages, lock], log);
    this.catalog = new PostgresCatalog(this.control, this.ownership);
    this.roster = new Roster(this.control, this.ownership);
  }

  get failure(): string | undefined {
    return this.fenced ?? this.monitor.failure;
  }

  get warnings(): readonly string[] {
    return this.monitor.warnings;
  }

  async prepare(): Promise<void> {
    await this.monitor.start();
    await prepareSchema(this.control);
  }

  async openLog(name: string, events: LogEvents): Promise<PostgresLog> {
    const log: PostgresLog = await PostgresLog.open(this.messages, name, this.roster.self, {
      congested: (congested) => events.congested(congested),
      failing: (error) => {
        events.failing(error);
        if (error && log.fence.lost) this.ownership.lose(error.message);
      },
    });
    this.fences.set(name, log.fence);
    return log;
  }

  async close(): Promise<void> {
    this.monitor.stop();
    await Promise.all([this.messages.close(), this.control.close(), this.ownership.close()]);
  }
}
