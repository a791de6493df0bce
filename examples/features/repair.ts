// Finds out where a message went, and sends it back, by the HTTP API of the plugin `management`.
import amqp from 'amqplib';

const api = process.env.API_URL ?? 'http://127.0.0.1:15672/api';
const headers = {
  authorization: `Basic ${btoa('guest:guest')}`,
  'content-type': 'application/json',
};

async function call<Answer>(path: string, body?: object): Promise<Answer> {
  const post = body && { method: 'POST', body: JSON.stringify(body) };
  const response = await fetch(`${api}/${path}`, { headers, ...post });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Answer;
}

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createConfirmChannel();
await channel.assertQueue('example.dead');
await channel.assertQueue('example.orders', {
  deadLetterExchange: '',
  deadLetterRoutingKey: 'example.dead',
});
await channel.bindQueue('example.orders', 'amq.topic', 'order.*');

for (const key of ['orders.paid', 'order.paid']) {
  const route = await call<{ queues: string[] }>('exchanges/%2F/amq.topic/explain', {
    routing_key: key,
  });
  console.log(`${key} would reach ${route.queues.join() || 'no queue'}`);
}

channel.publish('amq.topic', 'order.paid', Buffer.from('order 17'));
await channel.waitForConfirms();
const order = await channel.get('example.orders');
if (order) channel.reject(order, false);

let dead: { id: number; payload: string } | undefined;
while (!dead) {
  [dead] = (await call<{ messages: (typeof dead)[] }>('queues/%2F/example.dead/messages')).messages;
}
console.log(`${dead.payload} is dead`);

await call('queues/%2F/example.dead/messages/replay', { ids: [dead.id] });
await channel.consume('example.orders', async (again) => {
  if (!again) return;
  console.log(`${again.content} is back`);
  for (const queue of ['example.orders', 'example.dead']) await channel.deleteQueue(queue);
  await connection.close();
});
