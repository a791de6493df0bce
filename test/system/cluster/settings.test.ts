import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Database } from '../../../plugins/storage-postgres/database.js';
import { drain, openChannel, put, setUp, startBroker } from '../../support/broker.js';
import { Postgres } from '../../support/postgres.mjs';
import { startProcess } from '../../support/process.js';
import { healthOf } from './health.js';
import { startCluster } from './rig.js';

let server: Postgres;
beforeAll(async () => {
  server = await Postgres.start();
});
afterAll(() => server.remove());

const PERSISTENT = { persistent: true };

const lone = (url, options?) => ({
  plugins: { 'storage-postgres': { url, ...options }, management: {} },
});
const newUrl = async () => server.url(await server.createDatabase());
const warningsOf = async (broker) =>
  Object.values((await broker.command('cluster_status')).data.storage_warnings).join();

/** Changes a setting of the running server, until the returned function is called. */
async function alterSystem(name, value) {
  const current = async () => (await server.query(`show ${name}`))[0][name];
  const before = await current();
  const set = async (to) => {
    await server.query(`alter system set ${name} = '${to}'`);
    await server.query('select pg_reload_conf()');
    await expect.poll(current).toBe(to);
  };
  onTestFinished(() => set(before));
  await set(value);
  return () => set(before);
}

/** Each of these breaks something that the storage relies on. */
const UNSUITABLE = {
  synchronous_commit: 'local',
  client_min_messages: 'error',
  default_transaction_isolation: 'serializable',
  default_transaction_read_only: 'on',
  client_encoding: 'LATIN1',
  bytea_output: 'escape',
  array_nulls: 'off',
  search_path: 'nowhere',
  session_replication_role: 'replica',
  statement_timeout: '10s',
  lock_timeout: '1ms',
  idle_session_timeout: '1min',
  application_name: 'other',
};
const AS_OPTIONS = Object.entries(UNSUITABLE)
  .map(([name, value]) => `-c ${name}=${value}`)
  .join(' ');

function openDatabase(url) {
  const settings = { url: [url], connections: 1, timeout: 30_000, allowOff: [] };
  const database = new Database(settings, 'ours');
  onTestFinished(() => database.close());
  return database;
}

const settingOf = async (database, name) => (await database.run(`show ${name}`))[0][name];

test.each(
  Object.entries({
    async 'the database'() {
      const name = await server.createDatabase();
      for (const [setting, value] of Object.entries(UNSUITABLE)) {
        await server.query(`alter database ${name} set ${setting} = '${value}'`);
      }
      return server.url(name);
    },
    'the URL': async () =>
      `${await newUrl()}?application_name=other&options=${encodeURIComponent(AS_OPTIONS)}`,
    async PGOPTIONS() {
      const url = await newUrl();
      vi.stubEnv('PGOPTIONS', AS_OPTIONS);
      onTestFinished(() => void vi.unstubAllEnvs());
      return url;
    },
  }),
)('the settings of a session prevail over those of %s', async (_, prepare) => {
  const url = await prepare();
  const database = openDatabase(url);
  for (const [name, value] of Object.entries(UNSUITABLE)) {
    expect(await settingOf(database, name), name).not.toBe(value);
  }
  const { broker, ch } = await setUp(lone(url));
  for (const queue of ['队列', 'deleted']) await ch.assertQueue(queue);
  await ch.deleteQueue('deleted');
  await put(ch, '队列', ['消息'], PERSISTENT);
  await broker.close();
  const again = await setUp(lone(url));
  expect((await again.broker.command('list_queues', 'name')).rows).toEqual([{ name: '队列' }]);
  expect(await drain(again.ch, '队列')).toEqual(['消息']);
});

test('a reload cannot weaken synchronous_commit, and can raise it to remote_apply', async () => {
  const database = openDatabase(await newUrl());
  const level = async () => {
    database.follow((await database.probe()).primary.state);
    return settingOf(database, 'synchronous_commit');
  };
  expect(await level()).toBe('on');
  await alterSystem('synchronous_commit', 'off');
  expect(await settingOf(database, 'synchronous_commit')).toBe('on');
  expect(await level()).toBe('on');
  await alterSystem('synchronous_commit', 'remote_apply');
  await expect.poll(level).toBe('remote_apply');
  expect(await settingOf(openDatabase(server.url()), 'synchronous_commit')).toBe('remote_apply');
});

