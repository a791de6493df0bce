import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Message } from 'warrenmq';
import { storageContract } from 'warrenmq/testing';
import { PostgresStorage } from '../../../plugins/storage-postgres/storage.js';
import { drain, openChannel, put, startBroker } from '../../support/broker.js';
import { Postgres } from '../../support/postgres.mjs';
import { startProcess } from '../../support/process.js';

let server: Postgres;
beforeAll(async () => {
  server = await Postgres.start();
});
afterAll(() => server.remove());

const configFor = (url) => ({ plugins: { 'storage-postgres': { url } } });
const newConfig = async () => configFor(server.url(await server.createDatabase()));

async function openStorage(database) {
  const storage = new PostgresStorage(
    { url: [server.url(database)], connections: 2, timeout: 30_000, allowOff: [] },
    console,
    (reason) => expect.fail(reason),
  );
  onTestFinished(() => storage.close());
  await storage.prepare();
  return storage;
}

const open = (storage, name = 'log') => storage.openLog(name, { congested() {}, failing() {} });
const add = (log, body) => log.append('owner', Message.create({ body }), true, Infinity);

async function contentOf(log) {
  const entries = [];
  await log.replay((_, entry) => entries.push(entry));
  const messages = await log.read(entries.map(({ position }) => position));
  return entries.map((entry, at) => ({ ...entry, body: messages[at].body.toString() }));
}

describe('the contract', () => storageContract(test, { config: newConfig, durable: true }));

test('a log that is opened again has all that was synced, whatever was done to it', async () => {
  const storage = await openStorage(await server.createDatabase());
  const actions = ['add', 'add', 'share', 'remove', 'remove', 'note', 'sync', 'crash'];
  const step = fc.tuple(fc.constantFrom(...actions), fc.nat());
  let logs = 0;
  const property = fc.asyncProperty(
    fc.array(step, { maxLength: 60, size: 'max' }),
    async (steps) => {
      const name = `log-${logs++}`;
      const model = [];
      let message = Message.create({ body: 'first' });
      let log = await open(storage, name);
      for (const [action, number] of [...steps, ['crash']]) {
        const at = number % model.length;
        if (action === 'add') message = Message.create({ body: `${number}` });
        if (action === 'add' || action === 'share') {
          const position = log.append('owner', message, true, Infinity);
          model.push({ position, body: message.body.toString(), deliveries: 0 });
        } else if (action === 'remove' && model[at]) log.remove(model.splice(at, 1)[0].position);
        else if (action === 'note' && model[at]) {
          log.annotate(model[at].position, ++model[at].deliveries, 0);
        } else if (action === 'sync') void log.sync();
        else if (action === 'crash') {
          await log.sync();
          log = await open(storage, name);
          expect(await contentOf(log)).toMatchObject(
            model.map((one) => ({ ...one, doubtful: true })),
          );
        }
      }
    },
  );
  await fc.assert(property, { seed: 8, numRuns: 25 });
});

test('a message that is removed before its write is left out of the row', async () => {
  const database = await server.createDatabase();
  const storage = await openStorage(database);
  const log = await open(storage);
  const [first, , last] = ['a', 'b', 'c'].map((letter) => add(log, letter.repeat(50_000)));
  log.remove(first);
  log.remove(last);
  await log.sync();
  const rows = await server.query('select octet_length(data) from warren.batches', database);
  expect(rows).toEqual([{ octet_length: expect.closeTo(50_000, -3) }]);
  expect(await contentOf(await open(storage))).toMatchObject([{ body: 'b'.repeat(50_000) }]);
});

test('opening a log fences its earlier holder', async () => {
  const database = await server.createDatabase();
  const earlier = await open(await openStorage(database));
  const kept = add(earlier, 'kept');
  await earlier.sync();
  const later = await open(await openStorage(database));
  earlier.remove(kept);
  add(earlier, 'too late');
  await expect(earlier.sync()).rejects.toThrow('opened by another node');
  await later.close();
  expect(await contentOf(await open(await openStorage(database)))).toMatchObject([
    { body: 'kept' },
  ]);
});

test('rows go with their last entry, and one old message pins little', async () => {
  const database = await server.createDatabase();
  const storage = await openStorage(database);
  const log = await open(storage);
  const bodies = Array.from({ length: 4000 }, () => randomBytes(500).toString('hex'));
  const positions = bodies.map((body) => add(log, body));
  await log.sync();
  log.annotate(positions[1500], 3, 0);
  for (const [at, position] of positions.entries()) if (at !== 1500) log.remove(position);
  const sizes = () =>
    server.query('select octet_length(data) as size from warren.batches', database);
  await expect.poll(sizes, { interval: 250, timeout: 60_000 }).toEqual([{ size: 1010 }]);
  await log.close();
  const left = { position: positions[1500], body: bodies[1500], deliveries: 3 };
  expect(await contentOf(await open(storage))).toMatchObject([left]);
});

