import type { CatalogChange, CatalogStore } from 'warrenmq';
import { type Database, statement } from './database.js';
import { LOST_CHANGES, type Ownership, TAKEN_OVER } from './ownership.js';
import type { CatalogSnapshot } from './shared-storage.js';

interface CommitResult {
  readonly stored: boolean;
  readonly owner: string | null;
}

/** The timeout for loading the catalog is that of a statement of this size. */
export const LARGE_CATALOG_BYTES = 256 * 1024 * 1024;

const LOAD = `
  select version, (
    select coalesce(json_agg(json_build_array(key, value) order by c.version, ordinal), '[]')
    from warren.catalog c where value is not null
  ) as rows from warren.meta`;

const isFreeFor = (session: string): string =>
  `(reserved_by is null or reserved_by = ${session} or reserved_until <= clock_timestamp())`;

// A reservation only decides whose turn it is. The version alone keeps commits correct.
const RESERVE = `
  update warren.meta
  set reserved_by = $1, reserved_until = clock_timestamp() + $2 * interval '1 millisecond'
  where ${isFreeFor('$1')} returning version`;

// A key can be longer than an index allows, so rows are indexed by its hash. A deleted row stays, with no
// value, until every member has seen that.
const COMMIT = statement(
  'commit',
  `with turn as (
    update warren.meta set version = version + 1, reserved_by = null
    where version = $1 and owner is not distinct from $5 and ${isFreeFor('$4')}
    returning version
  ), stored as (
    insert into warren.catalog (id, key, value, version, ordinal, author)
    select sha256(convert_to(key, 'UTF8')), key, value, version, ordinal, $4
    from turn, unnest($2::text[], $3::text[]) with ordinality as change (key, value, ordinal)
    on conflict (id) do update set value = excluded.value, version = excluded.version,
      ordinal = excluded.ordinal, author = excluded.author
    -- A commit that is repeated must not move a row behind the rows that refer to it.
    where catalog.value is distinct from excluded.value
  ) select exists (select from turn) as stored, owner from warren.meta`,
);

const PRUNE = `
  with pruned as (
    delete from warren.catalog
    where value is null and version <= (
      select least(version, (select min(applied) from warren.members)) from warren.meta
    ) returning version
  ) update warren.meta set pruned = greatest(pruned, (select max(version) from pruned))
  where exists (select from pruned)`;

const COMMITS_PER_PRUNING = 256;

/** The topology as rows. Each has the version of the catalog in which it last changed. */
export class PostgresCatalog implements CatalogStore {
  private commits = 0;

  constructor(
    private readonly database: Database,
    private readonly ownership: Ownership,
  ) {}

  /** Only a lone node loads the catalog in this way. */
  async load(): Promise<CatalogSnapshot['rows']> {
    await this.ownership.acquire();
    const { version, rows } = await this.snapshot();
    this.ownership.version = version;
    return rows;
  }

  async commit(changes: readonly CatalogChange[]): Promise<void> {
    // An attempt that seemed to fail may still commit. Its version keeps it before later ones.
    for (let stored = changes.length === 0; !stored; ) {
      const [meta] = await this.database.run<CatalogSnapshot>('select version from warren.meta');
      if (meta!.version < this.ownership.version) throw this.ownership.lose(LOST_CHANGES);
      stored = await this.commitAfter(meta!.version, changes);
    }
  }

  async snapshot(): Promise<CatalogSnapshot> {
    return (await this.database.run<CatalogSnapshot>(LOAD, [], LARGE_CATALOG_BYTES))[0]!;
  }

  async reserve(durationMs: number): Promise<boolean> {
    return (await this.database.run(RESERVE, [this.database.session, durationMs])).length > 0;
  }

  /** Stores the changes as the next version, unless the catalog has moved on from `version`. */
  async commitAfter(version: number, changes: readonly CatalogChange[]): Promise<boolean> {
    const { database, ownership } = this;
    if (this.commits++ % COMMITS_PER_PRUNING === 0) await database.run(PRUNE);
    const last = new Map(changes);
    const values = [
      version,
      [...last.keys()],
      [...last.values()],
      database.session,
      ownership.owner,
    ];
    const { stored, owner } = (
      await database.run<CommitResult>(COMMIT, values, last.size * 1024)
    )[0]!;
    if (owner !== ownership.owner) throw ownership.lose(TAKEN_OVER);
    if (stored) ownership.version = version + 1;
    return stored;
  }
}
