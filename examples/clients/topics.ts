// Topics: in a binding's key, * stands for one word and # for any number of words.
import amqp from 'amqplib';
import { subscribe } from './subscribe.js';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createConfirmChannel();
const { exchange } = await channel.assertExchange('example.events', 'topic', { autoDelete: true });

await subscribe(channel, 'europe', { exchange, key: '*.eu.*' });
await subscribe(channel, 'orders', { exchange, key: 'order.#' });

for (const key of ['order.eu.paid', 'order.us.paid', 'refund.eu.sent']) {
  channel.publish(exchange, key, Buffer.from(key));
}

await channel.waitForConfirms();
await connection.close();
