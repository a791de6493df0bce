import { expect, test } from 'vitest';
import { collect, drain, put, scratchDirectory, setUp, texts } from '../../support/broker.js';
import { declare, declareWithGrave, QUORUM, ready } from './queues.js';

const HOUR = 3_600_000;
const persistent = true;

/** Prepares a broker, stops it, and starts another on its data. */
async function restartAfter(prepare) {
  const data = scratchDirectory();
  const { broker, ch } = await setUp({ data });
  await prepare(ch);
  await broker.close();
  return setUp({ data });
}

test('persistent messages return in order, and those that were out are marked', async () => {
  const { ch } = await restartAfter(async (ch) => {
    await declare(ch, 'q', { 'x-max-priority': 1 });
    await put(ch, 'q', 'abc', { persistent });
    await put(ch, 'q', 'x');
    ch.ack(await ch.get('q'));
    await ch.get('q');
    await put(ch, 'q', 'd', { persistent, priority: 1 });
  });
  const got = await collect(ch, 'q');
  await expect.poll(() => texts(got)).toEqual([...'dbc']);
  expect(got.map(({ fields }) => fields.redelivered)).toEqual([false, true, false]);
});

test('a quorum queue keeps transient messages too, with their delivery counts', async () => {
  const { ch } = await restartAfter(async (ch) => {
    await declare(ch, 'q', QUORUM);
    await put(ch, 'q', 'a');
    ch.nack(await ch.get('q'));
    await ch.get('q');
  });
  expect((await ch.get('q')).properties.headers['x-delivery-count']).toBe(2);
});

test('deadlines survive', async () => {
  const { broker, ch } = await restartAfter(async (ch) => {
    await declareWithGrave(ch);
    await put(ch, 'q', 'a', { persistent });
    await put(ch, 'q', 'b', { persistent, expiration: HOUR });
  });
  expect(await ready(ch, 'q')).toBe(2);
  await broker.clock.advance(HOUR);
  await expect.poll(() => drain(ch, 'grave')).toEqual(['b']);
  expect(await drain(ch, 'q')).toEqual(['a']);
});

test('purged messages stay away, and an auto-delete queue outlives the stop', async () => {
  const { ch } = await restartAfter(async (ch) => {
    await ch.assertQueue('q', { autoDelete: true });
    await put(ch, 'q', 'ab', { persistent });
    await ch.purgeQueue('q');
    await collect(ch, 'q');
  });
  expect(await ready(ch, 'q')).toBe(0);
});
