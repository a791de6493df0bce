import { randomBytes } from 'node:crypto';
import { BrokerError, type LogEvents, type Logger } from 'warrenmq';
import { PostgresCatalog } from './catalog.js';
import { PostgresClusterStore } from './cluster-store.js';
import { Database, type DatabaseSettings } from './database.js';
import { PostgresLog } from './log/log.js';
import { ServerMonitor } from './monitor.js';
import { Ownership } from './ownership.js';
import { prepareSchema } from './schema.js';
import type { Fence, SharedStorage } from './shared-storage.js';

/** Keeps the catalog and the logs in PostgreSQL, for a lone node or for a cluster. */
export class PostgresStorage<Status = unknown> implements SharedStorage<Status> {
  readonly catalog: PostgresCatalog;
  readonly clusterStore: PostgresClusterStore<Status>;
  private readonly fences = new Map<string, Fence>();
  private readonly messages: Database;
  /** It has connections of its own, so that a lease never waits behind messages. */
  private readonly control: Database;
  private readonly ownership: Ownership;
  private readonly monitor: ServerMonitor;
  private fenced: string | undefined;

  /** `onFenced` is called with the reason why a lone node must stop serving. */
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
    const { control, ownership, catalog, fences } = this;
    this.clusterStore = new PostgresClusterStore(control, ownership, catalog, fences);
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
    const { memberId } = this.clusterStore;
    const log: PostgresLog = await PostgresLog.open(this.messages, name, memberId, {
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
