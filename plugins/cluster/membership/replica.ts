import { BrokerError, type CatalogChange, Deferred, type Member, SerialQueue } from 'warrenmq';
import type { ClusterStore, Holders } from '../../storage-postgres/index.js';
import type { NodeInfo, Status } from './status.js';

const LOST_CHANGES =
  'the database has lost changes, as when an asynchronous standby is promoted; restart every node';

/** This node's copy of what the database says: the catalog, the members, and who holds what. */
export class Replica {
  members: readonly NodeInfo[] = [];
  holders: Holders = {};
  /** The latest version of the catalog that this node has read. */
  version = 0;
  /** The latest version whose changes are all in force here. */
  applied = 0;
  /** The database is behind this node, which can no longer be trusted to serve. */
  diverged = false;
  private readonly keys = new Set<string>();
  /** Reads and commits run one at a time, and not before the kernel is ready for changes. */
  private readonly tasks = new SerialQueue();
  private readonly kernelReady = new Deferred();
  private nextRead: Promise<void> | undefined;

  constructor(
    private readonly store: ClusterStore<Status>,
    private readonly member: Pick<Member, 'apply'>,
    private readonly onChange: () => void,
  ) {
    void this.tasks.run(() => this.kernelReady.promise);
  }

  hasMember(id: number): boolean {
    return this.members.some((one) => one.id === id);
  }

  async load(): Promise<Iterable<readonly [string, string]>> {
    const { version, rows } = await this.store.readCatalog();
    this.version = this.applied = version;
    // Read after the catalog, so that they include whoever has joined up to its version.
    this.members = (await this.store.readView(version)).members;
    for (const [key] of rows) this.keys.add(key);
    return rows;
  }

  follow(): Promise<void> {
    this.kernelReady.resolve();
    return this.refresh();
  }

  /** After a failed start, releases the tasks that still wait for the kernel. */
  close(): void {
    this.kernelReady.resolve();
  }

  /** Resolves once this node knows all that was committed before the call. */
  refresh(expectMany = false): Promise<void> {
    this.nextRead ??= this.tasks.run(() => {
      this.nextRead = undefined;
      return this.read(expectMany);
    });
    return this.nextRead;
  }

  async commit(changes: readonly CatalogChange[]): Promise<boolean> {
    if (changes.length === 0) return true;
    const base = this.version;
    return this.tasks.run(async () => {
      if (this.version !== base) return false;
      if (this.diverged || !(await this.store.commitCatalog(base, changes))) {
        await this.read(false);
        return false;
      }
      this.trackKeys(changes);
      this.version = this.applied = base + 1;
      this.onChange();
      return true;
    });
  }

  private async read(expectMany: boolean): Promise<void> {
    const view = await this.store.readView(this.version, expectMany);
    this.diverged ||= view.version < this.version;
    if (this.diverged) throw new BrokerError('storage-failed', LOST_CHANGES);
    const present = view.keys && new Set(view.keys);
    const gone = present ? [...this.keys].filter((key) => !present.has(key)) : [];
    const changes = [...gone.map((key): CatalogChange => [key, null]), ...view.changes];
    this.trackKeys(changes);
    this.version = view.version;
    this.members = view.members;
    const applying = changes.length > 0 && this.member.apply(changes);
    try {
      if (applying) this.onChange();
      await applying;
    } finally {
      this.holders = view.holders;
      this.applied = view.version;
      this.onChange();
    }
  }

  private trackKeys(changes: readonly CatalogChange[]): void {
    for (const [key, value] of changes) {
      if (value === null) this.keys.delete(key);
      else this.keys.add(key);
    }
  }
}
