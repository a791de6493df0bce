import { expect, test } from 'vitest';
import { drain, publish, put } from '../../support/broker.js';
import { numbers, setUp } from './rig.js';

/** Its queue `in` drops a message at its first failed delivery. */
async function withStrictSource(config) {
  const rig = await setUp(config);
  await rig.ch.deleteQueue('in');
  const args = { 'x-queue-type': 'quorum', 'x-delivery-limit': 0 };
  await rig.ch.assertQueue('in', { arguments: args });
  return rig;
}

const sources = {
  amqp091: {},
  local: { 'src-uri': 'amqp://' },
  amqp10: { 'src-protocol': 'amqp10', 'src-queue': undefined, 'src-address': '/queues/in' },
};

test.each(Object.keys(sources))('a failing destination costs a %s source nothing', async (kind) => {
  const { broker, ch, ctl, shovel, status, take } = await withStrictSource();
  await ch.assertQueue('out');
  await ctl('add_user', 'ann', 'secret');
  await ctl('set_permissions', 'ann', '.*', '^$', '.*');
  await put(ch, 'in', numbers(30));
  await shovel({ ...sources[kind], 'dest-uri': `amqp://ann:secret@${new URL(broker.url).host}` });
  await expect
    .poll(status)
    .toMatchObject([
      { state: 'terminated', termination_reason: expect.stringMatching(/refused/i) },
    ]);
  await ctl('set_permissions', 'ann', '.*', '.*', '.*');
  expect(await take('out', 30)).toEqual(numbers(30));
});

test('a shovel that stops costs a local source no delivery', async () => {
  const { ch, ctl, shovel, reaches, take } = await withStrictSource();
  await ch.assertQueue('out', { arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' } });
  await put(ch, 'in', numbers(5));
  await shovel(sources.local);
  await reaches('flow');
  await ctl('delete_shovel', 'move');
  await expect.poll(async () => (await ch.checkQueue('in')).messageCount).toBe(5);
  expect(await take('in', 5)).toEqual(numbers(5));
});

test('src-delete-after and a src-exchange outlast the connection to the destination', async () => {
  const { ch, shovel, reaches, status, take } = await setUp();
  const source = { 'src-queue': undefined, 'src-exchange': 'amq.fanout', 'src-delete-after': 3 };
  await ch.assertQueue('out');
  await shovel({ ...source, 'dest-predeclared': true });
  await reaches('running');
  await publish(ch, 'amq.fanout', '', 'first');
  expect(await take('out', 1)).toEqual(['first']);
  await ch.deleteQueue('out');
  await publish(ch, 'amq.fanout', '', '0');
  await reaches('terminated');
  for (const body of ['1', '2']) await publish(ch, 'amq.fanout', '', body);
  await ch.assertQueue('out');
  await expect.poll(status).toEqual([]);
  expect(await take('out', 2)).toEqual(['0', '1']);
});

test('a message over the size limit stops the shovel before its source drops it', async () => {
  const there = await setUp();
  const { broker, ch, shovel, status } = await setUp({ limits: { messageSize: 1000 } });
  await there.ch.assertQueue('large', { arguments: { 'x-queue-type': 'quorum' } });
  await put(there.ch, 'large', ['x'.repeat(2000), 'behind']);
  await shovel({ 'src-uri': there.broker.url, 'src-queue': 'large', 'reconnect-delay': 60 });
  await expect
    .poll(status)
    .toMatchObject([{ termination_reason: expect.stringMatching(/larger/) }]);
  const stopped = await status();
  await expect.poll(async () => (await there.ch.checkQueue('large')).messageCount).toBe(2);
  await expect.poll(() => broker.footprint().connections).toBe(1);
  await ch.checkQueue('in');
  await broker.clock.advance(600_000);
  expect(await status()).toEqual(stopped);
  expect((await there.ch.get('large')).properties.headers['x-delivery-count']).toBe(1);
});

test('a full queue makes room for a message that an operator once moved into the source', async () => {
  const { ch, ctl, shovel, status, take } = await setUp();
  await ch.assertQueue('parked');
  await ch.assertQueue('out', { arguments: { 'x-max-length': 1 } });
  await put(ch, 'parked', ['old', 'new']);
  await ctl('move_messages', 'parked', 'in', '--all');
  await shovel({ 'src-uri': 'amqp://', 'dest-uri': 'amqp://' });
  await expect.poll(status).toMatchObject([{ forwarded: 2 }]);
  expect(await take('out', 1)).toEqual(['new']);
});

test.each([
  ['amqp091', { 'src-queue': 'strict' }, { 'x-queue-type': 'quorum' }],
  ['amqp10', { ...sources.amqp10, 'src-address': '/queues/strict' }, { 'x-queue-type': 'quorum' }],
  // It says nothing of deliveries but the count in the message's header, as other brokers do.
  ['plain amqp10', { ...sources.amqp10, 'src-address': '/queues/strict' }, {}],
])('a full destination does not use up the deliveries of a %s source', async (_, source, args) => {
  const there = await setUp();
  const { ch, ctl, depth, shovel, status } = await setUp();
  await there.ch.assertQueue('strict', { arguments: { ...args, 'x-consumer-timeout': 60_000 } });
  await put(there.ch, 'strict', numbers(4));
  for (const _ of numbers(4)) await there.ch.get('strict');
  there.ch.nackAll();
  await there.ch.checkQueue('strict');
  await ch.assertQueue('out', { arguments: { 'x-overflow': 'reject-publish' } });
  const allow = (length) => ctl('set_policy', 'full', '^out$', { 'max-length': length });
  await allow(0);
  await shovel({ ...source, 'src-uri': there.broker.url });
  const holds = (pending) => expect.poll(status).toMatchObject([{ state: 'flow', pending }]);
  const counts = async () =>
    (await there.ctl('browse_queue', 'strict')).rows.map(({ deliveries }) => deliveries);
  const staysAway = async (deliveries) => {
    await there.broker.clock.advance(63_000);
    await expect
      .poll(status)
      .toMatchObject([{ termination_reason: expect.stringMatching(/once/), pending: 1 }]);
    await expect.poll(counts).toEqual(deliveries);
  };
  await holds(4);
  await staysAway([2, 2, 2, 2]);

  // Room for the copy and the first message. Only the second is at risk from then on.
  await allow(2);
  await expect.poll(status).toMatchObject([{ state: 'flow', forwarded: 1, pending: 1 }]);
  await staysAway([3, 2, 2]);

  await put(there.ch, 'strict', ['4']);
  await ctl('clear_policy', 'full');
  await expect.poll(() => depth('out')).toBe(7);
  expect((await drain(ch, 'out')).join('')).toBe('0011234');
  await allow(0);
  await put(there.ch, 'strict', numbers(3));
  await holds(3);
});
