import { expect, test } from 'vitest';
import { Deferred } from 'warrenmq';
import { collect, publish, scratchDirectory, texts } from '../../support/broker.js';
import { numbers, ready } from '../queue-classic/queues.js';
import { setUpWatched } from '../queue-classic/watched-storage.js';
import { declareDelayed, delay, HOUR, setUpDelayed } from './set-up.js';

test('the messages that come due in all exchanges together wait for a slow disk', async () => {
  const { broker, ch, log } = await setUpWatched();
  await broker.enable('delayed-message');
  await ch.assertQueue('q');
  for (const exchange of numbers(30)) {
    await declareDelayed(ch, exchange, 'fanout');
    await ch.bindQueue('q', exchange, '');
  }
  const options = { persistent: true, headers: { 'x-delay': HOUR } };
  for (const exchange of numbers(30)) {
    await publish(ch, exchange, '', Buffer.alloc(2 * 1024 * 1024), options);
  }
  const disk = new Deferred();
  log.disk = disk.promise;
  await broker.clock.advance(2 * HOUR);
  expect(await ready(ch, 'q')).toBeLessThanOrEqual(17);
  disk.resolve();
  await expect.poll(() => ready(ch, 'q')).toBe(30);
});

test('messages whose headers do not fit in one read leave in order', async () => {
  const { broker, ch } = await setUpDelayed({ data: scratchDirectory() });
  const got = await collect(ch, 'q');
  const headers = { text: 'x'.repeat(60_000) };
  const bodies = numbers(100);
  await Promise.all(bodies.map((body) => delay(ch, body, HOUR, { headers })));
  await broker.clock.advance(HOUR);
  await expect.poll(() => texts(got)).toEqual(bodies);
});
