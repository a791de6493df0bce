import fc from 'fast-check';
import { expect, test } from 'vitest';
import { jsonPieces } from 'warrenmq';
import { collect, connect, put } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { closing, operate } from '../../support/operations.js';

test('queues, channels and consumers show what clients are doing', async () => {
  const { ch, table } = await operate();
  await ch.assertQueue('jobs', { arguments: { 'x-single-active-consumer': true } });
  await ch.prefetch(1);
  await collect(ch, 'jobs', { consumerTag: 'first' });
  await collect(ch, 'jobs', { consumerTag: 'second' });
  await put(ch, 'jobs', 'abc');
  expect(await table('list_queues', 'messages,messages_ready', 'consumers')).toEqual([[3, 2, 2]]);
  expect(
    await table('list_channels', 'confirm', 'prefetch_count', 'messages_unacknowledged'),
  ).toEqual([[true, 1, 1]]);
  expect(await table('list_consumers', 'consumer_tag', 'activity_status')).toEqual([
    ['first', 'single_active'],
    ['second', 'waiting'],
  ]);
  expect(await table('list_connections', 'user', 'auth_mechanism', 'channels')).toEqual([
    ['guest', 'PLAIN', 1],
  ]);
});

test('a queue shows its exclusive consumer, and the timestamp of its oldest ready message', async () => {
  const { ch, table } = await operate();
  await ch.assertQueue('idle');
  await ch.assertQueue('jobs');
  await ch.prefetch(1);
  await collect(ch, 'jobs', { consumerTag: 'only', exclusive: true });
  for (const timestamp of [100, 200, 300]) ch.sendToQueue('jobs', Buffer.from('a'), { timestamp });
  await ch.waitForConfirms();
  const [[channel]] = await table('list_channels', 'pid');
  const columns = 'name,exclusive_consumer_pid,exclusive_consumer_tag,head_message_timestamp';
  expect(await table('list_queues', columns)).toEqual([
    ['idle', '', '', ''],
    ['jobs', channel, 'only', 200],
  ]);
  const [[one], [other]] = await table('list_queues', 'pid');
  expect(one).toMatch(/^<warren\.\S+>$/);
  expect(other).not.toBe(one);
});

test('an exclusive queue is not listed as durable, whatever was asked for', async () => {
  const { ch, table } = await operate();
  await ch.assertQueue('mine', { durable: true, exclusive: true });
  expect(await table('list_queues', 'durable', 'exclusive')).toEqual([[false, true]]);
});

test("bindings include the default exchange's, and a protocol's own queues stay hidden", async () => {
  const { ch, table } = await operate();
  await ch.assertQueue('jobs');
  await ch.bindQueue('jobs', 'amq.topic', 'a.#', { weight: 2 });
  await collect(ch, 'amq.rabbitmq.reply-to');
  expect(await table('list_queues', 'name')).toEqual([['jobs']]);
  expect(await table('list_consumers')).toEqual([]);
  expect(await table('list_bindings')).toEqual([
    ['', 'exchange', 'jobs', 'queue', 'jobs', []],
    ['amq.topic', 'exchange', 'jobs', 'queue', 'a.#', [['weight', 'long', 2]]],
  ]);
});

test.each(['colour', 'constructor'])('the column %s is refused', async (column) => {
  const { ctl } = await operate();
  await expect(ctl('list_queues', column)).rejects.toThrow(
    `Info key(s) ${column} are not supported`,
  );
});

test('a queue is purged, and deleted only if the conditions are met', async () => {
  const { ch, ctl, table } = await operate();
  await ch.assertQueue('jobs');
  await put(ch, 'jobs', 'ab');
  await expect(ctl('delete_queue', 'jobs', '--if-empty')).rejects.toThrow('not empty');
  await ctl('purge_queue', 'jobs');
  await put(ch, 'jobs', 'c');
  expect((await ctl('delete_queue', 'jobs')).text).toMatch('with 1 ready messages');
  expect(await table('list_queues')).toEqual([]);
});

test('a connection is closed by its pid, and its client hears the reason', async () => {
  const { broker, ctl, table } = await operate();
  const closed = closing(await connect(broker));
  const [kept, [pid]] = await table('list_connections', 'pid');
  await ctl('close_connection', pid, 'maintenance');
  expect(await closed).toMatch(/320.*maintenance/);
  expect(await table('list_connections', 'pid')).toEqual([kept]);
  expect((await ctl('close_all_connections', 'night')).text).toBe('Closed 1 connections');
});

test('the pieces of a reply add up to its JSON', () => {
  const long = fc
    .tuple(fc.jsonValue({ maxDepth: 1 }), fc.nat(1600))
    .map(([item, count]) => Array(count).fill(item));
  const field = fc.oneof(long, fc.jsonValue(), fc.constant(undefined));
  const property = fc.property(fc.dictionary(fc.string(), field), (result) => {
    expect([...jsonPieces({ result })].join('')).toBe(JSON.stringify({ result }));
  });
  fc.assert(property, fuzzing.runs(50));
});
