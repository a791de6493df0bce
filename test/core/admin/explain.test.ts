import { expect, test } from 'vitest';
import { setUp } from '../../plugins/management/client.js';
import { drain, publish } from '../../support/broker.js';
import { operate } from '../../support/operations.js';

async function orders(ch) {
  await ch.assertExchange('orders', 'topic', { alternateExchange: 'rest' });
  await ch.assertExchange('regions', 'headers');
  for (const name of ['audit', 'europe']) await ch.assertQueue(name);
  await ch.bindQueue('audit', 'orders', '*.paid');
  await ch.bindExchange('regions', 'orders', 'order.#');
  await ch.bindExchange('orders', 'regions', '', { loop: true });
  await ch.bindQueue('europe', 'regions', '', { region: 'eu' });
}

test('explain_route shows each hop, goes round a cycle once, and publishes nothing', async () => {
  const { ch, ctl } = await operate();
  await orders(ch);
  const headers = { region: 'eu', loop: true };
  const { text } = await ctl('explain_route', 'orders', 'order.paid', '--headers', headers);
  expect(text.split('\n').toSorted()).toEqual(
    [
      "exchange 'orders' (topic): 2 of 2 bindings match",
      "  '*.paid' -> queue 'audit'",
      "  'order.#' -> exchange 'regions'",
      "exchange 'regions' (headers), from 'orders': 2 of 2 bindings match",
      `  '' {"loop":true} -> exchange 'orders'`,
      `  '' {"region":"eu"} -> queue 'europe'`,
      "The message would reach 'audit', 'europe'.",
    ].toSorted(),
  );
  expect(await drain(ch, 'audit')).toEqual([]);
});

test('it follows CC keys, the default exchange and alternates, and says what is missing', async () => {
  const { ch, ctl } = await operate();
  await orders(ch);
  const explain = async (...words) => (await ctl('explain_route', ...words)).data;
  expect((await explain('', 'audit', '--headers', { CC: ['europe'] })).queues).toEqual([
    'audit',
    'europe',
  ]);
  expect(await explain('orders', 'typo')).toMatchObject({
    routed: false,
    hops: [{ notes: ["its alternate exchange 'rest' does not exist"], messages_unroutable: 0 }],
  });
  await ch.assertExchange('rest', 'fanout');
  await ch.bindQueue('audit', 'rest', '');
  expect((await explain('orders', 'typo')).queues).toEqual(['audit']);
  await expect(explain('nowhere')).rejects.toThrow("no exchange 'nowhere'");
  await expect(explain('orders', '--headers', '[1]')).rejects.toThrow('expected an object');
});

test('each exchange counts what reached no queue, and keeps the last ten keys', async () => {
  const { ch, table } = await operate();
  await orders(ch);
  for (const key of [...'abcdefghijkc', 'order.paid', 'order.new'])
    await publish(ch, 'orders', key, '');
  const rows = await table('list_exchanges', 'name', 'messages_unroutable', 'unroutable_keys');
  expect(rows).toContainEqual(['orders', 13, ['order.new', ...'ckjihgfed']]);
  expect(rows).toContainEqual(['regions', 1, ['order.new']]);
});

test('over HTTP it takes the permission to publish', async () => {
  const { ch, addUser } = await setUp();
  await orders(ch);
  const user = await addUser('u', 'management', { configure: '', write: '^orders$', read: '.*' });
  const answer = await user.post('exchanges/v/orders/explain', { routing_key: 'a.paid' });
  expect(answer).toMatchObject({ routed: true, queues: ['audit'] });
  expect(await user.status('POST', 'exchanges/v/regions/explain', {})).toBe(401);
});
