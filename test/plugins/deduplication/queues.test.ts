import { describe, expect, test } from 'vitest';
import { collect, connect, drain, publish, scratchDirectory, texts } from '../../support/broker.js';
import {
  declare,
  declareWithGrave,
  into,
  numbers,
  QUORUM,
  ready,
  take,
} from '../queue-classic/queues.js';
import { setUpWatched } from '../queue-classic/watched-storage.js';
import { FOR_AN_HOUR, HOUR, send, setUp, WHILE_QUEUED } from './set-up.js';

describe.each([
  ['for an hour', FOR_AN_HOUR],
  ['while queued', WHILE_QUEUED],
])('remembering %s', (_, args) => {
  test('a duplicate is confirmed and dropped', async () => {
    const { ch, table } = await setUp();
    await declare(ch, 'q', args);
    expect(await send(ch, 'abab')).toEqual(['ack', 'ack', 'ack', 'ack']);
    expect(await table('list_deduplication')).toEqual([['queue', 'q', 2, 2]]);
    expect(await drain(ch, 'q')).toEqual(['a', 'b']);
  });

  test('the header goes before message-id, and a message with neither always gets in', async () => {
    const { ch } = await setUp();
    await declare(ch, 'q', args);
    const header = (id) => ({ headers: { 'x-deduplication-header': id } });
    await send(ch, 'ab', header(7));
    await send(ch, 'cd', header(`${'x'.repeat(5000)}1`));
    await send(ch, 'ef', header(`${'x'.repeat(5000)}2`));
    await send(ch, 'gh', header(Buffer.of(0xff)));
    await send(ch, 'ij', header(Buffer.of(0xfe)));
    await send(ch, 'kk', { messageId: undefined });
    await send(ch, 'll', { messageId: '' });
    expect((await drain(ch, 'q')).join('')).toBe('acegikkll');
  });

  test('a refused message does not count as seen', async () => {
    const { ch } = await setUp();
    await declare(ch, 'q', { ...args, 'x-max-length': 1, 'x-overflow': 'reject-publish' });
    expect(await send(ch, 'abba')).toEqual(['ack', 'nack', 'nack', 'ack']);
    await drain(ch, 'q');
    await send(ch, 'b');
    expect(await drain(ch, 'q')).toEqual(['b']);
  });

  test('a transaction counts when it is committed', async () => {
    const { broker, ch } = await setUp();
    await declare(ch, 'q', args);
    const tx = await (await connect(broker)).createChannel();
    // amqplib has no methods for transactions, so these are tx.select, rollback and commit.
    const call = (method) => tx.rpc((90 << 16) | method, {}, (90 << 16) | (method + 1));
    const sendAll = (ids) => {
      for (const id of ids) tx.sendToQueue('q', Buffer.from(id), { messageId: id });
    };
    await call(10);
    sendAll('ab');
    await call(30);
    sendAll('bcb');
    await call(20);
    await send(ch, 'abc');
    expect(await drain(ch, 'q')).toEqual(['b', 'c', 'a']);
  });

  test('a duplicate is confirmed only once the first is durable', async () => {
    const { broker, ch, log } = await setUpWatched();
    await broker.enable('deduplication');
    await declare(ch, 'q', args);
    const other = await (await connect(broker)).createConfirmChannel();
    let synced;
    log.disk = new Promise((resolve) => {
      synced = resolve;
    });
    const events = [];
    void send(ch, 'a');
    await expect.poll(() => ready(ch, 'q')).toBe(1);
    const duplicate = send(other, 'a').then(() => events.push('confirmed'));
    await expect
      .poll(async () => (await broker.command('list_deduplication')).rows[0].dropped)
      .toBe(1);
    await ready(other, 'q');
    events.push('synced');
    synced();
    await duplicate;
    expect(events).toEqual(['synced', 'confirmed']);
  });

  test('x-cache-size has the oldest ids forgotten', async () => {
    const { ch } = await setUp();
    await declare(ch, 'q', { ...args, 'x-cache-size': 2 });
    await send(ch, 'abccba');
    expect((await drain(ch, 'q')).join('')).toBe('abca');
  });

  test.for([{}, QUORUM])('ids outlast a restart as their messages do: %o', async (type) => {
    const config = { data: scratchDirectory() };
    const first = await setUp(config);
    await declare(first.ch, 'q', { ...args, ...type });
    await send(first.ch, numbers(1000));
    await send(first.ch, ['transient'], { persistent: false });
    await first.broker.close();

    const { ch } = await setUp(config);
    const messages = await collect(ch, 'q', {});
    await send(ch, [...numbers(1000), 'transient', 'new']);
    await expect.poll(() => texts(messages)).toEqual([...numbers(1000), 'transient', 'new']);
  });

  test('ids outlast disabling the plugin, but not their queue', async () => {
    const { broker, ch, log } = await setUpWatched();
    await broker.enable('deduplication');
    await declare(ch, 'q', args);
    await send(ch, 'a');
    await broker.disable('deduplication');
    await send(ch, 'bb');
    await broker.enable('deduplication');
    await send(ch, 'ac');
    expect((await drain(ch, 'q')).join('')).toBe('abbc');
    await ch.deleteQueue('q');
    expect(log.positions.size).toBe(0);
  });

  test('a dead letter that comes round again, or is replayed, is no duplicate', async () => {
    const { ch, ctl } = await setUp();
    await declare(ch, 'wait', { ...into('q'), 'x-message-ttl': 0 });
    await declare(ch, 'q', { ...args, ...into('wait') });
    await send(ch, 'a');
    for (let round = 0; round < 3; round++) ch.reject(await take(ch, 'q'), false);
    ch.ack(await take(ch, 'q'));
    await send(ch, 'c', { headers: { 'x-death': [{ queue: 'q' }] } });
    await ctl('replay_messages', 'q');
    expect(await drain(ch, 'q')).toEqual(['c']);

    await ch.deleteQueue('q');
    await declareWithGrave(ch, args);
    await send(ch, 'b');
    ch.reject(await take(ch, 'q'), false);
    await expect.poll(() => ready(ch, 'grave')).toBe(1);
    await ctl('move_messages', 'grave', 'q', '--all');
    expect(await drain(ch, 'q')).toEqual(['b']);
  });
});

