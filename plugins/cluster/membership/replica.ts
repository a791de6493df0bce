import { BrokerError, type CatalogChange, type Member } from 'warrenmq';
import type { PostgresStorage, View } from '../../storage-postgres/index.js';
import type { Node, Status } from './status.js';

const GONE_BACK =
  'the database has lost changes, as when an asynchronous standby is promoted; restart every node';

/** This node's copy of what the database says: the catalog, the members, and who holds what. */
export class Replica {
  members: readonly Node[] = [];
  holders: View<Status>['holders'] = {};
  /** The version of the catalog that is known here, and that of which all is in force. */
  version = 0;
  applied = 0;
  /** The database is behind this node, which can no longer be trusted to serve. */
  diverged = false;
  private readonly keys = new Set<string>();
  /** Looks and commits take turns. None has one before the kernel is ready for changes. */
  private turn: Promise<unknown>;
  private begin!: () => void;
  private nextLook: Promise<void> | undefined;

  constructor(
    private readonly storage: PostgresStorage<Status>,
    private readonly member: Member,
    private readonly changed: () => void,
  ) {
    this.turn = new Promise<void>((resolve) => {
      this.begin = resolve;
    });
  }

  async load(): Promise<Iterable<readonly [string, string]>> {
    const { version, rows } = await this.storage.catalog.snapshot();
    this.version = this.applied = version;
    // Read after the catalog, so that they include whoever has joined up to its version.
    this.members = (await this.storage.roster.look(version)).members;
    for (const [key] of rows) this.keys.add(key);
    return rows;
  }

  follow(): Promise<void> {
    this.begin();
    return this.refresh();
  }

  /** Ends the wait of what was asked before a start that failed. */
  close(): void {
    this.begin();
  }

  /** Resolves once this node knows all that was committed before the call. */
  refresh(slowly = false): Promise<void> {
    this.nextLook ??= this.inTurn(() => {
      this.nextLook = undefined;
      return this.look(slowly);
    });
    return this.nextLook;
  }

  async commit(changes: readonly CatalogChange[]): Promise<boolean> {
    if (changes.length === 0) return true;
    const base = this.version;
    return this.inTurn(async () => {
      if (this.version !== base) return false;
      if (this.diverged || !(await this.storage.catalog.commitAfter(base, changes))) {
        await this.look(false);
        return false;
      }
      this.note(changes);
      this.version = this.applied = base + 1;
      this.changed();
      return true;
    });
  }

  private inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.turn.then(work);
    this.turn = result.catch(() => {});
    return result;
  }

  private async look(slowly: boolean): Promise<void> {
    const view = await this.storage.roster.look(this.version, slowly);
    this.diverged ||= view.version < this.version;
    if (this.diverged) throw new BrokerError('storage-failed', GONE_BACK);
    const present = view.keys && new Set(view.keys);
    const gone = present ? [...this.keys].filter((key) => !present.has(key)) : [];
    const changes = [...gone.map((key): CatalogChange => [key, null]), ...view.changes];
    this.note(changes);
    this.version = view.version;
    this.members = view.members;
    const applying = changes.length > 0 && this.member.apply(changes);
    try {
      if (applying) this.changed();
      await applying;
    } finally {
      this.holders = view.holders;
      this.applied = view.version;
      this.changed();
    }
  }

  private note(changes: readonly CatalogChange[]): void {
    for (const [key, value] of changes) {
      if (value === null) this.keys.delete(key);
      else this.keys.add(key);
    }
  }
}
