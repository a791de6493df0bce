import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { MemoryBudget, Message } from 'warrenmq';
import { Database } from '../../../plugins/storage-postgres/database.js';
import { Batch } from '../../../plugins/storage-postgres/log/batch.js';
import { WritePart } from '../../../plugins/storage-postgres/log/write.js';
import { PostgresStorage } from '../../../plugins/storage-postgres/storage.js';
import { Postgres } from '../../support/postgres.mjs';

const MIB = 1024 * 1024;
const PATIENTLY = { interval: 50, timeout: 60_000 };

let server: Postgres;
beforeAll(async () => {
  server = await Postgres.start();
});
afterAll(() => server.remove());

async function setUp({ database = '', timeout = 30_000 } = {}) {
  database ||= await server.createDatabase();
  const memory = new MemoryBudget(64 * MIB);
  const settings = { url: [server.url(database)], connections: 8, timeout, allowOff: [] };
  const storage = new PostgresStorage(settings, console, (reason) => expect.fail(reason), memory);
  onTestFinished(() => storage.close());
  await storage.prepare();
  const events = { congested: vi.fn(), failing: vi.fn() };
  const open = (name = 'log') => storage.openLog(name, events);
  return { database, storage, memory, events, open, log: await open() };
}

const catalogVersion = async (database) =>
  Number((await server.query('select version from warren.meta', database))[0].version);

const add = (log, body) => log.append('owner', Message.create({ body }), true, Infinity);
const addMany = (log, length, body) => Array.from({ length }, () => add(log, body));

async function countOf(log) {
  let count = 0;
  await log.replay(() => count++);
  return count;
}

/** Calls `watch` with the name and values of each statement, and waits for it. */
function watchStatements(watch) {
  const { run } = Database.prototype;
  const spy = vi.spyOn(Database.prototype, 'run');
  onTestFinished(() => spy.mockRestore());
  spy.mockImplementation(async function (sql, values, bytes) {
    await watch(sql.name, typeof values === 'function' ? values() : values);
    return run.call(this, sql, values, bytes);
  });
}

async function lock(database, table) {
  const client = new pg.Client(server.url(database));
  await client.connect();
  onTestFinished(() => client.end());
  await client.query(`begin; lock table warren.${table}`);
  return () => client.query('commit');
}

const waitingIn = (database, condition = 'true') =>
  server.query(`select pid from pg_stat_activity
    where datname = '${database}' and wait_event_type = 'Lock' and ${condition}`);

test('a sealed batch keeps only the bytes of its entries', () => {
  const batch = new Batch(0);
  batch.add(0, 'owner', Message.create({ body: 'x' }), true, Infinity);
  batch.seal();
  expect(batch.entries.buffer.byteLength).toBe(27);
});

test.each([false, true])('no statement is large (atomic: %s)', async (atomic) => {
  const { log, open, memory } = await setUp();
  const sizes = [];
  watchStatements((_, values = []) =>
    sizes.push(
      Buffer.concat(values.flatMap((one) => one?.buffers ?? one).filter(Buffer.isBuffer)).length,
    ),
  );
  const body = randomBytes(MIB);
  let positions = [];
  const work = () => {
    positions = addMany(log, 20, body);
  };
  if (atomic) log.atomically(work);
  else work();
  expect(memory.used).toBeGreaterThan(20 * MIB);
  log.remove(positions.shift());
  await log.close();
  expect(Math.max(...sizes)).toBeGreaterThan(MIB);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(8 * MIB);
  expect(memory.used).toBe(0);
  const again = await open();
  expect(await countOf(again)).toBe(19);
  expect((await again.read(positions)).every((one) => one.body.equals(body))).toBe(true);
});

test('a crash before the last statement of an atomic step undoes all of it', async () => {
  const { database, log, open } = await setUp();
  const source = add(log, 'source');
  await log.sync();
  let successor: unknown;
  watchStatements(async (name) => {
    if (name === 'complete') successor = await open();
  });
  log.atomically(() => {
    log.remove(source);
    addMany(log, 10, randomBytes(MIB));
  });
  await expect(log.sync()).rejects.toThrow('opened by another node');
  expect(await countOf(successor)).toBe(1);
  expect(await server.query('select log from warren.batches', database)).toEqual([{ log: 'log' }]);
});