test('x-cache-ttl counts from the first arrival, whether or not that is consumed', async () => {
  const { broker, ch, log } = await setUpWatched();
  await broker.enable('deduplication');
  await declare(ch, 'q', FOR_AN_HOUR);
  const messages = await collect(ch, 'q');
  await send(ch, 'a');
  await broker.clock.advance(0.9 * HOUR);
  await send(ch, 'ab');
  await broker.clock.advance(0.1 * HOUR);
  await send(ch, 'bac');
  await expect.poll(() => texts(messages)).toEqual([...'abac']);
  await broker.clock.advance(2 * HOUR);
  expect(log.positions.size).toBe(0);
});

test.for([
  ['an ack', async ({ ch }) => ch.ack(await ch.get('q'))],
  ['a reject', async ({ ch }) => ch.reject(await ch.get('q'), false)],
  ['a purge', ({ ch }) => ch.purgeQueue('q')],
  ['expiry', ({ broker }) => broker.clock.advance(HOUR)],
  ['an operator', ({ ctl }) => ctl('delete_messages', 'q', '--all')],
])('without x-cache-ttl an id is free after %s, and not after a requeue', async ([, remove]) => {
  const rig = await setUp({ plugins: { 'queue-classic': { memoryBudget: 0 } } });
  const { ch } = rig;
  await declare(ch, 'q', { ...WHILE_QUEUED, 'x-message-ttl': HOUR });
  await send(ch, 'a');
  const first = await ch.get('q');
  await send(ch, 'a');
  ch.nack(first);
  await send(ch, 'a');
  expect(await ready(ch, 'q')).toBe(1);
  await remove(rig);
  await publish(ch, '', 'q', 'again', { messageId: 'a' });
  expect(await drain(ch, 'q')).toEqual(['again']);
});

test('an evicted delivery keeps its id until it leaves the queue', async () => {
  const { ch, ctl, table } = await setUp({ limits: { memory: 64 * 1024 } });
  const ids = numbers(200);
  const remembered = async () => (await table('list_deduplication'))[0]?.[2];
  await declare(ch, 'q');
  const held = await collect(ch, 'q', { consumerTag: 'holder' });
  await send(ch, ids, { persistent: false });
  await expect.poll(() => held.length).toBe(200);
  await ch.cancel('holder');
  await ctl('set_policy', 'p', '^q$', { 'message-deduplication': true });
  await expect.poll(remembered).toBe(200);
  ch.ack(held[0]);
  ch.reject(held[1], false);
  ch.reject(held[2], true);
  await ready(ch, 'q');
  await send(ch, ids);
  expect(await drain(ch, 'q')).toEqual(['2', '0', '1']);
  ch.ackAll();
  await expect.poll(remembered).toBe(0);
});

test('a policy starts, changes and ends it on a live queue', async () => {
  const { broker, ch, ctl, table } = await setUp();
  const policy = (rest) =>
    ctl('set_policy', 'p', '^q$', { 'message-deduplication': true, ...rest });
  await declare(ch, 'q');
  await send(ch, 'aa');
  await policy({});
  await expect.poll(() => table('list_deduplication')).toEqual([['queue', 'q', 2, 0]]);
  await ch.get('q', { noAck: true });
  await send(ch, 'a');
  await policy({ 'cache-ttl': HOUR });
  await send(ch, 'bb');
  await policy({ 'cache-ttl': 3 * HOUR });
  await broker.clock.advance(2 * HOUR);
  await send(ch, 'b');
  await ctl('clear_policy', 'p');
  await send(ch, 'cc');
  expect((await drain(ch, 'q')).join('')).toBe('abcc');
});

test.for([
  ['message-deduplication', 'yes'],
  ['cache-ttl', 0],
  ['cache-size', 1.5],
])('%s cannot be %o', async ([key, value]) => {
  const { ch, ctl, table } = await setUp();
  await expect(ctl('set_policy', 'p', '.', { [key]: value })).rejects.toThrow(`valid ${key}`);
  const declaring = declare(ch, 'q', { ...WHILE_QUEUED, [`x-${key}`]: value });
  await expect(declaring).rejects.toThrow(/406.*expected/);
  expect(await table('list_queues')).toEqual([]);
});
