// Routing: a direct exchange delivers to the queues that are bound with the message's key.
import amqp from 'amqplib';
import { subscribe } from './subscribe.js';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createConfirmChannel();
const { exchange } = await channel.assertExchange('example.logs', 'direct', { autoDelete: true });

await subscribe(channel, 'pager', { exchange, key: 'error' });
await subscribe(channel, 'journal', { exchange, key: 'info' });

channel.publish(exchange, 'error', Buffer.from('disk failed'));
channel.publish(exchange, 'info', Buffer.from('backup done'));
channel.publish(exchange, 'debug', Buffer.from('nobody listens'));

await channel.waitForConfirms();
await connection.close();
