// RPC by direct reply-to: the answer goes straight to the caller, through no queue of its own.
import amqp from 'amqplib';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const REPLIES = 'amq.rabbitmq.reply-to';

const server = await connection.createChannel();
await server.assertQueue('example.square', { exclusive: true });
await server.consume('example.square', (request) => {
  if (!request) return;
  const { replyTo, correlationId } = request.properties;
  const answer = Number(request.content) ** 2;
  server.sendToQueue(replyTo, Buffer.from(String(answer)), { correlationId });
  server.ack(request);
});

const client = await connection.createChannel();
const waiting = new Map<string, (answer: string) => void>();
await client.consume(
  REPLIES,
  (reply) => {
    if (!reply) return;
    waiting.get(reply.properties.correlationId)?.(String(reply.content));
    waiting.delete(reply.properties.correlationId);
  },
  { noAck: true },
);

function square(value: number): Promise<string> {
  const correlationId = crypto.randomUUID();
  const request = Buffer.from(String(value));
  client.sendToQueue('example.square', request, { replyTo: REPLIES, correlationId });
  return new Promise((answered) => waiting.set(correlationId, answered));
}

console.log(`12 squared is ${await square(12)}`);
await connection.close();