test('a read is bounded by its bytes, and shares those of a message that is in memory', async () => {
  const { log } = await setUp();
  const body = randomBytes(3 * MIB);
  const message = Message.create({ body });
  const copies = [...'ab'].map((owner) => log.append(owner, message, true, Infinity));
  const others = addMany(log, 10, randomBytes(100_000));
  await log.sync();
  expect(await log.readUpTo(others, 350_000)).toHaveLength(3);
  const [[first], [second]] = await Promise.all(copies.map((one) => log.readUpTo([one], 1)));
  expect(first.body.equals(body)).toBe(true);
  expect(second.data.buffer === first.data.buffer).toBe(true);
});

test('reads leave most connections to the writes, which wait for a slow database', async () => {
  const { database, log, events } = await setUp({ timeout: 2000 });
  const positions = addMany(log, 50, 'stored');
  await log.sync();
  const unlock = await lock(database, 'batches');
  const reads = Promise.all(positions.map((position) => log.read([position])));
  add(log, 'waiting');
  const written = log.sync();
  const overdue = () => waitingIn(database, "now() - query_start > interval '2.5 s'");
  await expect.poll(overdue, PATIENTLY).toHaveLength(4);
  expect(await waitingIn(database)).toHaveLength(4);
  await unlock();
  await Promise.all([reads, written]);
  expect(events.failing).not.toHaveBeenCalled();
});

test('a statement that has timed out is ended on the server', async () => {
  const { database, storage } = await setUp({ timeout: 3000 });
  await server.query(
    `create function slow() returns trigger language plpgsql
      as 'begin perform pg_sleep(600); return new; end';
    create trigger slow before insert on warren.catalog for each row execute function slow()`,
    database,
  );
  const version = await catalogVersion(database);
  const commit = () => storage.clusterStore.commitCatalog(version, [['key', 'value']]);
  await expect(commit()).rejects.toThrow('has not answered in time');
  const sleeping = () => server.query("select from pg_stat_activity where wait_event = 'PgSleep'");
  await expect.poll(sleeping, PATIENTLY).toEqual([]);
  await server.query('drop trigger slow on warren.catalog', database);
  expect(await commit()).toBe(true);
});

test('a reserved catalog takes only the commit of its reserver, until that or its expiry', async () => {
  const { database, storage } = await setUp();
  const [ours, theirs] = [storage, (await setUp({ database })).storage].map(
    (one) => one.clusterStore,
  );
  const version = await catalogVersion(database);
  expect(await ours.reserveCatalog(600_000)).toBe(true);
  expect(await theirs.reserveCatalog(600_000)).toBe(false);
  expect(await theirs.commitCatalog(version, [['key', 'theirs']])).toBe(false);
  expect(await ours.commitCatalog(version, [['key', 'ours']])).toBe(true);
  expect(await theirs.reserveCatalog(0.5)).toBe(true);
  await expect.poll(() => ours.commitCatalog(version + 1, [['key', 'again']])).toBe(true);
});

test('large messages go to `pg` uncopied, with the small ones between them', async () => {
  const { log } = await setUp();
  const lastValues = [];
  watchStatements((name, values) => name === 'write' && lastValues.push(values.at(-1)));
  const sizes = [40_000, 10, 10, 50_000, 3 * MIB];
  const messages = sizes.map((size) => Message.create({ body: randomBytes(size) }));
  const positions = messages.map((message) => log.append('owner', message, true, Infinity));
  await log.sync();
  const sent = lastValues.flatMap(({ buffers }) => buffers);
  const read = await log.read(positions);
  for (const [at, { data, body }] of messages.entries()) {
    expect([sent[at].buffer === data.buffer, read[at].body.equals(body)]).toEqual([true, true]);
  }
});

test('logs that wait for the database take a third of the memory, and start in turns', async () => {
  const { open, events, memory } = await setUp();
  const logs = await Promise.all([...'abcdefgh'].map(open));
  const body = Buffer.alloc(MIB);
  for (const log of logs.slice(1)) addMany(log, 3, body);
  expect(events.congested).not.toHaveBeenCalled();
  addMany(logs[0], 1, body);
  expect(events.congested.mock.calls).toEqual([[true]]);

  let turn = 0;
  const count = () => {
    turn++;
    counting = setImmediate(count);
  };
  let counting = setImmediate(count);
  onTestFinished(() => clearImmediate(counting));
  const turns = [];
  const { values } = WritePart.prototype;
  const spy = vi.spyOn(WritePart.prototype, 'values').mockImplementation(function () {
    turns.push(turn);
    return values.call(this);
  });
  onTestFinished(() => spy.mockRestore());
  await Promise.all(logs.map((log) => log.sync()));
  expect(new Set(turns).size).toBe(8);
  expect(memory.used).toBe(0);
});
