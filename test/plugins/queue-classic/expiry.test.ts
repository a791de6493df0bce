import { expect, test } from 'vitest';
import { collect, drain, put, setUp, texts } from '../../support/broker.js';
import { declare, declareWithGrave, numbers, ready } from './queues.js';

const HOUR = 3_600_000;

test('a message expires on time wherever it sits, by the lesser of the two TTLs', async () => {
  const { broker, ch } = await setUp();
  await declareWithGrave(ch, { 'x-message-ttl': 5 * HOUR });
  const hours = { a: 9, b: 3, c: 1, d: 9 };
  for (const [body, ttl] of Object.entries(hours)) {
    await put(ch, 'q', body, { expiration: ttl * HOUR });
  }
  await broker.clock.advance(4 * HOUR);
  expect(await drain(ch, 'grave')).toEqual([...'cb']);
  expect(await ready(ch, 'q')).toBe(2);
  await broker.clock.advance(HOUR);
  expect(await drain(ch, 'grave')).toEqual([...'ad']);
});

test('a message does not expire while it is held, but does when it returns late', async () => {
  const { broker, ch } = await setUp();
  await declareWithGrave(ch, { 'x-message-ttl': HOUR });
  const got = await collect(ch, 'q', {});
  await put(ch, 'q', 'a');
  await broker.clock.advance(2 * HOUR);
  expect(await ready(ch, 'grave')).toBe(0);
  ch.nack(got[0]);
  await expect.poll(() => ready(ch, 'grave')).toBe(1);
  expect(got).toHaveLength(1);
});

test('with a TTL of 0 a message reaches a consumer that has room, or nobody', async () => {
  const { ch } = await setUp();
  await declareWithGrave(ch, { 'x-message-ttl': 0 });
  await ch.prefetch(1);
  const got = await collect(ch, 'q', {});
  await put(ch, 'q', 'ab');
  ch.ack(got[0]);
  await expect.poll(() => drain(ch, 'grave')).toEqual(['b']);
  expect(texts(got)).toEqual(['a']);
});

test('an expired message makes room in a full queue', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q', { 'x-max-length': 2, 'x-overflow': 'reject-publish' });
  const confirms = [put(ch, 'q', 'a'), put(ch, 'q', 'b', { expiration: 0 }), put(ch, 'q', 'c')];
  expect((await Promise.all(confirms)).flat()).toEqual(['ack', 'ack', 'ack']);
  expect(await drain(ch, 'q')).toEqual([...'ac']);
});

test('many messages expire from the middle of a long backlog, and the rest keep order', async () => {
  const { broker, ch } = await setUp();
  await declareWithGrave(ch);
  const bodies = numbers(24_000);
  const lasts = (body) => body % 3 === 0;
  for (const body of bodies) {
    ch.sendToQueue('q', Buffer.from(body), lasts(body) ? {} : { expiration: HOUR });
  }
  await ch.waitForConfirms();
  await broker.clock.advance(HOUR);
  await expect.poll(() => ready(ch, 'grave')).toBe(16_000);
  const [kept, dead] = [await collect(ch, 'q'), await collect(ch, 'grave')];
  await expect.poll(() => kept.length + dead.length).toBe(bodies.length);
  expect(texts(kept)).toEqual(bodies.filter(lasts));
  expect(texts(dead)).toEqual(bodies.filter((body) => !lasts(body)));
});

test('a queue expires when unused: consuming, getting and declaring are use', async () => {
  const { broker, ch } = await setUp();
  const pass = (hours) => broker.clock.advance(hours * HOUR);
  await declare(ch, 'q', { 'x-expires': 3 * HOUR });
  await collect(ch, 'q', { consumerTag: 'user' });
  await pass(9);
  await ch.cancel('user');
  await pass(2);
  await ch.get('q');
  await pass(2);
  await ch.checkQueue('q');
  await pass(2);
  await put(ch, 'q', 'a');
  await pass(1);
  await expect(ch.checkQueue('q')).rejects.toThrow('NOT_FOUND');
});

test('a queue has one timer for all its messages, and none once it is deleted', async () => {
  const { broker, ch } = await setUp();
  const { timers } = broker.footprint();
  await declare(ch, 'q', { 'x-expires': HOUR });
  for (const hours of [3, 2, 1]) await put(ch, 'q', 'ab', { expiration: hours * HOUR });
  expect(broker.footprint().timers).toBe(timers + 2);
  await ch.deleteQueue('q');
  expect(broker.footprint().timers).toBe(timers);
});