test('neither a message nor a declaration is confirmed that no standby has seen', async () => {
  const url = `${await newUrl()}?options=${encodeURIComponent(AS_OPTIONS)}`;
  const { broker, ch } = await setUp(lone(url));
  await ch.assertQueue('jobs');
  const other = await openChannel(broker);
  const restore = await alterSystem('synchronous_standby_names', 'absent');
  // The setting counts once the checkpointer has read it, which it does before a checkpoint.
  await server.query('checkpoint');
  const cancel = "select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'";
  const outcomeOf = async (request) => {
    let outcome: unknown;
    void request.catch(String).then((value) => {
      outcome = value;
    });
    await expect.poll(() => server.query(cancel).then(() => outcome)).toBeDefined();
    return outcome;
  };
  expect(await outcomeOf(put(ch, 'jobs', 'a', PERSISTENT))).toEqual(['nack']);
  expect(await outcomeOf(other.assertQueue('doubtful'))).toMatch(/^Error/);
  await restore();
  await expect.poll(() => put(ch, 'jobs', 'b', PERSISTENT)).toEqual(['ack']);
});

test.each(['fsync', 'full_page_writes'])('%s=off is refused, also at a reload', async (name) => {
  const cause = `runs with ${name}=off`;
  const { broker, ch } = await setUp(lone(await newUrl()));
  await ch.assertQueue('jobs');
  const restore = await alterSystem(name, 'off');
  await expect(startBroker(lone(await newUrl()))).rejects.toThrow(cause);
  const allowed = await startBroker(lone(await newUrl(), { allowOff: [name] }));
  expect(await warningsOf(allowed)).toContain(cause);
  await expect.poll(() => healthOf(broker)).toMatch(new RegExp(`^503 .*${cause}`));
  expect(await put(ch, 'jobs', 'a', PERSISTENT)).toEqual(['nack']);
  await restore();
  await expect.poll(() => put(ch, 'jobs', 'b', PERSISTENT)).toEqual(['ack']);
  expect(await healthOf(broker)).toBe('200 ok');
});

async function encoded(encoding) {
  const name = encoding.toLowerCase();
  await server.query(`create database ${name} encoding ${encoding} locale 'C' template template0`);
  return server.url(name);
}

test('a database that cannot hold every name is refused, and left empty', async () => {
  await expect(startBroker(lone(await encoded('LATIN1')))).rejects.toThrow(
    "the database 'latin1' has the encoding LATIN1",
  );
  expect(await server.query("select from pg_namespace where nspname = 'warren'", 'latin1')).toEqual(
    [],
  );
});

test.each(['UTF8', 'SQL_ASCII'])('a database in %s keeps any name', async (encoding) => {
  const url = await encoded(encoding);
  const names = ['队列 😀', 'a\0b', 'NULL', '"\\{,}\''];
  const values = [...names, '\ud800'];
  const { nodes, channels } = await startCluster(url, 'a');
  for (const name of names) {
    await channels[0].assertQueue(name);
    await put(channels[0], name, [name]);
  }
  await nodes[0].command('set_global_parameter', 'odd', JSON.stringify(values));
  await nodes[0].close();
  const { broker, ch } = await setUp(lone(url));
  for (const name of names) expect(await drain(ch, name)).toEqual([name]);
  const { rows } = await broker.command('list_global_parameters');
  const { value } = rows.find(({ name }) => name === 'odd');
  expect(typeof value === 'string' ? JSON.parse(value) : value).toEqual(values);
});

test('one server under two names is one primary', async () => {
  const url = await newUrl();
  expect(await healthOf(await startBroker(lone([url, `${url}?sslmode=disable`])))).toBe('200 ok');
});

test('an asynchronous standby is reported, and refused as a second primary', async () => {
  const primary = await Postgres.start();
  onTestFinished(() => primary.remove());
  const standby = await primary.addStandby();
  onTestFinished(() => standby.remove());
  // This role cannot see the state of a standby.
  await primary.query('create role plain login; grant create on database postgres to plain');
  const [first, second] = [primary, standby].map((one) => one.url().replace('warren@', 'plain@'));
  const broker = await startBroker(lone([first, second]));
  const ch = await openChannel(broker);
  await ch.assertQueue('jobs');
  expect(await warningsOf(broker)).toBe('');

  await primary.query("alter system set synchronous_standby_names = ''");
  await primary.query('select pg_reload_conf()');
  await expect.poll(() => warningsOf(broker)).toContain('an asynchronous standby');
  expect((await broker.command('cluster_status')).text).toContain('an asynchronous standby');
  const other = await startProcess(lone(primary.url(await primary.createDatabase())));
  await expect.poll(() => other.stdout + other.stderr).toContain('an asynchronous standby');

  await standby.control('promote');
  const cause = `two primaries, 127.0.0.1:${primary.port} and 127.0.0.1:${standby.port}`;
  await expect(startBroker(lone([first, second]))).rejects.toThrow(cause);
  await expect.poll(() => healthOf(broker)).toContain(cause);
  expect(await put(ch, 'jobs', 'a', PERSISTENT)).toEqual(['nack']);
  await standby.control('stop');
  await expect.poll(() => put(ch, 'jobs', 'b', PERSISTENT)).toEqual(['ack']);
});
