import type { State } from '../contracts/ledger.js';
import type { Logger } from '../contracts/services.js';
import type { CatalogChange, CatalogStore } from '../contracts/storage.js';
import { BrokerError } from '../model/errors.js';
import { inject, LOGGER, perBroker } from './injection.js';

const RETRY_AFTER = 1000;

/** A change to one row of a table; without a value, its deletion. */
export function change(table: string, key: string, value?: unknown): CatalogChange {
  return [JSON.stringify([table, key]), value === undefined ? null : JSON.stringify(value)];
}

/**
 * The storage's catalog as tables of JSON rows. Memory is changed first and stays the truth: a
 * commit that fails is reported to its callers, and tried again until it succeeds.
 */
@perBroker()
export class Catalog {
  private store: CatalogStore | undefined;
  private readonly tables = new Map<string, Map<string, unknown>>();
  private unsaved: CatalogChange[] = [];
  /** The commit under way, and the one that gathers the changes made meanwhile. */
  private saving: Promise<void> | undefined;
  private gathering: Promise<void> | undefined;
  private retry: NodeJS.Timeout | undefined;

  constructor(@inject(LOGGER) private readonly log: Logger) {}

  async open(store: CatalogStore): Promise<void> {
    for (const [path, value] of await store.load()) {
      const [table, key] = JSON.parse(path) as [string, string];
      this.table(table).set(key, JSON.parse(value));
    }
    this.store = store;
  }

  /** Hands over the stored rows of a table whose owner keeps them in a form of its own. */
  take<Row>(name: string): Map<string, Row> {
    const rows = this.table<Row>(name);
    this.tables.delete(name);
    return rows;
  }

  state<Value>(name: string): State<Value> {
    if (!this.store) throw new Error('there is no state until the storage has started');
    const rows = this.table<Value>(name);
    return {
      get: (key) => rows.get(key),
      entries: () => rows.entries(),
      set: (key, value) => {
        const saved = this.commit([change(name, key, value)]);
        rows.set(key, value);
        return saved;
      },
      delete: (key) => (rows.delete(key) ? this.commit([change(name, key)]) : this.flush()),
    };
  }

  /** Resolves once the changes, which are stored all or none, are durable. */
  commit(changes: readonly CatalogChange[]): Promise<void> {
    if (changes.length === 0) return Promise.resolve();
    for (const one of changes) this.unsaved.push(one);
    return this.flush();
  }

  /** Resolves once every change so far is durable. */
  flush(): Promise<void> {
    if (this.unsaved.length === 0) return this.saving ?? Promise.resolve();
    if (!this.gathering) {
      const save = (): Promise<void> => this.save();
      this.gathering = (this.saving ?? Promise.resolve()).then(save, save);
      // The failure is logged, so a caller may leave this promise alone.
      this.gathering.catch(() => {});
    }
    return this.gathering;
  }

  async close(): Promise<void> {
    try {
      await this.flush();
    } finally {
      clearTimeout(this.retry);
      this.store = undefined;
    }
  }

  private async save(): Promise<void> {
    const changes = this.unsaved;
    this.unsaved = [];
    this.saving = this.gathering;
    this.gathering = undefined;
    clearTimeout(this.retry);
    try {
      if (!this.store) throw new Error('the storage is closed');
      await this.store.commit(changes);
    } catch (cause) {
      this.unsaved = changes.concat(this.unsaved);
      if (this.store) this.retry = setTimeout(() => this.flush(), RETRY_AFTER).unref();
      const reason = `the change cannot be stored: ${BrokerError.from(cause).message}`;
      this.log.error(reason);
      throw new BrokerError('storage-failed', reason, { cause });
    } finally {
      this.saving = undefined;
    }
  }

  private table<Row>(name: string): Map<string, Row> {
    if (!this.tables.has(name)) this.tables.set(name, new Map());
    return this.tables.get(name) as Map<string, Row>;
  }
}
