import { expect, test } from 'vitest';
import { drain, publish, scratchDirectory, setUp } from '../../support/broker.js';
import { setUpWatched } from '../queue-classic/watched-storage.js';

const plugins = { rabbitmq_lvc_exchange: {} };

async function bound(ch, key) {
  const { queue } = await ch.assertQueue('');
  await ch.bindQueue(queue, 'x', key);
  return queue;
}

test('a new binding gets the last value of its key, and then what a direct one gets', async () => {
  const { ch } = await setUp({ plugins });
  await ch.assertExchange('x', 'x-lvc');
  await publish(ch, 'x', 'a', 'old');
  await publish(ch, 'x', 'a', 'last', { CC: ['b'] });
  const [a, b, c] = [await bound(ch, 'a'), await bound(ch, 'b'), await bound(ch, 'c')];
  await publish(ch, 'x', 'a', 'live');
  expect([await drain(ch, a), await drain(ch, c)]).toEqual([['last', 'live'], []]);
  expect((await ch.get(b)).fields).toMatchObject({ exchange: 'x', routingKey: 'b' });
});

test('a mandatory message with no binding is returned, and kept', async () => {
  const { ch } = await setUp({ plugins });
  await ch.assertExchange('x', 'x-lvc');
  const returned = [];
  ch.on('return', ({ content }) => returned.push(`${content}`));
  await publish(ch, 'x', 'a', 'value', { mandatory: true });
  expect([returned, await drain(ch, await bound(ch, 'a'))]).toEqual([['value'], ['value']]);
});

test('the values survive a restart, and go with their exchange', async () => {
  const config = { plugins, data: scratchDirectory() };
  const first = await setUp(config);
  await first.ch.assertExchange('x', 'x-lvc');
  await Promise.all(
    Array.from({ length: 900 }, (_, n) => publish(first.ch, 'x', `${n % 300}`, `${n}`)),
  );
  await publish(first.ch, 'x', '1', 'shared', { CC: ['2', '3'] });
  await publish(first.ch, 'x', '2', 'own');
  await first.broker.close();

  const { ch } = await setUp(config);
  await publish(ch, 'x', '0', 'newer');
  expect(await drain(ch, await bound(ch, '299'))).toEqual(['899']);
  expect(await drain(ch, await bound(ch, '0'))).toEqual(['newer']);
  expect(await drain(ch, await bound(ch, '2'))).toEqual(['own']);
  expect(await drain(ch, await bound(ch, '3'))).toEqual(['shared']);
  await ch.deleteExchange('x');
  await ch.assertExchange('x', 'x-lvc');
  expect(await drain(ch, await bound(ch, '0'))).toEqual([]);
});

test('a message with many keys is stored once, until the last of them has another', async () => {
  const { broker, ch, log } = await setUpWatched();
  await broker.enable('exchange-lvc');
  await ch.assertExchange('x', 'x-lvc');
  await publish(ch, 'x', 'a', 'first', { CC: ['a', 'b', 'c'] });
  expect(log.positions.size).toBe(1);
  await publish(ch, 'x', 'a', 'second', { CC: ['b'] });
  expect(await drain(ch, await bound(ch, 'c'))).toEqual(['first']);
  await publish(ch, 'x', 'c', 'third');
  expect(log.positions.size).toBe(2);
});
