import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connect, publish, put, scratchDirectory, setUp } from '../../support/broker.js';

// amqplib has no methods for transactions, whose messages are all routed in one turn.
const TX_SELECT = (90 << 16) | 10;
const TX_COMMIT = (90 << 16) | 20;

const read = (path) => (existsSync(path) ? readFileSync(path, 'utf8') : '');
const records = (path) =>
  read(path)
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

async function setUpFile(file) {
  const directory = join(scratchDirectory(), 'traces');
  const tracing = { directory, files: [{ name: 't', format: 'json', ...file }] };
  const { broker, ch } = await setUp({ plugins: { tracing } });
  await ch.assertQueue('q');
  return { broker, ch, directory, path: join(directory, 't.log') };
}

test('a JSON file has the events that match its pattern, with payloads cut short', async () => {
  const { broker, ch, path } = await setUpFile({ pattern: '*.q', maxPayloadBytes: 3 });
  const headers = { bytes: Buffer.from('hi'), big: { '!': 'long', value: 2n ** 60n } };
  await put(ch, 'q', ['abcdef'], { messageId: 'm', headers });
  await ch.get('q', { noAck: true });
  await broker.close();
  expect(records(path)).toMatchObject([
    {
      type: 'received',
      queue: 'q',
      user: 'guest',
      routing_keys: ['q'],
      properties: { message_id: 'm', headers: { bytes: btoa('hi'), big: String(2n ** 60n) } },
      payload: btoa('abc'),
      payload_bytes: 6,
    },
    { type: 'acked', message_id: 'm' },
  ]);
  expect(statSync(path).mode & 0o077).toBe(0);
});

test('nothing in a message can pass for a line of a text file', async () => {
  const { broker, ch, path } = await setUpFile({ format: 'text', pattern: 'publish.#' });
  await publish(ch, '', 'k\nUser: "root"', 'one\nUser: "root"\x1b[2J');
  await broker.close();
  expect(read(path)).toContain(': Message published\n');
  expect(read(path).match(/^User:.*/gm)).toEqual(['User:           "guest"']);
  expect(read(path)).not.toContain('\x1b');
});

test('full files rotate, and only so many are kept', async () => {
  const file = { pattern: 'publish.#', maxFileBytes: 2000, keep: 2 };
  const { broker, ch, directory, path } = await setUpFile(file);
  const bodies = Array.from({ length: 50 }, (_, index) => String(index));
  await put(ch, 'q', bodies);
  await broker.close();
  expect(readdirSync(directory).sort()).toEqual(['t.log', 't.log.1', 't.log.2']);
  const paths = [`${path}.2`, `${path}.1`, path];
  for (const one of paths) expect(statSync(one).size).toBeLessThanOrEqual(2000);
  const kept = paths.flatMap(records).map(({ payload }) => atob(payload));
  expect(kept).toEqual(bodies.slice(-kept.length));
});

test('a file that cannot be written harms no client, and later tells what it missed', async () => {
  const { broker, ch, directory, path } = await setUpFile({ pattern: 'publish.#' });
  writeFileSync(directory, 'in the way');
  expect(await put(ch, 'q', 'ab')).toEqual(['ack', 'ack']);
  await expect.poll(async () => (await broker.command('list_traces')).rows[0].skipped).toBe(2);
  rmSync(directory);
  await put(ch, 'q', 'c');
  await broker.close();
  expect(records(path)).toMatchObject([{ payload: btoa('c') }, { type: 'skipped', events: 2 }]);
});

test('a burst that outruns the disk is cut short and counted, not buffered', async () => {
  const { broker, path } = await setUpFile({ pattern: 'publish.#', maxPayloadBytes: 1024 * 1024 });
  const ch = await (await connect(broker)).createChannel();
  await ch.rpc(TX_SELECT, {}, TX_SELECT + 1);
  for (let count = 0; count < 20; count++) ch.sendToQueue('q', Buffer.alloc(1024 * 1024));
  await ch.rpc(TX_COMMIT, {}, TX_COMMIT + 1);
  await broker.close();
  const written = records(path);
  expect(written.length).toBeLessThan(10);
  expect(written.at(-1)).toMatchObject({ type: 'skipped', events: 21 - written.length });
});

test('a trace that a command adds lasts across a restart, until it is deleted', async () => {
  const config = { plugins: { tracing: {} }, data: scratchDirectory() };
  const first = await setUp(config);
  const idle = first.broker.footprint();
  const add = (name) => first.broker.command('add_trace', name, '--format', 'json');
  const { data } = await add('t');
  await expect(add('t')).rejects.toThrow(/exists already/);
  await expect(add('../t')).rejects.toThrow(/name: use 1 to 64 of/);
  await first.broker.close();

  const { broker, ch } = await setUp(config);
  await put(ch, 'nowhere', 'a');
  await broker.command('delete_trace', 't');
  expect(records(data.path).map(({ type }) => type)).toEqual(['published', 'unroutable']);
  expect(broker.footprint().hooks).toBe(idle.hooks);
});
