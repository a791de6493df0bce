import { setTimeout as sleep } from 'node:timers/promises';
import { BrokerError } from 'warrenmq';
import type { Database } from './database.js';

const LOCK_CLASS = 0x5741524e;
/** The keys of the advisory lock that a lone node holds while it runs. */
export const OWNER_LOCK = `${LOCK_CLASS}, 1`;

const HEARTBEAT_INTERVAL_MS = 500;
const POLL_INTERVAL_MS = 50;
/** A holder of the lock that is silent for this long has died with its machine, or is frozen. */
const HEARTBEAT_TIMEOUT_MS = 5000;
/** A single heartbeat could be the last one of a node that was just killed. */
const HEARTBEATS_TO_BE_ALIVE = 2;

// The count of heartbeats is in the connection's name, which every role can read. So a heartbeat
// writes nothing, and never waits for a standby.
const HEARTBEAT = `
  select pg_try_advisory_lock(${OWNER_LOCK}) as locked, set_config('application_name', $1, false),
    owner, version, (select min(name) from warren.members) as member,
    pg_is_in_recovery() as standby
  from warren.meta`;

const HOLDER = `
  select pid, application_name as name, host(client_addr) as host
  from pg_locks join pg_stat_activity using (pid)
  where locktype = 'advisory' and (classid, objid, objsubid) = (${OWNER_LOCK}, 2)
    and mode = 'ExclusiveLock' and granted and datname = current_database()`;

// Taking a version makes any commit fail that an earlier owner still has under way.
const CLAIM = 'update warren.meta set owner = $1, version = version + 1, reserved_by = null';

interface Heartbeat {
  readonly locked: boolean;
  readonly owner: string | null;
  readonly version: number;
  readonly member: string | null;
  readonly standby: boolean;
}

interface Holder {
  readonly pid: number;
  readonly name: string;
  readonly host: string | null;
}

export const TAKEN_OVER = 'another node has taken over the database';
export const LOST_CHANGES =
  'the database has lost changes, as when an asynchronous standby is promoted';

/**
 * Reserves a database for one lone node. An advisory lock keeps others out. As the lock is lost
 * whenever its connection breaks, `warren.meta` also names the owner, who alone may commit.
 */
export class Ownership {
  /** The owner that `warren.meta` must name for this node to commit. Null in a cluster. */
  owner: string | null = null;
  /** The latest version of the catalog that this node has seen. */
  version = 0;
  private heartbeats = 0;
  private timer: NodeJS.Timeout | undefined;
  private closing: Promise<void> | undefined;

  /** `lock` has one connection, which holds the lock. `onLost` is told why this node must stop. */
  constructor(
    private readonly control: Database,
    private readonly lock: Database,
    private readonly onLost: (cause: string) => void,
  ) {}

  /** Makes this node the only one of the database, or rejects with who else is using it. */
  async acquire(): Promise<void> {
    for (; ; await sleep(POLL_INTERVAL_MS)) {
      const { locked, member } = await this.heartbeat();
      if (member !== null) {
        const reason = `the database belongs to a cluster with the node '${member}'`;
        throw new BrokerError(
          'invalid-config',
          `${reason}; add the plugin 'cluster' to the config`,
        );
      }
      // A node may have joined after the statement began, and before it got the lock.
      if (locked && (await this.heartbeat()).member === null) break;
      if (!locked) await this.waitUntilFree();
    }
    await this.control.run(CLAIM, [this.lock.session]);
    this.owner = this.lock.session;
    this.schedule();
  }

  /** Resolves once no lone node holds the lock, and rejects if one does that is alive. */
  async waitUntilFree(): Promise<void> {
    let last: Holder | undefined;
    let lastHeartbeatAt = 0;
    let heartbeatsSeen = 0;
    for (; ; await sleep(POLL_INTERVAL_MS)) {
      const [holder] = await this.control.run<Holder>(HOLDER);
      if (!holder) return;
      if (holder.pid !== last?.pid || holder.name !== last.name) {
        heartbeatsSeen = holder.pid === last?.pid ? heartbeatsSeen + 1 : 0;
        lastHeartbeatAt = performance.now();
      }
      last = holder;
      if (heartbeatsSeen >= HEARTBEATS_TO_BE_ALIVE) throw inUseBy(holder);
      if (performance.now() - lastHeartbeatAt > HEARTBEAT_TIMEOUT_MS) await this.disconnect(holder);
    }
  }

  /** Stops a lone node for good, and returns the error to throw. A cluster recovers by itself. */
  lose(cause: string): BrokerError {
    if (this.owner !== null && !this.closing) {
      void this.close();
      this.onLost(cause);
    }
    return new BrokerError('storage-failed', cause);
  }

  /** Releases the lock. */
  close(): Promise<void> {
    clearTimeout(this.timer);
    this.closing ??= this.lock.close();
    return this.closing;
  }

  private schedule(): void {
    if (this.closing) return;
    this.timer = setTimeout(() => {
      // The monitor reports a database that is away, and the next heartbeat takes the lock again.
      void this.confirm()
        .catch(() => {})
        .finally(() => this.schedule());
    }, HEARTBEAT_INTERVAL_MS).unref();
  }

  private async confirm(): Promise<void> {
    const known = this.version;
    const { locked, owner, version, member, standby } = await this.heartbeat();
    // The server has been demoted and may be behind. The monitor will find the new primary.
    if (standby) return;
    if (version < known) this.lose(LOST_CHANGES);
    else if (owner !== this.owner || member !== null) this.lose(TAKEN_OVER);
    else if (!locked) {
      // After a broken network, the server may not know that our earlier connection has ended.
      const [holder] = await this.control.run<Holder>(HOLDER);
      if (holder?.name.startsWith(this.lock.session)) await this.disconnect(holder);
    }
  }

  private async heartbeat(): Promise<Heartbeat> {
    const name = `${this.lock.session} ${++this.heartbeats}`;
    return (await this.lock.run<Heartbeat>(HEARTBEAT, [name]))[0]!;
  }

  private async disconnect({ pid }: Holder): Promise<void> {
    await this.control.run('select pg_terminate_backend($1)', [pid]);
  }
}

function inUseBy({ host }: Holder): BrokerError {
  return new BrokerError(
    'invalid-config',
    `the database is in use by another running node${host ? `, at ${host}` : ''}; stop that ` +
      "node, give each its own database, or add the plugin 'cluster' to the config of both",
  );
}
