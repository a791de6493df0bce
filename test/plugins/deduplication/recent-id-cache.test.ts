import { expect, test } from 'vitest';
import { Message } from 'warrenmq';
import { RecentIdCache } from '../../../plugins/deduplication/recent-id-cache.js';

const messageOf = (number) => Message.create({ properties: { messageId: String(number) } });

test('many ids that expire together leave in several turns, and none counts meanwhile', async () => {
  let now = 0;
  let task;
  const at = (_, given) => {
    task = given;
    return { cancel() {} };
  };
  const clock = { now: () => now, at };
  const services = { clock, monotonicClock: clock };
  const settings = { ttlMs: 1000, size: 100_000 };
  const cache = new RecentIdCache({}, { positions: [], times: [] }, services, false, settings);
  await cache.ready;
  for (let number = 0; number < 20_000; number++) cache.check(messageOf(number))();
  expect(cache.check(messageOf(19_999))).toBe(false);

  now = 2000;
  task();
  expect(cache.size).toBeGreaterThan(0);
  cache.check(messageOf(19_999))();
  task();
  expect(cache.size).toBe(1);
  expect(cache.check(messageOf(19_999))).toBe(false);
});
