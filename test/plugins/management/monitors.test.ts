import { expect, test } from 'vitest';
import { collect, put } from '../../support/broker.js';
import { basic, setUp } from './client.js';

const QUORUM = { 'x-queue-type': 'quorum' };

test('NServiceBus finds its feature flags, and can lift the delivery limit', async () => {
  const { api, ch } = await setUp();
  const enabled = (await api.get('feature-flags')).filter(({ state }) => state === 'enabled');
  expect(enabled.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['quorum_queue', 'stream_queue']),
  );
  await ch.assertQueue('q', { arguments: { ...QUORUM, 'x-queue-leader-locator': 'min-masters' } });
  const queue = await api.get('queues/v/q');
  const { node } = queue;
  expect(queue).toMatchObject({
    delivery_limit: 20,
    leader: node,
    members: [node],
    online: [node],
  });
  const definition = { 'delivery-limit': -1 };
  await api.put('policies/v/p', { pattern: '^q$', definition, 'apply-to': 'quorum_queues' });
  expect(await api.get('queues/v/q')).toMatchObject({ delivery_limit: 'unlimited' });
});

test("a refused login names RabbitMQ's realm", async () => {
  const { api } = await setUp();
  const { headers } = await api.call('GET', 'overview', '', { authorization: basic('nobody') });
  expect(headers['www-authenticate']).toBe('Basic realm="RabbitMQ Management"');
});

test('a queue shows the timestamp of its head, and whether its consumers keep up', async () => {
  const { api, ch } = await setUp();
  const shown = async (path = 'queues/v/q') => {
    const [queue] = [await api.get(path)].flat();
    return [queue.head_message_timestamp, queue.consumer_capacity, queue.consumer_utilisation];
  };
  await ch.assertQueue('q');
  expect(await shown()).toEqual([null, 0, 0]);
  for (const timestamp of [100, 200]) await put(ch, 'q', 'a', { timestamp });
  expect(await shown('queues/detailed')).toEqual([100, 0, 0]);
  await ch.prefetch(1);
  await collect(ch, 'q', { noAck: false });
  await expect.poll(shown).toEqual([200, 0, 0]);
  ch.ackAll();
  await expect.poll(shown).toEqual([null, 1, 1]);
});

test.each([
  ['reached-target-cluster-size', 200],
  ['protocol-listener/amqp0.9.1,mqtt311,MQTT3.1,management', 200],
  ['protocol-listener/mqtt+tls', 503],
  ['protocol-listener/stomp12', 503],
])('with MQTT enabled, the check %s answers %i', async (check, status) => {
  const { api } = await setUp({}, { plugins: { mqtt: {} } });
  expect(await api.status('GET', `health/checks/${check}`)).toBe(status);
});
