import { expect, test } from 'vitest';
import { collect, drain, put, texts } from '../../support/broker.js';
import { declareOn, holderOf, numbers, sharesOf, TestCluster } from './cluster.js';

test('a holder that was expelled without knowing it confirms nothing more', async () => {
  const cluster = new TestCluster({ lease: 10_000 });
  const [a, b] = await cluster.start('ab');
  await declareOn(b, 'jobs');
  expect(await put(b.ch, 'jobs', ['before'])).toEqual(['ack']);
  const frozen = cluster.gate();
  b.store.awake = frozen.promise;
  cluster.database.removeMember('b');
  expect(await put(b.ch, 'jobs', ['fenced'])).toEqual(['nack']);
  await expect.poll(() => sharesOf(a)).toEqual({ a: 6 });
  expect(await put(a.ch, 'jobs', ['after'])).toEqual(['ack']);
  frozen.resolve();
  await expect.poll(() => sharesOf(a)).toEqual({ a: 3, b: 3 });
  expect(await drain(a.ch, 'jobs')).toEqual(['before', 'after']);
});

test('no confirmed message is lost when the holder fails under load', async () => {
  const cluster = new TestCluster();
  const [a, b, c] = await cluster.start('abc');
  await declareOn(b, 'jobs');
  const confirmed = [];
  let failed = false;
  let stopped = false;
  const publishing = (async () => {
    for (let round = 0; !stopped; round++) {
      const bodies = numbers(10).map((number) => `${round}.${number}`);
      const outcomes = await put(a.ch, 'jobs', bodies);
      confirmed.push(...bodies.filter((_, at) => outcomes[at] === 'ack'));
      failed ||= outcomes.includes('nack');
    }
  })();
  await expect.poll(() => confirmed.length).toBeGreaterThan(50);
  b.store.reachable = false;
  await expect.poll(() => failed).toBe(true);
  const confirmedByFirstHolder = confirmed.length;
  cluster.database.removeMember('b');
  await expect.poll(() => confirmed.length).toBeGreaterThan(confirmedByFirstHolder + 50);
  stopped = true;
  await publishing;
  const received = await collect(c.ch, 'jobs');
  const wanted = new Set(confirmed);
  await expect.poll(() => texts(received).filter((body) => wanted.has(body))).toEqual(confirmed);
});

test('a consumer carries on after a takeover, and gets again what it had not settled', async () => {
  const cluster = new TestCluster();
  const [a, b] = await cluster.start('ab');
  await declareOn(b, 'jobs');
  await put(a.ch, 'jobs', 'x');
  const received = await collect(a.ch, 'jobs', {});
  await expect.poll(() => texts(received)).toEqual(['x']);
  b.store.reachable = false;
  cluster.database.removeMember('b');
  await expect.poll(() => texts(received)).toEqual(['x', 'x']);
  expect(received.map(({ fields }) => fields.redelivered)).toEqual([false, true]);
  expect(await holderOf(a, 'jobs')).toBe('a');

  // Settling the first copy does nothing, so the second can still be requeued.
  a.ch.ack(received[0]);
  a.ch.nack(received[1]);
  await expect.poll(() => texts(received)).toEqual(['x', 'x', 'x']);
});
