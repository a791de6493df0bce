// Deduplication: a publisher sends its messages again, and the queue keeps one copy of each.
// The broker needs the plugin `deduplication`.
import amqp from 'amqplib';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createConfirmChannel();
const { queue } = await channel.assertQueue('', {
  exclusive: true,
  arguments: { 'x-message-deduplication': true, 'x-cache-ttl': 60_000 },
});

for (const messageId of ['17', '18', '17', '18', '19']) {
  channel.sendToQueue(queue, Buffer.from(`payment ${messageId}`), { messageId });
}
await channel.waitForConfirms();

for (let message = await channel.get(queue); message; message = await channel.get(queue)) {
  console.log(message.content.toString());
  channel.ack(message);
}
await connection.close();
