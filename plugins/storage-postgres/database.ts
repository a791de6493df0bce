import pg from 'pg';
import { BrokerError } from 'warrenmq';
import {
  checkPrimaries,
  type DurabilitySetting,
  SERVER_STATE,
  type Server,
  type ServerState,
} from './server-state.js';
import { sessionSql } from './session.js';

export interface DatabaseSettings {
  /** The servers, of which one is the primary at any time. */
  readonly url: readonly string[];
  readonly connections: number;
  readonly timeout: number;
  readonly allowOff: readonly DurabilitySetting[];
}

/** SQL with a name, under which each connection prepares it once. */
interface Statement {
  readonly name: string;
  readonly text: string;
}

export const statement = (name: string, text: string): Statement => ({ name, text });

/** A statement gets a millisecond more for this many bytes that it moves. */
const BYTES_PER_MILLISECOND = 2048;

const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/** Once a primary has answered, a statement waits this long to hear of a second one. */
const SECOND_PRIMARY_WAIT_MS = 100;

interface PooledServer extends Server {
  readonly pool: pg.Pool;
}

/** The servers that have answered, and the primary among them. */
interface ProbeResult {
  readonly primary: PooledServer;
  readonly servers: readonly PooledServer[];
}

function ignore(): void {}

/** Runs single statements on whichever server is the primary. None leaves a transaction open. */
export class Database {
  private readonly pools: pg.Pool[];
  private readonly sessionSql: string;
  private primary: Promise<pg.Pool> | undefined;
  private followed: ServerState | undefined;
  private refusal: BrokerError | undefined;
  /** The connections that were set up since the server's `synchronous_commit` last changed. */
  private upToDate = new WeakSet<pg.ClientBase>();

  /** `session` is what `pg_stat_activity` shows for these connections. */
  constructor(
    private readonly settings: DatabaseSettings,
    readonly session: string,
  ) {
    this.sessionSql = sessionSql(session, settings.timeout);
    this.pools = settings.url.map((connectionString) =>
      new pg.Pool({
        connectionString,
        application_name: session,
        max: settings.connections,
        connectionTimeoutMillis: settings.timeout,
        types,
        onConnect: (client) => this.setUp(client.on('error', ignore)),
      }).on('error', ignore),
    );
  }

  /** If it rejects, the statement may still have taken effect. */
  async run<Row>(sql: Statement | string, values: unknown[] = [], bytes = 0): Promise<Row[]> {
    if (this.refusal) throw new BrokerError('storage-failed', this.refusal.message);
    this.primary ??= this.findPrimary(SECOND_PRIMARY_WAIT_MS).then(({ primary }) => primary.pool);
    const { primary } = this;
    try {
      const client = await (await primary).connect();
      const ready = this.upToDate.has(client) ? undefined : this.setUp(client);
      return await runOn<Row>(client, this.queryOf(sql, values, bytes), ready);
    } catch (cause) {
      if (this.primary === primary) this.primary = undefined;
      throw new BrokerError('storage-failed', `PostgreSQL: ${reasonOf(cause)}`, { cause });
    }
  }

  /** Asks every server for its state. Rejects with `invalid-config` if using them is unsafe. */
  probe(): Promise<ProbeResult> {
    return this.findPrimary(this.settings.timeout).catch((cause) => {
      const { code } = BrokerError.from(cause, 'storage-failed');
      throw new BrokerError(code, `PostgreSQL: ${reasonOf(cause)}`, { cause });
    });
  }

  /** Takes the primary's state from a probe, and ends a refusal. */
  follow(state: ServerState): void {
    const { identity, defaultCommitLevel } = this.followed ?? state;
    if (identity !== state.identity) this.primary = undefined;
    if (defaultCommitLevel !== state.defaultCommitLevel) this.upToDate = new WeakSet();
    this.followed = state;
    this.refusal = undefined;
  }

  /** Fails every statement for this reason, until `follow`. */
  refuse(reason: BrokerError): void {
    this.refusal = reason;
    this.primary = undefined;
  }

  async close(): Promise<void> {
    await Promise.all(this.pools.map((pool) => pool.end()));
  }

  private queryOf(sql: Statement | string, values: unknown[] = [], bytes = 0): pg.QueryConfig {
    const query_timeout = this.settings.timeout + Math.floor(bytes / BYTES_PER_MILLISECOND);
    const query = { ...(typeof sql === 'string' ? { text: sql } : sql), values, query_timeout };
    return query;
  }

  private async setUp(client: pg.ClientBase): Promise<void> {
    this.upToDate.add(client);
    await client.query(this.queryOf(this.sessionSql));
  }

  /** Once a primary has answered, the other servers get `waitMs` more to do so. */
  private async findPrimary(waitMs: number): Promise<ProbeResult> {
    const answers: (PooledServer | undefined)[] = [];
    const asked = this.pools.map(async (pool, index) => {
      const client = await pool.connect();
      const address = `${client.host}:${client.port}`;
      const [state] = await runOn<ServerState>(client, this.queryOf(SERVER_STATE));
      answers[index] = { pool, address, state: state! };
      if (state!.standby) throw new Error('the server is a standby');
    });
    await Promise.any(asked);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, waitMs);
      void Promise.allSettled(asked).then(() => resolve(clearTimeout(timer)));
    });
    const servers = answers.filter((server) => server !== undefined);
    const primaries = servers.filter(({ state }) => !state.standby);
    checkPrimaries(primaries, this.settings.allowOff);
    return { primary: primaries[0]!, servers };
  }
}

/** Runs a query once the client is `ready`, and returns the client to its pool. */
async function runOn<Row>(
  client: pg.PoolClient,
  query: pg.QueryConfig,
  ready?: Promise<void>,
): Promise<Row[]> {
  let warning: Error | undefined;
  // A commit whose wait for the standby was cancelled reports success, with only a warning.
  const listen = ({ code, message }: { code?: string; message?: string }): void => {
    if (code === '01000' || code === '57P01') warning = new Error(message);
  };
  client.on('notice', listen);
  try {
    if (ready) await ready;
    const { rows } = await client.query(query);
    if (warning) throw warning;
    client.off('notice', listen).release();
    return rows;
  } catch (error) {
    client.release(true);
    throw error;
  }
}

function reasonOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(reasonOf).join('; ');
  return BrokerError.from(error).message;
}
