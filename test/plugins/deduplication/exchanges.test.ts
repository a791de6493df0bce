import { expect, test, vi } from 'vitest';
import { SeenIds } from '../../../plugins/deduplication/seen-ids.js';
import { openRaw } from '../../support/amqp.js';
import { drain, scratchDirectory } from '../../support/broker.js';
import { callsPerTurn } from '../../support/turns.js';
import { declare, numbers } from '../queue-classic/queues.js';
import { setUpWatched } from '../queue-classic/watched-storage.js';
import { FOR_AN_HOUR, HOUR, send, setUp } from './set-up.js';

const viaX = { exchange: 'x' };

async function fanOut(ch, queues, type = 'fanout', args = FOR_AN_HOUR) {
  await ch.assertExchange('x', type, { arguments: args });
  for (const [name, queueArgs] of Object.entries(queues)) {
    await declare(ch, name, queueArgs);
    await ch.bindQueue(name, 'x', 'q');
  }
}

test.for([
  ['topic', FOR_AN_HOUR],
  ['x-message-deduplication', { 'x-cache-size': '100', 'x-cache-persistence': 'disk' }],
])('a %s exchange routes each id once, through a restart', async ([type, args]) => {
  const config = { data: scratchDirectory() };
  const first = await setUp(config);
  await fanOut(first.ch, { one: {}, two: {} }, type, args);
  await send(first.ch, 'aba', viaX);
  expect(await drain(first.ch, 'one')).toEqual(['a', 'b']);
  await first.broker.close();

  const { ch } = await setUp(config);
  await send(ch, 'bc', viaX);
  expect(await drain(ch, 'one')).toEqual(['c']);
  expect(await drain(ch, 'two')).toEqual(['a', 'b', 'c']);
});

test('an unroutable message is returned and not seen, and a duplicate is not returned', async () => {
  const { ch } = await setUp();
  const returned = [];
  ch.on('return', ({ content }) => returned.push(String(content)));
  await fanOut(ch, {});
  await send(ch, 'aa', { ...viaX, mandatory: true });
  await fanOut(ch, { q: {} });
  await send(ch, 'aa', { ...viaX, mandatory: true });
  expect(await drain(ch, 'q')).toEqual(['a']);
  expect(returned).toEqual(['a', 'a']);
});

test('a message in a transaction is checked at the commit, so a rollback leaves no id', async () => {
  const { broker, ch } = await setUp();
  await fanOut(ch, { q: {} });
  const client = await openRaw(broker);
  await client.call(1, 'tx.select');
  const properties = { headers: { 'x-deduplication-header': 'a' } };
  for (const end of ['rollback', 'commit']) {
    for (const body of [end, 'again']) client.publish(1, { exchange: 'x', body, properties });
    await client.call(1, `tx.${end}`);
  }
  expect(await drain(ch, 'q')).toEqual(['commit']);
});

test('what one queue refuses can be sent again, and a queue that deduplicates gets it once', async () => {
  const { ch } = await setUp();
  const small = { 'x-max-length': 1, 'x-overflow': 'reject-publish' };
  await fanOut(ch, { small, plain: {}, careful: FOR_AN_HOUR });
  expect(await send(ch, 'ab', viaX)).toEqual(['ack', 'nack']);
  await drain(ch, 'small');
  expect(await send(ch, 'bb', viaX)).toEqual(['ack', 'ack']);
  expect(await drain(ch, 'small')).toEqual(['b']);
  expect(await drain(ch, 'plain')).toEqual(['a', 'b', 'b']);
  expect(await drain(ch, 'careful')).toEqual(['a', 'b']);
});

test('an exchange behind another drops duplicates on its own branch only', async () => {
  const { ch, ctl } = await setUp();
  await fanOut(ch, { behind: {} }, 'fanout', {});
  await ctl('set_policy', 'p', '^x$', { 'message-deduplication': true });
  await declare(ch, 'beside');
  await ch.bindQueue('beside', 'amq.fanout', '');
  await ch.bindExchange('x', 'amq.fanout', '');
  await send(ch, 'aa', { exchange: 'amq.fanout' });
  expect(await drain(ch, 'behind')).toEqual(['a']);
  expect(await drain(ch, 'beside')).toEqual(['a', 'a']);
  expect((await ctl('explain_route', 'amq.fanout')).text).toContain('deduplication may drop');
});

test('two exchanges on its way each remember a message', async () => {
  const { ch, table } = await setUp();
  await fanOut(ch, { q: {} });
  await ch.assertExchange('front', 'fanout', { arguments: FOR_AN_HOUR });
  await ch.bindExchange('x', 'front', '');
  for (const exchange of ['front', 'x', 'front']) await send(ch, 'a', { exchange });
  expect(await drain(ch, 'q')).toEqual(['a']);
  expect((await table('list_deduplication')).map((row) => row[3])).toEqual([1, 1]);
});

test('a delayed message is checked as it arrives, and not again when it is due', async () => {
  const { broker, ch } = await setUp({ plugins: { 'delayed-message': {} } });
  await fanOut(ch, { q: {} }, 'x-delayed-message', { ...FOR_AN_HOUR, 'x-delayed-type': 'direct' });
  await send(ch, 'aab', { ...viaX, headers: { 'x-delay': HOUR / 2 } });
  await broker.clock.advance(HOUR / 2 + 1000);
  await expect.poll(async () => (await ch.checkQueue('q')).messageCount).toBe(2);
  expect(await drain(ch, 'q')).toEqual(['a', 'b']);
});

const setPolicy = (broker) =>
  broker.command('set_policy', 'p', '^x$', '{"message-deduplication": true}');

test('clearing a policy removes its many ids in several turns', async () => {
  const { broker, ch, log } = await setUpWatched();
  await broker.enable('deduplication');
  await fanOut(ch, { q: {} }, 'fanout', {});
  await setPolicy(broker);
  await send(ch, numbers(300), viaX);
  await ch.purgeQueue('q');
  expect(log.positions.size).toBe(300);
  const most = callsPerTurn(log, 'remove', 0.2);
  await broker.command('clear_policy', 'p');
  await expect.poll(() => log.positions.size).toBe(0);
  expect(most()).toBeLessThan(100);
});

test('the ids of a cleared policy stay forgotten if a stop cuts their removal short', async () => {
  const data = scratchDirectory();
  const before = await setUp({ data });
  await fanOut(before.ch, { q: {} }, 'fanout', {});
  await setPolicy(before.broker);
  await send(before.ch, 'ab', viaX);
  vi.spyOn(SeenIds.prototype, 'drain').mockImplementationOnce(() => {
    throw new Error('stopped');
  });
  await before.ctl('clear_policy', 'p');
  await before.broker.close();

  const { broker } = await setUp({ data });
  await setPolicy(broker);
  await broker.close();
  // Only after a start do publishers wait until the ids are loaded.
  const { ch } = await setUp({ data });
  await send(ch, 'aac', viaX);
  expect(await drain(ch, 'q')).toEqual([...'abac']);
});
