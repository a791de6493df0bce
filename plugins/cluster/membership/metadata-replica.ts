import { setTimeout as sleep } from 'node:timers/promises';
import {
  BrokerError,
  type CatalogChange,
  Deferred,
  giveWay,
  LargeMap,
  type Member,
  SerialQueue,
} from 'warrenmq';
import type { ClusterStore, Holders } from '../../storage-postgres/index.js';
import type { MemberInfo, Status } from './status.js';

const LOST_CHANGES =
  'the database has lost changes, as when an asynchronous standby is promoted; restart every node';

/** A large commit would lose every race against a node that makes small ones all the time. */
const MAX_LOST_RACES = 2;
/** How long the catalog stays reserved for a node that dies before it commits. */
const RESERVATION_MS = 2000;
const RESERVATION_MS_PER_CHANGE = 0.02;
const RESERVATION_POLL_MS = 5;

const MAX_NEW_ROWS_PER_STEP = 250;

/** This node's copy of what the database says: the catalog, the members, and who holds what. */
export class MetadataReplica {
  members: readonly MemberInfo[] = [];
  holders: Holders = {};
  /** The latest version of the catalog that this node has read. */
  version = 0;
  /** The latest version whose changes are all in force here. */
  applied = 0;
  /** The database is behind this node, which can no longer be trusted to serve. */
  diverged = false;
  private readonly keys = new LargeMap<string, true>();
  /** Reads and commits run one at a time, and not before the kernel is ready for changes. */
  private readonly tasks = new SerialQueue();
  private readonly kernelReady = new Deferred();
  private nextRead: Promise<void> | undefined;
  private lostRaces = 0;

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
    for (const [key] of rows) this.keys.set(key, true);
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

  /** Returns false if another node has committed first. Its changes are then in force here. */
  async commit(changes: readonly CatalogChange[]): Promise<boolean> {
    if (changes.length === 0) {
      // Another node's changes have replaced those that were to be committed: end the reservation.
      if (this.lostRaces >= MAX_LOST_RACES) await this.store.reserveCatalog(0);
    } else if (!(await this.tryCommit(changes))) {
      if (++this.lostRaces >= MAX_LOST_RACES) await this.reserve(changes.length);
      return false;
    }
    this.lostRaces = 0;
    return true;
  }

  private tryCommit(changes: readonly CatalogChange[]): Promise<boolean> {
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

  /** Waits for this node's turn to commit, and catches up with the commits before it. */
  private async reserve(changes: number): Promise<void> {
    const durationMs = RESERVATION_MS + changes * RESERVATION_MS_PER_CHANGE;
    while (!(await this.store.reserveCatalog(durationMs))) {
      await sleep(RESERVATION_POLL_MS);
    }
    await this.refresh();
  }

  private async read(expectMany: boolean): Promise<void> {
    const view = await this.store.readView(this.version, expectMany);
    this.diverged ||= view.version < this.version;
    if (this.diverged) throw new BrokerError('storage-failed', LOST_CHANGES);
    const present = view.keys && new Set(view.keys);
    const gone = present ? [...this.keys.keys()].filter((key) => !present.has(key)) : [];
    const changes = [...gone.map((key): CatalogChange => [key, null]), ...view.changes];
    const steps = splitIntoSteps(changes);
    const applying: Promise<void>[] = [];
    for (const step of steps) {
      if (applying.length > 0) await giveWay();
      // Peers' frames, and this node's commits, wait for the version, and so for the last step.
      if (step === steps.at(-1)) {
        this.version = view.version;
        this.members = view.members;
      }
      if (step.length === 0) continue;
      this.trackKeys(step);
      applying.push(this.member.apply(step));
      applying.at(-1)!.catch(() => {});
    }
    try {
      if (applying.length > 0) {
        this.onChange();
        await Promise.all(applying);
      }
    } finally {
      this.holders = view.holders;
      this.applied = view.version;
      this.onChange();
    }
  }

  private trackKeys(changes: readonly CatalogChange[]): void {
    for (const [key, value] of changes) {
      if (value === null) this.keys.delete(key);
      else this.keys.set(key, true);
    }
  }
}

/**
 * Splits many changes into one or more steps. All deletions are in the first, or the kernel would
 * cascade each by itself. The other rows keep their order, in which none refers to a later one.
 */
function splitIntoSteps(changes: CatalogChange[]): CatalogChange[][] {
  const rows = changes.filter(([, value]) => value !== null);
  if (rows.length <= MAX_NEW_ROWS_PER_STEP) return [changes];
  const steps = [changes.filter(([, value]) => value === null)];
  for (let at = 0; at < rows.length; at += MAX_NEW_ROWS_PER_STEP) {
    steps.push(rows.slice(at, at + MAX_NEW_ROWS_PER_STEP));
  }
  return steps;
}
