import { expect, test } from 'vitest';
import { PackedTail } from '../../../plugins/queue-classic/backlog/packed-tail.js';
import { collect, drain, openChannel, put, scratchDirectory, texts } from '../../support/broker.js';
import { operate } from '../../support/operations.js';
import { callsPerTurn } from '../../support/turns.js';
import { deaths, declare, declareWithGrave, numbers, QUORUM, ready, take } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const HOUR = 3_600_000;
const hourly = { 'x-retry-delay': HOUR };

/** Fails with the next message, and resolves with it once the broker knows. */
async function fail(ch) {
  const message = await ch.get('q');
  ch.nack(message);
  await ready(ch, 'q');
  return message;
}

async function expectBackAfter(hours, { broker, ch }) {
  await broker.clock.advance((hours - 0.1) * HOUR);
  expect(await ch.get('q')).toBe(false);
  await broker.clock.advance(0.1 * HOUR);
}

test.for([{}, QUORUM])(
  'a nacked or rejected message waits while others go on: %o',
  async (type) => {
    const { broker, ch } = await operate();
    await declare(ch, 'q', { ...type, ...hourly });
    await put(ch, 'q', 'abcd');
    await ch.prefetch(2);
    const messages = await collect(ch, 'q', {});
    await expect.poll(() => texts(messages)).toEqual(['a', 'b']);
    ch.nack(messages[0]);
    ch.reject(messages[1]);
    await expect.poll(() => texts(messages)).toEqual([...'abcd']);
    ch.ackAll();
    expect(await ready(ch, 'q')).toBe(2);
    await broker.clock.advance(HOUR);
    await expect.poll(() => texts(messages)).toEqual([...'abcdab']);
    expect(messages[4].fields.redelivered).toBe(true);
    expect(messages[4].properties.headers['x-delivery-count']).toBe(1);
  },
);

test('the wait grows up to its bound, and the delivery limit ends it', async () => {
  const rig = await operate();
  const { ch } = rig;
  const backOff = { 'x-retry-multiplier': 2.5, 'x-retry-max-delay': 4 * HOUR };
  await declareWithGrave(ch, { ...hourly, ...backOff, 'x-delivery-limit': 3 });
  await put(ch, 'q', 'a');
  for (const hours of [1, 2.5, 4]) {
    await fail(ch);
    await expectBackAfter(hours, rig);
  }
  await fail(ch);
  expect(deaths(await take(ch, 'grave'))).toEqual([['q', 'delivery_limit', 1]]);
});

test('a closed channel and basic.recover give a message back at once', async () => {
  const { broker, ch } = await operate();
  await declare(ch, 'q', hourly);
  await put(ch, 'q', 'a');
  const other = await openChannel(broker);
  await other.get('q');
  await other.close();
  expect(await ch.get('q')).toBeTruthy();
  await ch.recover();
  expect(await drain(ch, 'q')).toEqual(['a']);
});

test('the count and the wait outlast a restart', async () => {
  const config = { data: scratchDirectory() };
  const first = await operate(config);
  await declare(first.ch, 'q', { ...hourly, 'x-retry-multiplier': 2 });
  await put(first.ch, 'q', 'ab', { persistent: true });
  await fail(first.ch);
  await first.broker.close();

  const rig = await operate(config);
  expect(await drain(rig.ch, 'q')).toEqual(['b']);
  await expectBackAfter(1, rig);
  expect((await fail(rig.ch)).properties.headers['x-delivery-count']).toBe(1);
  await expectBackAfter(2, rig);
  expect(await drain(rig.ch, 'q')).toEqual(['a']);
});

test('thousands wait in the storage, and come back in their order', async () => {
  const { broker, ch } = await operate({ plugins: { 'queue-classic': { memoryBudget: 0 } } });
  await declare(ch, 'q', hourly);
  await put(ch, 'q', numbers(5000));
  const messages = await collect(ch, 'q', { consumerTag: 'c' });
  await expect.poll(() => messages.length).toBe(5000);
  await ch.cancel('c');
  ch.nackAll();
  expect(await ready(ch, 'q')).toBe(5000);
  await broker.clock.advance(HOUR + 1000);
  const again = await collect(ch, 'q');
  await expect.poll(() => texts(again)).toEqual(numbers(5000));
});

test('a waiting message can be browsed and moved', async () => {
  const { ch, ctl } = await operate();
  await declareWithGrave(ch, hourly);
  await put(ch, 'q', 'ab');
  await fail(ch);
  const { rows } = await ctl('browse_queue', 'q');
  expect(rows).toMatchObject([{ deliveries: 1, retry_at: expect.any(String) }, { retry_at: null }]);
  await ctl('move_messages', 'q', 'grave', String(rows[0].id));
  expect(await drain(ch, 'grave')).toEqual(['a']);
  expect(await ready(ch, 'q')).toBe(1);
});

test('a policy sets the delay of a live queue, and a wait that has begun runs its course', async () => {
  const rig = await operate();
  const { ch, ctl } = rig;
  await declare(ch, 'q');
  await put(ch, 'q', 'a');
  await ctl('set_policy', 'retry', '^q$', { 'retry-delay': HOUR });
  await fail(ch);
  await ctl('clear_policy', 'retry');
  await expectBackAfter(1, rig);
  await fail(ch);
  expect(await drain(ch, 'q')).toEqual(['a']);
});

test.for([
  ['retry-delay', -1],
  ['retry-delay', '5s'],
  ['retry-max-delay', 0.5],
  ['retry-multiplier', 0.5],
  ['group-header', ''],
  ['group-header', 7],
])('%s cannot be %o', async ([key, value]) => {
  const { ch, ctl } = await operate();
  await expect(ctl('set_policy', 'p', '.', { [key]: value })).rejects.toThrow(`valid ${key}`);
  await expect(declare(ch, 'q', { [`x-${key}`]: value })).rejects.toThrow(/406.*expected/);
});

test('retries that are packed are counted, keep their time over a restart, and can be purged', async () => {
  const config = { data: scratchDirectory(), limits: { memory: 0 } };
  const before = await operate(config);
  await declare(before.ch, 'q', hourly);
  await put(before.ch, 'q', numbers(300), { persistent: true });
  const failAll = async ({ ch }) => {
    const messages = await collect(ch, 'q', {});
    await expect.poll(() => texts(messages)).toEqual(numbers(300));
    await ch.cancel(messages[0].fields.consumerTag);
    ch.nackAll();
    await expect.poll(() => ready(ch, 'q')).toBe(300);
  };
  await failAll(before);
  await before.broker.close();
  const after = await operate(config);
  await expectBackAfter(1, after);
  await failAll(after);
  expect(await after.ch.purgeQueue('q')).toEqual({ messageCount: 300 });
  await after.broker.clock.advance(HOUR);
  expect(await after.ch.get('q')).toBe(false);
});

test('a purge of many waiting retries leaves other clients their turns', async () => {
  const { ch, log } = await setUpWatched({ memoryBudget: 0 });
  await declare(ch, 'q', hourly);
  await put(ch, 'q', numbers(3000));
  const messages = await collect(ch, 'q', {});
  await expect.poll(() => messages.length).toBe(3000);
  ch.nackAll();
  await expect.poll(() => ready(ch, 'q')).toBe(3000);
  const most = callsPerTurn(PackedTail.prototype, 'shift', 0.02);
  expect(await ch.purgeQueue('q')).toEqual({ messageCount: 3000 });
  expect(most()).toBeGreaterThan(0);
  expect(most()).toBeLessThan(2500);
  expect(log.positions.size).toBe(0);
});
