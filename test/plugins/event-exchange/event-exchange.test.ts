import { expect, test } from 'vitest';
import { collect, openChannel } from '../../support/broker.js';
import { operate } from '../../support/operations.js';

const EXCHANGE = 'amq.rabbitmq.event';

async function listen(ch, pattern) {
  const { queue } = await ch.assertQueue('', { exclusive: true });
  await ch.bindQueue(queue, EXCHANGE, pattern);
  return collect(ch, queue);
}

test("an event is a message with RabbitMQ's key and headers", async () => {
  const { ch } = await operate({ plugins: { rabbitmq_event_exchange: {} } });
  const messages = await listen(ch, 'queue.*');
  await ch.assertQueue('orders', { maxLength: 3 });
  await expect.poll(() => messages).toHaveLength(1);
  expect(messages[0]).toMatchObject({
    fields: { exchange: EXCHANGE, routingKey: 'queue.created' },
    properties: {
      deliveryMode: 2,
      headers: {
        name: 'orders',
        vhost: '/',
        type: 'rabbit_classic_queue',
        arguments: { 'x-max-length': 3 },
        user_who_performed_action: 'guest',
      },
    },
  });
  await ch.assertQueue('log', { arguments: { 'x-queue-type': 'stream' } });
  await expect.poll(() => messages[1]?.properties.headers.type).toBe('rabbit_stream_queue');
});

test('the exchange appears with its vhost, and tells of the others too', async () => {
  const { broker, ctl, addUser } = await operate({
    plugins: { 'event-exchange': { vhost: 'ops' } },
  });
  await ctl('add_vhost', 'ops');
  await addUser('ada', 'ops');
  const messages = await listen(
    await openChannel(broker, { user: 'ada', vhost: 'ops' }),
    'vhost.#',
  );
  await ctl('add_vhost', 'shop');
  await expect.poll(() => messages.map((one) => one.properties.headers.name)).toEqual(['shop']);
});
