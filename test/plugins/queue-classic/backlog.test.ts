import { expect, test } from 'vitest';
import { collect, drain, openChannel, put, texts } from '../../support/broker.js';
import { declare, numbers, ready } from './queues.js';
import { setUpWatched } from './watched-storage.js';

const NO_MEMORY = { memoryBudget: 0 };

test('a long transient backlog waits in the storage, and comes back in order', async () => {
  const { ch, log } = await setUpWatched();
  await declare(ch, 'q');
  const bodies = numbers(12_000);
  await put(ch, 'q', bodies);
  expect(log.positions.size).toBe(12_000 - 2048);
  const got = await collect(ch, 'q');
  await expect.poll(() => got.length).toBe(bodies.length);
  expect([texts(got), log.positions.size]).toEqual([bodies, 0]);
});

test('the memory that a purged or deleted queue took is free for others', async () => {
  const { ch, log } = await setUpWatched({ memoryBudget: 500_000 });
  const large = ['x'.repeat(300_000)];
  for (const queue of 'ab') await declare(ch, queue);
  for (const queue of 'ab') await put(ch, queue, large);
  expect(log.positions.size).toBe(1);
  await ch.purgeQueue('b');
  await ch.deleteQueue('a');
  await put(ch, 'b', large);
  expect(log.positions.size).toBe(0);
});

test('a persistent message for a waiting consumer that needs no ack is never stored', async () => {
  const { ch, log } = await setUpWatched();
  await declare(ch, 'q');
  await collect(ch, 'q');
  log.events.failing(new Error('no space left'));
  expect(await put(ch, 'q', 'a', { persistent: true })).toEqual(['ack']);
});

test('while the storage cannot write, persistent messages are refused and the rest go on', async () => {
  const { ch, log } = await setUpWatched();
  await declare(ch, 'q');
  await put(ch, 'q', 'a', { persistent: true });
  log.events.failing(new Error('no space left'));
  expect(await put(ch, 'q', 'b', { persistent: true })).toEqual(['nack']);
  expect(await put(ch, 'q', 'c')).toEqual(['ack']);
  expect(await drain(ch, 'q')).toEqual([...'ac']);
});

test('a damaged message does not hold up the others', async () => {
  const { ch, log } = await setUpWatched(NO_MEMORY);
  await declare(ch, 'q');
  await put(ch, 'q', 'abc');
  log.damaged.add('b');
  expect(await drain(ch, 'q')).toEqual([...'ac']);
});

test('a failed read loses nothing: a get reports it, and a consumer waits', async () => {
  const { broker, ch, log } = await setUpWatched(NO_MEMORY);
  await declare(ch, 'q');
  await put(ch, 'q', 'ab');
  log.unreadable = true;
  await expect((await openChannel(broker)).get('q')).rejects.toThrow();
  const got = await collect(ch, 'q');
  expect(await ready(ch, 'q')).toBe(2);
  log.unreadable = false;
  await broker.clock.advance(1000);
  await expect.poll(() => texts(got)).toEqual([...'ab']);
});

test('a deleted queue leaves nothing in the storage, even of what is settled later', async () => {
  const { ch, log } = await setUpWatched();
  await declare(ch, 'q');
  await put(ch, 'q', numbers(9000), { persistent: true });
  const [acked, requeued] = [await ch.get('q'), await ch.get('q')];
  await ch.deleteQueue('q');
  ch.ack(acked);
  ch.nack(requeued);
  await expect.poll(() => log.positions.size).toBe(0);
});

test("messages that trickle into an idle queue keep no other queue's bytes in memory", async () => {
  const { ch, log } = await setUpWatched({ memoryBudget: 1_000_000 });
  await declare(ch, 'trickle');
  await declare(ch, 'stream', { 'x-max-length': 1 });
  for (const body of numbers(50)) {
    await put(ch, 'stream', Array(8).fill('x'.repeat(5000)));
    await put(ch, 'trickle', [body]);
  }
  expect(log.positions.size).toBe(0);
  expect(await ready(ch, 'trickle')).toBe(50);
});
