// Publish/subscribe: a fanout exchange gives every subscriber a copy.
import amqp from 'amqplib';
import { subscribe } from './subscribe.js';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createConfirmChannel();
const { exchange } = await channel.assertExchange('example.news', 'fanout', { autoDelete: true });

await subscribe(channel, 'archive', { exchange });
await subscribe(channel, 'mailer', { exchange });

channel.publish(exchange, '', Buffer.from('the news'));

await channel.waitForConfirms();
await connection.close();
