import pg from 'pg';

/**
 * The SQL that sets all that our statements rely on. A session's own settings prevail over those of
 * the server, the database, the role, the URL and PGOPTIONS, and a reload leaves them alone.
 */
export function sessionSql(applicationName: string, timeoutMs: number): string {
  return `
    begin isolation level read committed;
    set statement_timeout = 0;
    set search_path = pg_catalog, pg_temp;
    set client_encoding = 'UTF8';
    set bytea_output = hex;
    set standard_conforming_strings = on;
    set array_nulls = on;
    set default_transaction_isolation = 'read committed';
    set default_transaction_read_only = off;
    set idle_in_transaction_session_timeout = 0;
    -- Only later versions have these.
    select set_config(name, '0', false) from pg_settings
    where name in ('idle_session_timeout', 'transaction_timeout');
    -- This node ends a statement that it gives up on. If the node dies first, the server does.
    set lock_timeout = ${Math.min(2 * timeoutMs, 2 ** 31 - 1)};
    -- Other nodes find this node's connections by it.
    set application_name = ${pg.escapeLiteral(applicationName)};

    -- A commit waits for the standby, and a warning is the only sign that it has stopped waiting.
    set client_min_messages = warning;
    select set_config(name, case reset_val when 'remote_apply' then reset_val else 'on' end, false)
    from pg_settings where name = 'synchronous_commit';

    -- A foreign key frees the logs of a member that has gone, and 'replica' switches that off.
    select set_config('session_replication_role', 'origin', false)
    where current_setting('session_replication_role') = 'replica';

    -- Planning costs more than a small write, so each statement is planned once. That may be while
    -- its table is still empty, and must not lead to scanning the table ever after.
    set plan_cache_mode = force_generic_plan;
    set enable_seqscan = off;
    set enable_indexscan = on;
    set jit = off;
    commit`;
}
