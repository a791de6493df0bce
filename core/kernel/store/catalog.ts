import type { CatalogChange, Logger, PinnedCatalog, SharedCatalog } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import { CLUSTER, inject, LOGGER, perBroker } from '../runtime/injection.js';
import { type BindingRecord, BindingRows } from './binding-rows.js';
import { decodeRow, encodeRow } from './catalog-row.js';
import { StateTable } from './state-table.js';

const RETRY_DELAY_MS = 1000;

/** The table that has a row for as long as a backup is being restored. */
export const UNFINISHED_RESTORE = 'unfinished-restore';

/** How the path of a binding's row begins. */
const BINDING_PATH = '["binding",';

/** A change to one row of a table; without a value, its deletion. */
export function change(table: string, key: string, value?: unknown): CatalogChange {
  return [JSON.stringify([table, key]), value === undefined ? null : encodeRow(value)];
}

/** What another node has changed in a table, by key. A deleted row is `undefined`. */
export type ChangedRows = <Row>(table: string) => ReadonlyMap<string, Row | undefined>;

/**
 * The storage's catalog, as tables of JSON rows. Memory is changed first, and is not rolled back: a
 * commit that fails is reported to its callers, and retried until it succeeds. Only a commit of
 * another node can replace a change that is not stored yet.
 */
@perBroker()
export class Catalog {
  private store: SharedCatalog | undefined;
  private readonly tables = new Map<string, StateTable<unknown>>();
  private readonly taken = new Set<string>();
  private readonly bindingRows = new BindingRows();
  private readonly followers: ((rows: ChangedRows) => unknown)[] = [];
  private readonly watchers = new Set<(change: CatalogChange) => void>();
  /** The changes of the commit under way, and those made since. */
  private sending: CatalogChange[] = [];
  private unsaved: CatalogChange[] = [];
  /** The changes of another node that are being applied. They must not be committed again. */
  private applying: ReadonlyMap<string, string | null> | undefined;
  /** The commit under way, and the next one, which will take the changes made meanwhile. */
  private saving: Promise<void> | undefined;
  private nextSave: Promise<void> | undefined;
  /** The rows that `whenStored` watches. */
  private readonly watched = new Set<{ readonly key: string; overtaken: boolean }>();
  private retry: NodeJS.Timeout | undefined;

  constructor(
    @inject(CLUSTER) private readonly cluster: ClusterView,
    @inject(LOGGER) private readonly log: Logger,
  ) {}

  /** In a cluster, the rows that nodes tell one another of, and do not store. */
  get pinned(): PinnedCatalog | undefined {
    return this.store?.pinned;
  }

  async open(store: SharedCatalog): Promise<void> {
    for (const [path, value] of await store.load()) {
      if (path.startsWith(BINDING_PATH)) {
        this.bindingRows.add(decodeRow(value) as BindingRecord);
        continue;
      }
      const [table, key] = JSON.parse(path) as [string, string];
      this.table(table).rows.set(key, decodeRow(value));
    }
    if (this.tables.has(UNFINISHED_RESTORE)) {
      const reason = "the storage has only a part of a backup; run 'warren restore' again";
      throw new BrokerError('storage-failed', reason);
    }
    this.store = store;
  }

  /** Returns the stored rows of a table and forgets them, for an owner that has its own copy. */
  take<Row>(name: string): Map<string, Row> {
    const { rows } = this.table<Row>(name);
    this.tables.delete(name);
    this.taken.add(name);
    return rows;
  }

  /** As `take`, for the table `binding`, which can be very large. A row's key follows from its value. */
  takeBindings(): Iterable<BindingRecord> {
    this.taken.add('binding');
    return this.bindingRows.take();
  }

  /** Tells the owner of taken tables what other nodes change. */
  follow(follower: (rows: ChangedRows) => unknown): void {
    this.followers.push(follower);
  }

  /** Reports each change, of this node or another, as it is made. Returns what ends that. */
  watch(watcher: (change: CatalogChange) => void): () => void {
    this.watchers.add(watcher);
    return () => void this.watchers.delete(watcher);
  }

  /** The rows of the tables that nobody has taken, whether or not their plugins run. */
  *stateRows(): Generator<CatalogChange> {
    for (const [name, { rows }] of this.tables) {
      for (const [key, value] of rows) yield change(name, key, value);
    }
  }

  state<Value>(name: string): StateTable<Value> {
    if (!this.store)
      throw new BrokerError('unavailable', 'there is no state until the storage has started');
    return this.table<Value>(name);
  }

