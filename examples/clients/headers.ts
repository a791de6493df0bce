// Headers: a binding asks for all of its headers, or for any one of them.
import amqp from 'amqplib';
import { subscribe } from './subscribe.js';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createConfirmChannel();
const { exchange } = await channel.assertExchange('example.files', 'headers', { autoDelete: true });

const wanted = { format: 'pdf', kind: 'invoice' };
await subscribe(channel, 'all', { exchange, headers: { 'x-match': 'all', ...wanted } });
await subscribe(channel, 'any', { exchange, headers: { 'x-match': 'any', ...wanted } });

channel.publish(exchange, '', Buffer.from('an invoice'), { headers: wanted });
channel.publish(exchange, '', Buffer.from('a manual'), { headers: { format: 'pdf' } });

await channel.waitForConfirms();
await connection.close();
