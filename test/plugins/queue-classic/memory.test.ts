import { expect, test } from 'vitest';
import { Deferred } from 'warrenmq';
import {
  collect,
  drain,
  publish,
  put,
  scratchDirectory,
  setUp,
  texts,
} from '../../support/broker.js';
import { declare, into, numbers, ready } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const KIB = 1024;
const MIB = 1024 * KIB;
const PERSISTENT = { persistent: true };

/** A broker whose budget the test can see, with the most that has been in use. */
async function setUpProbed(config) {
  const probe = { memory: undefined, peak: 0 };
  const plugin = {
    name: 'probe',
    setup({ memory }) {
      let used = memory.used;
      const set = (bytes) => {
        used = bytes;
        probe.peak = Math.max(probe.peak, used);
      };
      probe.memory = Object.defineProperty(memory, 'used', { get: () => used, set });
    },
  };
  return { probe, ...(await setUp({ ...config, use: [plugin] })) };
}

async function restartedWith(fill, memory) {
  const data = scratchDirectory();
  const { broker, ch } = await setUp({ data });
  await fill(ch);
  await broker.close();
  return setUpProbed({ data, limits: { memory } });
}

async function fanOut(ch, queues, count, body, options) {
  for (const queue of queues) await ch.bindQueue(queue, 'amq.fanout', '');
  await Promise.all(numbers(count).map(() => publish(ch, 'amq.fanout', '', body, options)));
}

test('queues that all read at once stay within the budget, though nobody takes the rest', async () => {
  const queues = numbers(60);
  const bodies = [...'abcd'].map((letter) => letter.repeat(12 * KIB));
  const { ch, probe } = await restartedWith(async (ch) => {
    for (const queue of queues) await declare(ch, queue);
    for (const queue of queues) await put(ch, queue, bodies, PERSISTENT);
  }, 512 * KIB);
  for (const queue of queues) await ch.get(queue, { noAck: true });
  const got = await Promise.all(queues.map((queue) => collect(ch, queue)));
  await expect.poll(() => got.flat().length).toBe(3 * queues.length);
  expect(got.map(texts)).toEqual(queues.map(() => bodies.slice(1)));
  expect(probe.peak).toBeLessThan(MIB);
  await expect.poll(() => probe.memory.used).toBe(0);
});

test('a read is bounded by headers too, and queues share the message that they read', async () => {
  const queues = numbers(20);
  const { ch, probe } = await restartedWith(async (ch) => {
    for (const queue of queues) await declare(ch, queue);
    await fanOut(ch, queues, 50, '', { ...PERSISTENT, headers: { text: 'x'.repeat(60_000) } });
  }, 64 * MIB);
  for (const queue of queues) await ch.get(queue, { noAck: true });
  expect(probe.memory.used).toBeLessThan(60_000);
  // The second read is larger, and leaves a message waiting in each queue.
  for (const queue of queues) await ch.get(queue, { noAck: true });
  expect(probe.memory.used).toBeLessThan(3 * 60_000);
});

test('the dead letters of all queues together wait for a slow disk', async () => {
  const { ch, log } = await setUpWatched();
  const queues = numbers(40);
  await declare(ch, 'grave');
  for (const queue of queues) await declare(ch, queue, into('grave'));
  await fanOut(ch, queues, 1, 'x'.repeat(2 * MIB), PERSISTENT);
  const disk = new Deferred();
  log.disk = disk.promise;
  for (const queue of queues) ch.reject(await ch.get(queue), false);
  expect(await ready(ch, 'grave')).toBeLessThanOrEqual(13);
  disk.resolve();
  await expect.poll(() => ready(ch, 'grave')).toBe(40);
});

test('transient dead letters wait while the log is congested', async () => {
  const { ch, log } = await setUpWatched();
  await declare(ch, 'grave');
  await declare(ch, 'q', into('grave'));
  await put(ch, 'q', 'a');
  log.events.congested(true);
  ch.reject(await ch.get('q'), false);
  expect(await ready(ch, 'grave')).toBe(0);
  log.events.congested(false);
  await expect.poll(() => ready(ch, 'grave')).toBe(1);
});

test('refused dead letters wait in the storage, and hold up no other queue', async () => {
  const { broker, ch, probe } = await setUpProbed({ limits: { memory: MIB } });
  const queues = numbers(30);
  const atLeastOnce = {
    'x-queue-type': 'quorum',
    'x-dead-letter-strategy': 'at-least-once',
    'x-overflow': 'reject-publish',
    'x-message-ttl': 0,
  };
  for (const queue of queues) await declare(ch, queue, { ...into('missing'), ...atLeastOnce });
  await fanOut(ch, queues, 1, 'x'.repeat(MIB), PERSISTENT);
  await declare(ch, 'grave');
  await declare(ch, 'q', { ...into('grave'), 'x-message-ttl': 0 });
  await put(ch, 'q', 'a');
  await expect.poll(() => drain(ch, 'grave')).toEqual(['a']);
  await expect.poll(() => probe.memory.used).toBeLessThan(MIB);
  await declare(ch, 'missing');
  await broker.clock.advance(2000);
  await expect.poll(() => ready(ch, 'missing')).toBe(30);
  expect((await ch.get('missing')).content.length).toBe(MIB);
});
