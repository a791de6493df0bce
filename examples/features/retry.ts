// Retry with back-off: a failed job is retried after 100 ms and after 200 ms, then dead-lettered.
import amqp from 'amqplib';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const channel = await connection.createChannel();

const deadLetters = await channel.assertQueue('', { exclusive: true });
const jobs = await channel.assertQueue('', {
  exclusive: true,
  arguments: {
    'x-retry-delay': 100,
    'x-retry-multiplier': 2,
    'x-delivery-limit': 2,
    'x-dead-letter-exchange': '',
    'x-dead-letter-routing-key': deadLetters.queue,
  },
});
channel.sendToQueue(jobs.queue, Buffer.from('invoice'));

await channel.consume(jobs.queue, (job) => {
  if (!job) return;
  const failures = job.properties.headers?.['x-delivery-count'] ?? 0;
  console.log(`try ${failures + 1} of ${job.content} failed`);
  channel.nack(job);
});
await channel.consume(deadLetters.queue, (job) => {
  console.log(`gave up on ${job?.content}`);
  void connection.close();
});
