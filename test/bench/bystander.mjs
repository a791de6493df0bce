// A client that asks the broker for next to nothing, over and over. It runs as a worker of Steps.
import { openSync, readSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import amqp from 'amqplib';

const schedstat = openSync(`/proc/${workerData.pid}/schedstat`);
const text = Buffer.alloc(100);

/** The milliseconds for which the broker's main thread has been ready to run, and had no core. */
function starvedMs() {
  const fields = text.toString('latin1', 0, readSync(schedstat, text, { position: 0 })).split(' ');
  return fields[1] / 1e6;
}

const connection = await amqp.connect(`amqp://127.0.0.1:${workerData.port}`, { noDelay: true });
const channel = await connection.createChannel();
let longest = { wait: 0, own: 0 };
let asked = true;
parentPort.on('message', () => {
  asked = true;
});

for (;;) {
  const [began, starved] = [performance.now(), starvedMs()];
  await channel.prefetch(1);
  const wait = performance.now() - began;
  longest.wait = Math.max(longest.wait, wait);
  longest.own = Math.max(longest.own, wait - (starvedMs() - starved));
  if (asked) {
    parentPort.postMessage(longest);
    [longest, asked] = [{ wait: 0, own: 0 }, false];
  }
  await sleep(2);
}
