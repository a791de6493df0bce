// Order by key: a consumer works on many messages at once, but on one at a time for each account.
import { setTimeout as sleep } from 'node:timers/promises';
import amqp from 'amqplib';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createChannel();
const { queue } = await channel.assertQueue('', {
  exclusive: true,
  arguments: { 'x-group-header': 'account' },
});

// Without the argument the quickest step, which is the last, would be done first.
const durations: Record<string, number> = { open: 60, deposit: 30, close: 0 };
let left = 0;
for (const account of ['ada', 'bob']) {
  for (const step of Object.keys(durations)) {
    channel.sendToQueue(queue, Buffer.from(step), { headers: { account } });
    left++;
  }
}

await channel.consume(queue, async (message) => {
  if (!message) return;
  await sleep(durations[message.content.toString()]);
  console.log(`${message.properties.headers?.account}: ${message.content}`);
  channel.ack(message);
  if (--left === 0) await connection.close();
});