  /** Resolves once the changes, which are stored all or none, are durable. */
  commit(changes: readonly CatalogChange[]): Promise<void> {
    const { applying } = this;
    const fresh = applying
      ? changes.filter(([key, value]) => applying.get(key) !== value)
      : changes;
    if (fresh.length === 0) return Promise.resolve();
    for (const one of fresh) this.unsaved.push(one);
    for (const watcher of this.watchers) for (const one of fresh) watcher(one);
    return this.flush();
  }

  /** Resolves once every change so far is durable, and in force on every node. */
  flush(): Promise<void> {
    // In a cluster, another node may have made the change that the caller is about to report as done.
    const shared = this.store !== undefined && this.cluster.clustered;
    if (this.unsaved.length === 0 && !shared) return this.saving ?? Promise.resolve();
    if (!this.nextSave) {
      const save = (): Promise<void> => this.save();
      this.nextSave = (this.saving ?? Promise.resolve()).then(save, save);
      // The failure is logged, so a caller need not await this promise.
      this.nextSave.catch(() => {});
    }
    return this.nextSave;
  }

  /** Calls back after the next commit, and says whether another node has changed this row first. */
  whenStored(key: string, callback: (overtaken: boolean) => void): void {
    const row = { key, overtaken: false };
    const end = (): void => {
      this.watched.delete(row);
      callback(row.overtaken);
    };
    this.watched.add(row);
    this.flush().then(end, end);
  }

  /** Applies a commit of another node. It is in force at once, except for a follower's async work. */
  async apply(changes: readonly CatalogChange[]): Promise<void> {
    for (const watcher of this.watchers) for (const one of changes) watcher(one);
    const applying = new Map(changes);
    const byTable = new Map<string, Map<string, unknown>>();
    for (const [path, value] of applying) {
      const [table, key] = JSON.parse(path) as [string, string];
      const rows = byTable.get(table) ?? new Map();
      byTable.set(table, rows.set(key, value === null ? undefined : decodeRow(value)));
    }
    const unstored = new Set([...this.sending, ...this.unsaved].map(([key]) => key));
    for (const row of this.watched)
      row.overtaken ||= applying.has(row.key) && unstored.has(row.key);
    this.sending = this.sending.filter(([key]) => !applying.has(key));
    this.unsaved = this.unsaved.filter(([key]) => !applying.has(key));
    const changed = ((table) => byTable.get(table) ?? new Map()) as ChangedRows;
    let following: unknown[];
    this.applying = applying;
    try {
      for (const [name, rows] of byTable) {
        if (this.taken.has(name)) continue;
        this.table(name).applyRemote(rows, (key) => unstored.has(change(name, key)[0]));
      }
      following = this.followers.map((follower) => follower(changed));
    } finally {
      this.applying = undefined;
    }
    await Promise.all(following);
  }

  async close(): Promise<void> {
    try {
      if (this.unsaved.length > 0 || this.saving) await this.flush();
    } finally {
      clearTimeout(this.retry);
      this.store = undefined;
    }
  }

  private async save(): Promise<void> {
    this.saving = this.nextSave;
    this.nextSave = undefined;
    clearTimeout(this.retry);
    try {
      for (let stored = false; !stored; ) {
        this.sending = this.sending.concat(this.unsaved);
        this.unsaved = [];
        if (!this.store) throw new BrokerError('storage-failed', 'the storage is closed');
        // It returns false if another node has committed first. `apply` has then run.
        stored = await this.store.commit(this.sending);
      }
      this.sending = [];
      await this.store?.settled();
    } catch (cause) {
      this.unsaved = this.sending.concat(this.unsaved);
      this.sending = [];
      if (this.store) this.retry = setTimeout(() => this.flush(), RETRY_DELAY_MS).unref();
      const reason = `the change cannot be stored: ${BrokerError.from(cause).message}`;
      this.log.error(reason);
      throw new BrokerError('storage-failed', reason, { cause });
    } finally {
      this.saving = undefined;
    }
  }

  private table<Row>(name: string): StateTable<Row> {
    if (!this.tables.has(name)) {
      const save = (key: string, value: unknown): Promise<void> =>
        this.commit([change(name, key, value)]);
      this.tables.set(name, new StateTable(save, () => this.flush(), this.log));
    }
    return this.tables.get(name) as StateTable<Row>;
  }
}
