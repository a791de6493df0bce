import { expect, test } from 'vitest';
import { collect, drain, openChannel, put, setUp, texts } from '../../support/broker.js';
import { declare, numbers, QUORUM, ready } from './queues.js';

const SINGLE = { 'x-single-active-consumer': true };

test('consumers take turns, and one without room is passed over until it has some', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q');
  await ch.prefetch(1);
  const slow = await collect(ch, 'q', {});
  await ch.prefetch(0);
  const others = [await collect(ch, 'q'), await collect(ch, 'q')];
  await put(ch, 'q', 'abcde');
  await expect.poll(() => [slow, ...others].map(texts)).toEqual([['a'], [...'bd'], [...'ce']]);
  ch.ack(slow[0]);
  await put(ch, 'q', 'fgh');
  await expect.poll(() => slow.length).toBe(2);
});

test('a consumer of lower priority gets only what the higher has no room for', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q');
  const low = await collect(ch, 'q', { priority: -1 });
  await ch.prefetch(2);
  const high = await collect(ch, 'q', { priority: 3 });
  await put(ch, 'q', 'abcd');
  await expect.poll(() => [high, low].map(texts)).toEqual([[...'ab'], [...'cd']]);
});

test('a consumer priority must be an integer', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q');
  await expect(collect(ch, 'q', { priority: 'top' })).rejects.toThrow("invalid arg 'x-priority'");
});

test('requeued messages regain their places, in whatever order they come back', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q');
  await put(ch, 'q', 'abcd');
  const [a, b, c] = [await ch.get('q'), await ch.get('q'), await ch.get('q')];
  for (const message of [c, a, b]) ch.nack(message);
  const got = await collect(ch, 'q');
  await expect.poll(() => texts(got)).toEqual([...'abcd']);
  expect(got.map(({ fields }) => fields.redelivered)).toEqual([true, true, true, false]);
});

test('messages that went straight to a waiting consumer come back in order too', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q');
  const seen = await collect(ch, 'q', {});
  await put(ch, 'q', 'abcde');
  await ch.recover();
  await expect.poll(() => texts(seen).join('')).toBe('abcdeabcde');
});

test('a great many that come back at once are counted at once, and keep their order', async () => {
  const { broker, ch } = await setUp();
  await declare(ch, 'q');
  const bodies = numbers(10_000);
  const greedy = await openChannel(broker);
  const held = await collect(greedy, 'q', {});
  await put(ch, 'q', bodies);
  await expect.poll(() => held.length).toBe(bodies.length);
  await greedy.cancel(held[0].fields.consumerTag);
  greedy.nackAll();
  expect(await ready(greedy, 'q')).toBe(bodies.length);
  const again = await collect(greedy, 'q', {});
  await expect.poll(() => again.length).toBe(bodies.length);
  const got = await collect(ch, 'q');
  await greedy.close();
  await put(ch, 'q', ['last']);
  await expect.poll(() => got.length).toBe(bodies.length + 1);
  expect(texts(got)).toEqual([...bodies, 'last']);
});

test('an exclusive consumer keeps others out until it leaves, and needs to be alone', async () => {
  const { broker, ch } = await setUp();
  await declare(ch, 'q');
  await collect(ch, 'q', { exclusive: true, consumerTag: 'only' });
  await expect(collect(await openChannel(broker), 'q')).rejects.toThrow('in exclusive use');
  await ch.cancel('only');
  await collect(ch, 'q');
  await expect(collect(ch, 'q', { exclusive: true })).rejects.toThrow('in exclusive use');
});

test('the next single active consumer starts with what the last one left unsettled', async () => {
  const { broker, ch } = await setUp();
  await declare(ch, 'q', SINGLE);
  const leaving = await openChannel(broker);
  await leaving.prefetch(2);
  await collect(leaving, 'q', {});
  const standby = await collect(ch, 'q');
  await put(ch, 'q', 'abc');
  expect(await ready(ch, 'q')).toBe(1);
  await leaving.close();
  await expect.poll(() => texts(standby)).toEqual([...'abc']);
});

test('in a quorum queue a higher single active consumer takes over once all is settled', async () => {
  const { ch } = await setUp();
  await declare(ch, 'q', { ...QUORUM, ...SINGLE });
  const first = await collect(ch, 'q', {});
  await put(ch, 'q', 'a');
  const higher = await collect(ch, 'q', { priority: 1 });
  await put(ch, 'q', 'b');
  expect(await ready(ch, 'q')).toBe(1);
  ch.ack(first[0]);
  await expect.poll(() => [first, higher].map(texts)).toEqual([['a'], ['b']]);
  await expect(drain(ch, 'q')).rejects.toThrow('RESOURCE_LOCKED');
});

test('a hook that publishes to the queue that is delivering keeps the order', async () => {
  const echo = {
    name: 'echo',
    setup: (ctx) =>
      void ctx.on('deliver', ({ message, queue }) => {
        if (message.bodySize === 1) queue.vhost.publish(message.with({ body: `${message.body}!` }));
      }),
  };
  const { ch } = await setUp({ use: [echo] });
  await declare(ch, 'q');
  const got = await collect(ch, 'q');
  await put(ch, 'q', 'ab');
  await expect.poll(() => texts(got)).toEqual(['a', 'a!', 'b', 'b!']);
});
