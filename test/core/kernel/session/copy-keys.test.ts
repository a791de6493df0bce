import { expect, test, vi } from 'vitest';
import { connect, drain, failureOf, openChannel, publish, setUp } from '../../../support/broker.js';

const keys = (count) => Array.from({ length: count }, (_, number) => number.toString(36));
const LIMIT = '7000 keys in CC and BCC take more than the limit of 10000000 steps';

async function exchangeWith(count, bind) {
  const { broker, ch } = await setUp();
  await ch.assertExchange('x', 'topic');
  await ch.assertQueue('q');
  for (const name of keys(count)) await bind(ch, name);
  return { broker, ch };
}

test('thousands of keys that each have a binding of their own are routed', async () => {
  const { ch } = await exchangeWith(2000, (ch, name) => ch.bindQueue('q', 'x', `${name}.#`));
  expect(await publish(ch, 'x', '', 'm', { BCC: keys(7000) })).toBe('ack');
  expect(await drain(ch, 'q')).toEqual(['m']);
});

test.each([
  ['bindings', 1500, (ch, name) => ch.bindQueue('q', 'x', '#', { name })],
  [
    'exchanges',
    150,
    async (ch, name) => {
      await ch.assertExchange(`behind ${name}`, 'direct');
      await ch.bindExchange(`behind ${name}`, 'x', '');
    },
  ],
])('a message whose keys times its %s pass the limit goes nowhere', async (_, count, bind) => {
  const { broker, ch } = await exchangeWith(count, bind);
  await ch.bindQueue('q', 'x', '');
  expect(await publish(ch, 'x', '', 'many', { CC: keys(7000) })).toBe('nack');
  expect(await publish(ch, 'x', '', 'few', { CC: keys(1000) })).toBe('ack');
  expect(await drain(ch, 'q')).toEqual(['few']);

  const unconfirmed = await (await connect(broker)).createChannel();
  unconfirmed.publish('x', '', Buffer.alloc(0), { CC: keys(7000) });
  expect((await failureOf(unconfirmed)).message).toContain(LIMIT);
  const headers = JSON.stringify({ CC: keys(7000) });
  expect(
    JSON.stringify(await broker.command('explain_route', '--headers', headers, 'x')),
  ).toContain(LIMIT);
});

test('routers share one decoding of the keys and headers, for all keys and exchanges', async () => {
  const [shown, decoded] = [[], new Set()];
  const router = (exchange) => ({
    route({ routingKey, copyKeys, headers }, to) {
      shown.push(routingKey);
      decoded.add(copyKeys).add(headers);
      for (const binding of exchange.bindings) to(binding);
    },
  });
  const setup = (ctx) => ctx.exchangeType('x-reader', router);
  const { ch } = await setUp({ use: [{ name: 'reader', setup }] });
  for (const name of ['x', 'y']) await ch.assertExchange(name, 'x-reader');
  await ch.bindExchange('y', 'x', '');
  await publish(ch, 'x', 'own', 'm', { CC: keys(3) });
  expect(shown).toEqual(['own', ...keys(3), 'own', ...keys(3)]);
  expect([...decoded]).toEqual([keys(3), { CC: keys(3) }]);
});

test('the first key that a topic permission refuses ends the checking', async () => {
  const filter = vi.fn((key) => key !== '2');
  const setup = (ctx) =>
    ctx.auth({
      authenticate: ({ username }) => (username === 'ada' ? { name: 'ada', tags: [] } : undefined),
      authorize: () => true,
      topicFilter: () => filter,
    });
  const { broker } = await setUp({ use: [{ name: 'picky', setup }] });
  const ch = await openChannel(broker, { user: 'ada' });
  ch.publish('amq.topic', 'first', Buffer.alloc(0), { CC: keys(1000) });
  expect((await failureOf(ch)).message).toContain(
    "403 (ACCESS-REFUSED) with message \"ACCESS_REFUSED - write access to topic '2'",
  );
  expect(filter.mock.calls.flat()).toEqual(['first', '0', '1', '2']);
});