test('a row is not written anew while its messages are still needed by one owner of many', async () => {
  const database = await server.createDatabase();
  const log = await open(await openStorage(database));
  const messages = Array.from({ length: 50 }, () => Message.create({ body: randomBytes(500) }));
  const copies = messages.map((message) =>
    [...'abcdef'].map((owner) => log.append(owner, message, true, Infinity)),
  );
  await log.sync();
  // The row of these is compacted in the same round as the first would be.
  const others = messages.map(({ body }) => add(log, body));
  await log.sync();
  for (const position of [...copies.flatMap((six) => six.slice(1)), ...others.slice(1)]) {
    log.remove(position);
  }
  const counts = 'select octet_length(entries) / 27 as entries from warren.batches order by first';
  await expect
    .poll(() => server.query(counts, database), { interval: 250, timeout: 60_000 })
    .toMatchObject([{}, { entries: 1 }]);
  expect(await server.query(counts, database)).toEqual([{ entries: 300 }, { entries: 1 }]);
  await log.close();
});

test('the rows of messages that were confirmed singly are merged, while they are in use', async () => {
  const database = await server.createDatabase();
  const storage = await openStorage(database);
  const log = await open(storage);
  // Of every three, one is removed before the merge and one during it.
  const model = [];
  for (let number = 0; number < 3300; number++) {
    const body = `${number}`.padStart(4);
    model.push({ position: add(log, body), body, deliveries: number % 7 });
    log.annotate(model.at(-1).position, number % 7, 0);
    await log.sync();
  }
  const third = (rest) => model.filter((_, at) => at % 3 === rest);
  for (const { position } of third(0)) log.remove(position);
  const [doomed, kept] = [third(1), third(2)];
  const rows = async () =>
    (await server.query('select from warren.batches where length(entries) > 27', database)).length;
  do {
    // If most rows were emptied, too few would be left to merge.
    if (doomed.length > 800) for (const { position } of doomed.splice(0, 5)) log.remove(position);
    const positions = new Set(kept.map(({ position }) => position));
    const content = await contentOf(log);
    expect(content.filter(({ position }) => positions.has(position))).toMatchObject(kept);
  } while ((await rows()) === 0);
  for (const { position } of doomed) log.remove(position);
  await log.close();
  expect(await contentOf(await open(storage))).toMatchObject(kept);
  expect((await server.query('select from warren.batches', database)).length).toBeLessThan(800);
});

test('a commit whose wait for the standby is cancelled is not reported as durable', async () => {
  const log = await open(await openStorage(await server.createDatabase()));
  const requireStandby = async (names) => {
    await server.query(`alter system set synchronous_standby_names = '${names}'`);
    await server.query('select pg_reload_conf()');
  };
  const cancel = "select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'";
  await requireStandby('absent');
  try {
    // The setting counts only once the checkpointer has seen it, and until then a sync succeeds.
    let outcome = 'durable';
    const cancelled = async () => {
      if (outcome === 'durable') {
        outcome = 'waiting';
        add(log, 'doubtful');
        void log
          .sync()
          .then(() => 'durable', String)
          .then((text) => {
            outcome = text;
          });
      }
      await server.query(cancel);
      return outcome;
    };
    await expect.poll(cancelled).toContain('canceling wait for synchronous replication');
  } finally {
    await requireStandby('');
  }
  await expect.poll(() => log.sync().then(() => 'durable', String)).toBe('durable');
});

test('a broker keeps confirmed messages over a crash, and goes on after PostgreSQL restarts', async () => {
  const config = await newConfig();
  const first = await startProcess(config);
  let ch = await openChannel(first);
  await ch.assertQueue('jobs');
  expect(await put(ch, 'jobs', 'ab', { persistent: true })).toEqual(['ack', 'ack']);
  await server.control('stop', '-m', 'fast');
  expect(await put(ch, 'jobs', '?', { persistent: true })).toEqual(['nack']);
  await server.control('start');
  await expect.poll(() => put(ch, 'jobs', 'c', { persistent: true })).toEqual(['ack']);
  await first.stop('SIGKILL');
  ch = await openChannel(await startProcess(config));
  expect((await drain(ch, 'jobs')).join('')).toMatch(/^ab\??c$/);
});

test('the queues of a wide fan-out get their messages from the index, after a restart too', async () => {
  const config = { ...(await newConfig()), limits: { memory: 1024 * 1024 } };
  const first = await startBroker(config);
  let ch = await openChannel(first);
  const numbers = (length) => Array.from({ length }, (_, at) => `${at}`);
  const [queues, bodies] = [numbers(100), numbers(150)];
  for (const queue of queues) await ch.assertQueue(queue);
  await put(ch, '0', bodies, { persistent: true, CC: queues });
  expect(await drain(ch, '99')).toEqual(bodies);
  await first.close();
  ch = await openChannel(await startBroker(config));
  expect([await drain(ch, '0'), await drain(ch, '98'), await drain(ch, '99')]).toEqual([
    bodies,
    bodies,
    [],
  ]);
});

test('a start fails with the cause if the database is not there, or has another format', async () => {
  await expect(startBroker(configFor(server.url('absent')))).rejects.toThrow(
    'PostgreSQL: database "absent" does not exist',
  );
  const database = await server.createDatabase();
  await openStorage(database);
  await server.query('update warren.meta set format = 99', database);
  await expect(startBroker(configFor(server.url(database)))).rejects.toThrow('has format 99');
});

test('a start fails if the limits would let in a message that could not be read back', async () => {
  const limits = { messageSize: 256 * 1024 * 1024 };
  await expect(startBroker({ ...(await newConfig()), limits })).rejects.toThrow(
    'limits.messageSize can be at most 267386880 (255 MiB)',
  );
});
