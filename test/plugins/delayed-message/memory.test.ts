import { expect, test, vi } from 'vitest';
import { Deferred, Message } from 'warrenmq';
import { collect, publish, scratchDirectory, texts } from '../../support/broker.js';
import { callsPerTurn } from '../../support/turns.js';
import { numbers, ready } from '../queue-classic/queues.js';
import { setUpWatched } from '../queue-classic/watched-storage.js';
import { declareDelayed, delay, HOUR, setUpDelayed, waiting } from './set-up.js';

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

test('cancelling many messages leaves other clients their turns', async () => {
  const { broker, ch, log } = await setUpWatched();
  await broker.enable('delayed-message');
  await declareDelayed(ch, 'later', 'fanout');
  await Promise.all(numbers(300).map((body) => delay(ch, body, HOUR)));
  const most = callsPerTurn(log, 'remove', 0.2);
  const { data } = await broker.command('cancel_delayed_messages', 'later', '--all');
  expect([data.cancelled, log.positions.size]).toEqual([300, 0]);
  expect(most()).toBeLessThan(100);
});

test('listing and cancelling find their messages in each part of a long schedule', async () => {
  const setup = vi.fn();
  const { broker } = await setUpDelayed({ use: [{ name: 'spy', setup }] });
  const [{ vhosts }] = setup.mock.calls[0];
  const COUNT = 70_000;
  const early = { 3: 2 * HOUR, [COUNT - 1]: HOUR };
  for (let index = 0; index < COUNT; index++) {
    const messageId = index in early ? 'early' : 'late';
    const properties = { messageId, headers: { 'x-delay': early[index] ?? 3 * HOUR } };
    vhosts
      .get('/')
      .publish(Message.create({ exchange: 'later', routingKey: `${index}`, properties }));
  }
  const next = async (...flags) => {
    const { rows } = await broker.command(
      'list_delayed_messages',
      'later',
      '--limit',
      '3',
      ...flags,
    );
    return rows.map((row) => Number(row.routing_key));
  };
  expect(await next()).toEqual([COUNT - 1, 3, 0]);
  expect(await next('--search', '9999')).toEqual([COUNT - 1, 9999, 19_999]);
  await broker.command('cancel_delayed_messages', 'later', '--message-id', 'early');
  expect([await next(), await waiting(broker)]).toEqual([[0, 1, 2], COUNT - 2]);
});
