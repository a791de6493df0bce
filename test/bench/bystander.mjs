// A client that asks the broker for next to nothing, over and over. It runs as a worker of Steps.
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData as port } from 'node:worker_threads';
import amqp from 'amqplib';

const connection = await amqp.connect(`amqp://127.0.0.1:${port}`, { noDelay: true });
const channel = await connection.createChannel();
let longest = 0;
let asked = true;
parentPort.on('message', () => {
  asked = true;
});

for (;;) {
  const began = performance.now();
  await channel.prefetch(1);
  longest = Math.max(longest, performance.now() - began);
  if (asked) {
    parentPort.postMessage(longest);
    [longest, asked] = [0, false];
  }
  await sleep(2);
}
