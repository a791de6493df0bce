import pg from 'pg';
import { BrokerError } from 'warrenmq';

export interface DatabaseSettings {
  /** The servers, of which one is the primary at any time. */
  readonly url: readonly string[];
  readonly connections: number;
  readonly timeout: number;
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

// Planning costs more than a small write, so each statement is planned once. That may be while its
// table is still empty, and must not lead to scanning the table ever after.
const PREPARE_SESSION = `
  set plan_cache_mode = force_generic_plan;
  set enable_seqscan = off;
  set jit = off;
  select set_config('synchronous_commit', 'on', false)
  where current_setting('synchronous_commit') = 'off'`;

function ignore(): void {}

/** Runs single statements on whichever server is the primary. None leaves a transaction open. */
export class Database {
  private readonly pools: pg.Pool[];
  private primary: Promise<pg.Pool> | undefined;

  /** `session` is what `pg_stat_activity` shows for these connections. */
  constructor(
    private readonly settings: DatabaseSettings,
    readonly session: string,
  ) {
    this.pools = settings.url.map((connectionString) =>
      new pg.Pool({
        connectionString,
        application_name: session,
        max: settings.connections,
        connectionTimeoutMillis: settings.timeout,
        query_timeout: settings.timeout,
        types,
        onConnect: (client) => client.on('error', ignore).query(PREPARE_SESSION),
      }).on('error', ignore),
    );
  }

  /** If it rejects, the statement may still have taken effect. */
  async run<Row>(sql: Statement | string, values: unknown[] = [], bytes = 0): Promise<Row[]> {
    this.primary ??= this.findPrimary();
    const { primary } = this;
    const query_timeout = this.settings.timeout + Math.floor(bytes / BYTES_PER_MILLISECOND);
    const query = { ...(typeof sql === 'string' ? { text: sql } : sql), values, query_timeout };
    try {
      return await runOn<Row>(await (await primary).connect(), query);
    } catch (cause) {
      if (this.primary === primary) this.primary = undefined;
      throw new BrokerError('storage-failed', `PostgreSQL: ${reasonOf(cause)}`, { cause });
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.pools.map((pool) => pool.end()));
  }

  private findPrimary(): Promise<pg.Pool> {
    return Promise.any(
      this.pools.map(async (pool) => {
        const { rows } = await pool.query('select pg_is_in_recovery() as standby');
        if (rows[0].standby) throw new Error('the server is a standby');
        return pool;
      }),
    );
  }
}

async function runOn<Row>(client: pg.PoolClient, query: pg.QueryConfig): Promise<Row[]> {
  let warning: Error | undefined;
  // A commit whose wait for the standby was cancelled reports success, with only a warning.
  const listen = ({ code, message }: { code?: string; message?: string }): void => {
    if (code === '01000' || code === '57P01') warning = new Error(message);
  };
  client.on('notice', listen);
  try {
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
