import type { CatalogChange } from 'warrenmq';
import { LARGE_CATALOG } from './catalog.js';
import { type Database, statement } from './database.js';
import { OWNER_LOCK, type Ownership } from './ownership.js';

/** A node, for as long as it is in the cluster without a break. A later one has a higher id. */
export interface MemberRow<Status> {
  readonly id: number;
  readonly name: string;
  /** Grows with each renewal of its lease. */
  readonly beat: number;
  /** The version of the catalog that it has put in force. */
  readonly applied: number;
  readonly status: Status;
}

/** What the database says of the cluster at one moment. */
export interface View<Status> {
  readonly version: number;
  /** Oldest first. */
  readonly members: readonly MemberRow<Status>[];
  /** The id of the member that holds each log. */
  readonly holders: Readonly<Record<string, number | null>>;
  /** What other nodes have changed in the catalog since the version that was asked for. */
  readonly changes: readonly CatalogChange[];
  /** Every key of the catalog, if some deletions are too old to be among the changes. */
  readonly keys: readonly string[] | null;
}

// Joining takes a version of the catalog, so nobody can commit without knowing of the new member.
// The lock keeps a lone node from starting until it can see the member.
const JOIN = `
  with turn as (
    update warren.meta set version = version + 1, owner = null
    where pg_try_advisory_xact_lock_shared(${OWNER_LOCK}) returning version
  )
  insert into warren.members (id, name, session, status) select version, $1, $2, $3 from turn
  on conflict (name) do update set beat = members.beat + 1 where members.session = $2
  returning id`;

const RENEW = statement(
  'renew',
  'update warren.members set beat = beat + 1, applied = $2, status = $3 where id = $1 returning id',
);

const LOOK = statement(
  'look',
  `select version,
    (select coalesce(json_agg(m order by id), '[]') from warren.members m) as members,
    (select coalesce(json_object_agg(name, holder), '{}') from warren.logs) as holders,
    (select coalesce(json_agg(json_build_array(key, value) order by c.version, ordinal), '[]')
      from warren.catalog c where c.version > $1 and author <> $2) as changes,
    case when $1 < pruned then
      (select coalesce(json_agg(key), '[]') from warren.catalog where value is not null)
    end as keys
  from warren.meta`,
);

// A node that froze in the middle of a statement may hold a lock.
const DISCONNECT = `
  select pg_terminate_backend(pid) from pg_stat_activity, warren.members
  where id = $1 and beat = $2 and application_name = session and usename = current_user`;

const CLAIM = `
  update warren.logs set holder = $1 where name in (
    select name from warren.logs where name = any($2) and holder is null
    order by name limit $3 for update skip locked
  ) returning name`;

const DROP = `
  with dropped as (delete from warren.logs where name = $1 and holder is null returning name)
  delete from warren.batches where log in (select name from dropped)`;

/** The members of a cluster, and the logs that each of them holds. */
export class Roster<Status> {
  /** This node's id. A log opens, and takes writes, only for the member that holds it. */
  self: number | null = null;

  constructor(
    private readonly database: Database,
    private readonly ownership: Ownership,
  ) {}

  /** Returns false if another node has the name, and rejects if a lone node is running. */
  async join(name: string, status: Status): Promise<boolean> {
    const { database } = this;
    await this.ownership.waitUntilFree();
    const [row] = await database.run<{ id: number }>(JOIN, [name, database.session, status]);
    if (row) this.self = row.id;
    return row !== undefined;
  }

  /** Returns false if this node has been expelled. */
  async renew(applied: number, status: Status): Promise<boolean> {
    return (await this.database.run(RENEW, [this.self, applied, status])).length > 0;
  }

  /** `slowly` allows for more changes than come between two looks. */
  async look(since: number, slowly = false): Promise<View<Status>> {
    const { database } = this;
    const values = [since, database.session];
    return (await database.run<View<Status>>(LOOK, values, slowly ? LARGE_CATALOG / 16 : 0))[0]!;
  }

  /** Removes a member and frees its logs, unless it has renewed its lease since it was seen. */
  async expel({ id, beat }: MemberRow<Status>): Promise<boolean> {
    await this.database.run(DISCONNECT, [id, beat]);
    const expel = 'delete from warren.members where id = $1 and beat = $2 returning id';
    return (await this.database.run(expel, [id, beat])).length > 0;
  }

  async leave(): Promise<void> {
    await this.database.run('delete from warren.members where id = $1', [this.self]);
  }

  /** Creates those of the logs that are not there. */
  async provide(logs: readonly string[], holder: number | null = null): Promise<void> {
    const provide =
      'insert into warren.logs (name, holder) select unnest($1::text[]), $2 on conflict do nothing';
    await this.database.run(provide, [logs, holder]);
  }

  /** Takes up to `most` of these logs, of those that nobody holds. */
  async claim(logs: readonly string[], most: number): Promise<string[]> {
    const rows = await this.database.run<{ name: string }>(CLAIM, [this.self, logs, most]);
    return rows.map(({ name }) => name);
  }

  async release(log: string): Promise<void> {
    const release = 'update warren.logs set holder = null where name = $1 and holder = $2';
    await this.database.run(release, [log, this.self]);
  }

  /** Deletes a log that nobody holds. */
  async drop(log: string): Promise<void> {
    await this.database.run(DROP, [log], LARGE_CATALOG);
  }
}
