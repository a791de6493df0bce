import { randomBytes } from 'node:crypto';
import type { LogEvents, Storage } from 'warrenmq';
import { PostgresCatalog } from './catalog.js';
import { Database, type DatabaseSettings } from './database.js';
import { PostgresLog } from './log/log.js';
import type { Fence } from './log/write.js';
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

  constructor(settings: DatabaseSettings) {
    const session = `warrenmq ${randomBytes(9).toString('base64url')}`;
    this.messages = new Database(settings, session);
    this.control = new Database({ ...settings, connections: 4 }, session);
    this.catalog = new PostgresCatalog(this.control);
    this.roster = new Roster(this.control);
  }

  prepare(): Promise<void> {
    return prepareSchema(this.control);
  }

  async openLog(name: string, events: LogEvents): Promise<PostgresLog> {
    const log = await PostgresLog.open(this.messages, name, this.roster.self, events);
    this.fences.set(name, log.fence);
    return log;
  }

  async close(): Promise<void> {
    await Promise.all([this.messages.close(), this.control.close()]);
  }
}
