// A work queue: two workers share durable tasks, and each acks a task once it is done.
import amqp from 'amqplib';

const connection = await amqp.connect(process.env.AMQP_URL ?? 'amqp://127.0.0.1');
const tasks = ['resize', 'crop', 'rotate', 'sharpen'];

const producer = await connection.createConfirmChannel();
await producer.assertQueue('example.tasks', { durable: true });
for (const task of tasks) {
  producer.sendToQueue('example.tasks', Buffer.from(task), { persistent: true });
}
// From here on the tasks are on disk, and survive a crash of the broker.
await producer.waitForConfirms();

let left = tasks.length;
await new Promise<void>((allDone, failed) => {
  async function work(worker: string): Promise<void> {
    const channel = await connection.createChannel();
    await channel.prefetch(1);
    await channel.consume('example.tasks', (task) => {
      if (!task) return;
      console.log(`${worker} did ${task.content}`);
      channel.ack(task);
      if (--left === 0) allDone();
    });
  }
  Promise.all([work('worker 1'), work('worker 2')]).catch(failed);
});

await producer.deleteQueue('example.tasks');
await connection.close();
