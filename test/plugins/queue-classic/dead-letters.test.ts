import { expect, test, vi } from 'vitest';
import { drain, publish, put, setUp } from '../../support/broker.js';
import { deaths, declare, declareWithGrave, into, QUORUM, ready, take } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const AT_LEAST_ONCE = { ...QUORUM, 'x-dead-letter-strategy': 'at-least-once' };
const reject = async (ch, queue) => ch.reject(await take(ch, queue), false);

async function declareFanout(ch, exchange, queues) {
  await ch.assertExchange(exchange, 'fanout');
  for (const queue of queues) await ch.bindQueue(queue, exchange, '');
}

test('a dead letter tells of its death, keeps BCC secret and loses its expiration', async () => {
  const { ch } = await setUp();
  await declareWithGrave(ch);
  await ch.bindQueue('q', 'amq.direct', 'key');
  const options = { CC: ['open'], BCC: ['blind'], expiration: 600_000, headers: { mine: 1 } };
  await publish(ch, 'amq.direct', 'key', 'a', options);
  await reject(ch, 'q');
  const { properties } = await take(ch, 'grave');
  expect(properties.expiration).toBeUndefined();
  expect(properties.headers).toEqual({
    mine: 1,
    CC: ['open'],
    'x-death': [
      {
        count: 1,
        reason: 'rejected',
        queue: 'q',
        time: { '!': 'timestamp', value: expect.any(Number) },
        exchange: 'amq.direct',
        'routing-keys': ['key', 'open'],
        'original-expiration': '600000',
      },
    ],
    'x-first-death-exchange': 'amq.direct',
    'x-first-death-queue': 'q',
    'x-first-death-reason': 'rejected',
    'x-last-death-exchange': 'amq.direct',
    'x-last-death-queue': 'q',
    'x-last-death-reason': 'rejected',
  });
});

test('without a routing key of its own, a dead letter goes by all its keys', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q', { 'x-dead-letter-exchange': 'amq.direct' });
  await declare(ch, 'grave');
  await ch.bindQueue('grave', 'amq.direct', 'blind');
  await put(ch, 'q', 'a', { BCC: ['blind'] });
  await reject(ch, 'q');
  expect((await take(ch, 'grave')).fields.routingKey).toBe('q');
});

test("a client's own x-death header is overwritten", async () => {
  const { ch } = await setUp();
  await declareWithGrave(ch, { 'x-message-ttl': 0 });
  await put(ch, 'q', 'a', { headers: { 'x-death': [{ queue: 'grave', count: 'many' }, 7] } });
  expect(deaths(await take(ch, 'grave'))).toEqual([['q', 'expired', 1]]);
});

test('a retry loop counts the deaths in each queue, newest first', async () => {
  const { ch } = await setUp();
  await declare(ch, 'work', into('wait'));
  await declare(ch, 'wait', { ...into('work'), 'x-message-ttl': 1 });
  await put(ch, 'work', 'a');
  for (let round = 0; round < 3; round++) await reject(ch, 'work');
  expect(deaths(await take(ch, 'work'))).toEqual([
    ['wait', 'expired', 3],
    ['work', 'rejected', 3],
  ]);
});

test('every count stays a long on the wire, as Java clients expect', async () => {
  let encoded = '';
  const observer = {
    name: 'observer',
    setup: (ctx) =>
      void ctx.on('routed', ({ data, start, end }) => {
        encoded = data.toString('latin1', start, end);
      }),
  };
  const { ch } = await setUp({ use: [observer] });
  await declareWithGrave(ch, { 'x-max-length': 0 });
  await declare(ch, 'first', { ...into('q'), 'x-max-length': 0 });
  await put(ch, 'first', 'a');
  await take(ch, 'grave');
  expect(encoded.match(/count./g)).toEqual(['countl', 'countl']);
});

