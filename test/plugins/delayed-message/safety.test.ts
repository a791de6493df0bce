import { expect, test } from 'vitest';
import {
  collect,
  drain,
  openChannel,
  put,
  scratchDirectory,
  startBroker,
  texts,
} from '../../support/broker.js';
import { bindQueue, declareDelayed, delay, HOUR, setUpDelayed, waiting } from './set-up.js';

test('a full queue gets the message once it has room, and the other queues get it once', async () => {
  const { broker, ch } = await setUpDelayed();
  await bindQueue(ch, 'full', 'k', { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
  await put(ch, 'full', ['first']);
  await delay(ch, 'a', HOUR);
  await broker.clock.advance(HOUR + 10 * 60_000);
  const { rows } = await broker.command('list_delayed_messages', 'later');
  expect(rows[0].failures).toBeGreaterThan(5);
  const got = await collect(ch, 'full');
  await broker.clock.advance(60_000);
  await expect.poll(() => texts(got)).toEqual(['first', 'a']);
  expect(await drain(ch, 'q')).toEqual(['a']);
});

test('an outside type can be the inner one, and a message that it fails on is retried', async () => {
  let broken = true;
  const moody = {
    name: 'moody',
    setup(ctx) {
      ctx.exchangeType('x-moody', (exchange) => ({
        route(_, to) {
          if (broken) throw new Error('not now');
          for (const binding of exchange.bindings) to(binding);
        },
      }));
    },
  };
  const { broker, ch } = await setUpDelayed({ use: [moody] });
  await ch.deleteExchange('later');
  await declareDelayed(ch, 'later', 'x-moody');
  await bindQueue(ch, 'q', '');
  const got = await collect(ch, 'q');
  await delay(ch, 'a', HOUR);
  await broker.clock.advance(2 * HOUR);
  broken = false;
  await broker.clock.advance(60_000);
  await expect.poll(() => texts(got)).toEqual(['a']);
});

test.each(['delayed-message', 'consistent-hash'])('messages outlast disabling %s', async (name) => {
  const { broker, ch } = await setUpDelayed();
  await broker.enable('consistent-hash');
  await ch.deleteExchange('later');
  await declareDelayed(ch, 'later', 'x-consistent-hash');
  await bindQueue(ch, 'q', '1');
  const got = await collect(ch, 'q');
  await delay(ch, 'transient', HOUR, { persistent: false });
  await delay(ch, 'overdue', HOUR);
  await delay(ch, 'later', 3 * HOUR);
  await broker.disable(name);
  await broker.clock.advance(2 * HOUR);
  expect(await delay(ch, 'refused', HOUR)).toBe('nack');
  expect(got).toEqual([]);
  await broker.enable(name);
  await expect.poll(() => texts(got)).toEqual(['transient', 'overdue']);
  await broker.clock.advance(HOUR);
  await expect.poll(() => texts(got)).toEqual(['transient', 'overdue', 'later']);
});

test('disabling while messages come due loses none, repeats none and leaves nothing', async () => {
  const { broker, ch } = await setUpDelayed({ data: scratchDirectory() });
  const got = await collect(ch, 'q');
  const sent = [];
  for (let round = 0; round < 20; round++) {
    const bodies = Array.from({ length: 100 }, (_, index) => `${round}/${index}`);
    await Promise.all(bodies.map((body, index) => delay(ch, body, 1 + index / 5)));
    sent.push(...bodies);
    await broker.disable('delayed-message');
    expect(broker.footprint()).toMatchObject({ timers: 0 });
    await broker.enable('delayed-message');
  }
  await delay(ch, 'last', 50);
  await expect.poll(() => texts(got).at(-1)).toBe('last');
  expect(texts(got).sort()).toEqual([...sent, 'last'].sort());
});

test('persistent messages survive a restart with their due times', async () => {
  const data = scratchDirectory();
  const before = await setUpDelayed({ data });
  await delay(before.ch, 'second', 2 * HOUR);
  await delay(before.ch, 'first', HOUR);
  await delay(before.ch, 'transient', HOUR, { persistent: false });
  const { rows } = await before.broker.command('list_delayed_messages', 'later');
  await before.broker.close();

  const broker = await startBroker({ data });
  expect((await broker.command('list_delayed_messages', 'later')).rows).toEqual([rows[0], rows[2]]);
  const got = await collect(await openChannel(broker), 'q');
  await broker.clock.advance(2 * HOUR);
  await expect.poll(() => texts(got)).toEqual(['first', 'second']);
});

test('deleting the exchange deletes its messages and its timer', async () => {
  const { broker, ch } = await setUpDelayed();
  const { timers } = broker.footprint();
  await delay(ch, 'a', HOUR);
  await ch.deleteExchange('later');
  expect(broker.footprint().timers).toBe(timers);
  await declareDelayed(ch, 'later', 'direct');
  await bindQueue(ch, 'q', 'k');
  expect(await waiting(broker)).toBe(0);
  await broker.clock.advance(2 * HOUR);
  expect(await drain(ch, 'q')).toEqual([]);
});
