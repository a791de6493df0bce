import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createTestBroker } from 'warrenmq/testing';
import { connect, drain, openChannel, put, startBroker } from '../../support/broker.js';
import { Postgres } from '../../support/postgres.mjs';
import { startProcess } from '../../support/process.js';
import { healthOf } from './health.js';
import { startCluster, startProxy } from './rig.js';

let server: Postgres;
beforeAll(async () => {
  server = await Postgres.start();
});
afterAll(() => server.remove());

const IN_USE = 'the database is in use by another running node';
const PERSISTENT = { persistent: true };
const LOCKS = "select pid from pg_locks where locktype = 'advisory' and mode = 'ExclusiveLock'";

const lone = (url, options?) => ({
  plugins: { 'storage-postgres': { url, ...options }, management: {} },
});
const newUrl = async () => server.url(await server.createDatabase());

/** A broker that will be fenced. It cannot close its log then, and says so when it stops. */
async function startToBeFenced(database) {
  const config = { log: { level: 'silent' }, ...lone(server.url(database)) };
  const broker = await createTestBroker(config);
  onTestFinished(() => expect(broker.close()).rejects.toThrow());
  return broker;
}

async function withJobs(broker, bodies) {
  const ch = await openChannel(broker);
  await ch.assertQueue('jobs');
  expect(new Set(await put(ch, 'jobs', bodies, PERSISTENT))).toEqual(new Set(['ack']));
  return ch;
}

test('a lone node keeps out a second one, and a node of a cluster', async () => {
  const url = await newUrl();
  const first = await startBroker(lone(url));
  const ch = await withJobs(first, 'a');
  await expect(startBroker(lone(url))).rejects.toThrow(IN_USE);
  await expect(startCluster(url, 'b')).rejects.toThrow(IN_USE);
  await startBroker(lone(await newUrl()));
  await withJobs(first, 'b');
  await ch.assertQueue('more');
  expect(await drain(ch, 'jobs')).toEqual(['a', 'b']);
  expect(await healthOf(first)).toBe('200 ok');
});

test('of nodes that start together, one gets the database', async () => {
  const url = await newUrl();
  const starts = [startBroker(lone(url)), startBroker(lone(url)), startCluster(url, 'c')];
  const refused = (await Promise.allSettled(starts)).filter(({ reason }) => reason);
  const cause = expect.stringMatching(/in use by another|belongs to a cluster/);
  expect(refused.map(({ reason }) => reason.message)).toEqual([cause, cause]);
});

test('a killed node leaves no lock to wait for', async () => {
  const config = lone(await newUrl());
  const first = await startProcess(config);
  await withJobs(first, 'a');
  await first.stop('SIGKILL');
  await expect.poll(() => server.query(LOCKS)).toEqual([]);
  expect(await drain(await openChannel(await startBroker(config)), 'jobs')).toEqual(['a']);
});

test('a node that is cut off is replaced, and then stops serving and says why', async () => {
  const database = await server.createDatabase();
  const proxy = await startProxy(server.port);
  const first = await startProcess(lone(server.url(database, proxy.port), { timeout: 2000 }));
  const stale = await withJobs(first, 'a');
  const closed = new Promise((resolve) => stale.on('close', resolve));
  proxy.cut();
  const declared = stale.assertQueue('stale').then(() => 'declared', String);
  const ch = await withJobs(await startBroker(lone(server.url(database))), 'b');
  proxy.mend();

  const reason = 'this node has stopped serving: another node has taken over the database';
  await expect.poll(() => healthOf(first)).toMatch(new RegExp(`^503 ${reason}[^0-9]*$`));
  await closed;
  expect(await declared).not.toBe('declared');
  await expect(connect(first)).rejects.toThrow();
  expect(first.stdout + first.stderr).toContain(reason);
  expect(await server.query("select from warren.catalog where value ~ 'stale'", database)).toEqual(
    [],
  );
  expect(await drain(ch, 'jobs')).toEqual(['a', 'b']);
});

test('a node commits no change once the database has another owner', async () => {
  const database = await server.createDatabase();
  const broker = await startToBeFenced(database);
  await server.query("update warren.meta set owner = 'another'", database);
  await expect(broker.command('add_vhost', 'late')).rejects.toThrow('has taken over');
  expect(await server.query("select from warren.catalog where key ~ 'late'", database)).toEqual([]);
  await expect(broker.command('check_running')).resolves.toMatchObject({
    failure: { reason: expect.stringContaining('has taken over') },
  });
});

test.each([
  ['catalog', 'update warren.meta set version = version - 1', 'has lost changes'],
  ['log', 'update warren.logs set writes = writes - 2', 'has lost writes'],
])('a node stops serving when the database has lost part of the %s', async (_, loss, cause) => {
  const database = await server.createDatabase();
  const broker = await startToBeFenced(database);
  const ch = await withJobs(broker, 'a');
  await server.query(loss, database);
  void put(ch, 'jobs', 'b', PERSISTENT);
  await expect.poll(() => healthOf(broker)).toMatch(new RegExp(`^503 .*${cause}[^0-9]*$`));
  await expect(connect(broker)).rejects.toThrow();
});

test('a lone node follows a failover, and keeps others out of the new primary', async () => {
  const primary = await Postgres.start();
  onTestFinished(() => primary.remove());
  const standby = await primary.addStandby();
  onTestFinished(() => standby.remove());
  const config = lone([primary.url(), standby.url()]);
  const broker = await startBroker(config);
  const ch = await withJobs(broker, 'a');
  primary.kill();
  await expect.poll(() => healthOf(broker)).toMatch(/^503 the database cannot be used/);
  await standby.control('promote');
  await expect.poll(() => put(ch, 'jobs', 'b', PERSISTENT)).toEqual(['ack']);
  await expect.poll(() => standby.query(LOCKS)).toHaveLength(1);
  await expect(startBroker(config)).rejects.toThrow(IN_USE);
  await expect.poll(() => healthOf(broker)).toBe('200 ok');
  expect((await drain(ch, 'jobs')).join('')).toMatch(/^ab+$/);
});