test('a cycle that no client takes part in ends, and observers hear of each death', async () => {
  const heard = [];
  const observer = {
    name: 'observer',
    setup: (ctx) => void ctx.on('deadLetter', (_, why, { name }) => heard.push([name, why])),
  };
  const { ch } = await setUp({ use: [observer] });
  await declare(ch, 'ping', { ...into('pong'), 'x-max-length': 0 });
  await declare(ch, 'pong', { ...into('ping'), 'x-max-length': 0 });
  await put(ch, 'ping', 'a');
  expect([await ready(ch, 'ping'), await ready(ch, 'pong')]).toEqual([0, 0]);
  expect(heard).toEqual([
    ['ping', 'maxlen'],
    ['pong', 'maxlen'],
  ]);
});

test('a message leaves the storage only once its dead letter is durable', async () => {
  const { ch, log } = await setUpWatched();
  await declareWithGrave(ch);
  await put(ch, 'q', 'a', { persistent: true });
  let synced = () => {};
  log.disk = new Promise((resolve) => {
    synced = resolve;
  });
  await reject(ch, 'q');
  await expect.poll(() => ready(ch, 'grave')).toBe(1);
  expect(log.positions.size).toBe(2);
  synced();
  await expect.poll(() => log.positions.size).toBe(1);
});

test('a dead letter waits for a storage that cannot write', async () => {
  const { broker, ch, log } = await setUpWatched();
  await declareWithGrave(ch);
  await put(ch, 'q', 'a', { persistent: true });
  log.events.failing(new Error('no space left'));
  await reject(ch, 'q');
  expect([await ready(ch, 'grave'), log.positions.size]).toEqual([0, 1]);
  log.events.failing();
  await broker.clock.advance(1000);
  expect([await drain(ch, 'grave'), log.positions.size]).toEqual([['a'], 0]);
});

test('a dead letter is dropped if its exchange is missing or its queue is full', async () => {
  const { ch, log } = await setUpWatched();
  await declare(ch, 'full', { 'x-max-length': 0, 'x-overflow': 'reject-publish' });
  await declare(ch, 'a', { ...into('full'), 'x-max-length': 0 });
  await declare(ch, 'b', { 'x-dead-letter-exchange': 'missing', 'x-max-length': 0 });
  for (const queue of 'ab') await put(ch, queue, 'x', { persistent: true });
  await expect.poll(() => log.positions.size).toBe(0);
});

test('at-least-once waits for the exchange and for room, and gives each queue one copy', async () => {
  const { broker, ch } = await setUp();
  await declare(ch, 'q', { ...AT_LEAST_ONCE, 'x-dead-letter-exchange': 'late', 'x-max-length': 0 });
  await declare(ch, 'roomy');
  await declare(ch, 'tight', { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
  await put(ch, 'tight', 'x');
  await put(ch, 'q', 'a');
  await declareFanout(ch, 'late', ['roomy', 'tight']);
  await broker.clock.advance(5000);
  expect((await ch.get('tight')).content.toString()).toBe('x');
  await broker.clock.advance(5000);
  expect([await drain(ch, 'roomy'), await drain(ch, 'tight')]).toEqual([['a'], ['a']]);
});

test('letters that wait end with their queue', async () => {
  const { broker, ch, log } = await setUpWatched();
  const { timers } = broker.footprint();
  await declare(ch, 'q', { ...AT_LEAST_ONCE, ...into('nowhere'), 'x-max-length': 0 });
  await put(ch, 'q', 'ab');
  await ch.deleteQueue('q');
  expect([log.positions.size, broker.footprint().timers]).toEqual([0, timers]);
});

test('a dead letter is sent again if its target queue throws', async () => {
  let vhosts;
  const probe = {
    name: 'probe',
    setup(ctx) {
      vhosts = ctx.vhosts;
    },
  };
  const { broker, ch } = await setUp({ use: [probe] });
  await declareWithGrave(ch, { 'x-max-length': 0 });
  const enqueue = vi.spyOn(vhosts.get('/').queue('grave').backend, 'enqueue');
  enqueue.mockImplementationOnce(() => {
    throw new Error('not now');
  });
  await put(ch, 'q', 'a');
  await expect.poll(() => enqueue.mock.calls.length).toBeGreaterThan(0);
  await broker.clock.advance(5000);
  expect(await drain(ch, 'grave')).toEqual(['a']);
});
