// The longest that big jobs on a queue of a million messages keep another client waiting, and
// what consumers cost that have stopped reading.
//
//   npm run bench -- stalls [JOB...] [--share 0.1] [--port-offset N]
import { setTimeout as sleep } from 'node:timers/promises';
import { compile } from './bench.mjs';
import { diskUse, load, openChannel, Steps, until, warrenctl } from './steps.mjs';

const QUEUE = 'amqpload.0';
const generator = compile('amqp/load.c');
const steps = new Steps();

/** Resolves with the number of messages. */
async function fill(share, options) {
  const count = 1_000_000 * share;
  await load(generator, steps.broker, { fill: count, size: 100, persistent: 1, ...options });
  return count;
}

async function holds(messages, queue = QUEUE) {
  const channel = await openChannel(steps.broker);
  await until(async () => (await channel.checkQueue(queue)).messageCount === messages);
}

const setPolicy = (definition) =>
  warrenctl(steps.broker, 'set_policy', 'bench', `^${QUEUE}$`, JSON.stringify(definition));

/** Starts a consumer with no prefetch limit, and returns its socket, which nobody reads. */
async function deafConsumer(options) {
  const consumer = await openChannel(steps.broker);
  await consumer.consume(QUEUE, () => {}, options);
  return consumer.connection.stream.removeAllListeners('readable');
}

const removal = (name) => async (share) => {
  const channel = await openChannel(steps.broker);
  const count = await fill(share);
  await steps.measure(`${count} messages: ${name}`, async () => {
    await channel[`${name}Queue`](QUEUE);
    await until(() => diskUse(steps.broker) < 10);
  });
};

async function expiry(share) {
  const ttl = 5000 * share;
  await (await openChannel(steps.broker)).assertQueue('dead');
  await setPolicy({ 'dead-letter-exchange': '', 'dead-letter-routing-key': 'dead' });
  const count = await fill(share, { ttl });
  // They come due over 10 s, while the broker sleeps, and so all expire at one moment.
  process.kill(steps.broker.pid, 'SIGSTOP');
  await sleep(ttl + 10_000);
  const waking = steps.bystander.longestWait();
  process.kill(steps.broker.pid, 'SIGCONT');
  await waking;
  await steps.measure(`${count} messages: expire, and dead-letter`, () => holds(count, 'dead'));
}

async function requeue(share) {
  const count = await fill(share);
  const socket = await deafConsumer();
  socket.on('data', () => {}).resume();
  await steps.measure(`${count} messages: deliver, with no ack`, () => holds(0));
  await steps.measure(`${count} messages: requeue`, async () => {
    socket.destroy();
    await holds(count);
  });
}

async function compaction(share) {
  // The priorities take turns in the log, and the limit drops all but one of them.
  const count = await fill(share, { priorities: 4 });
  const full = diskUse(steps.broker);
  await steps.measure('the first policy, which loads the matcher', () =>
    setPolicy({ 'max-length': count }),
  );
  await steps.measure(`${count} messages: drop 3 in 4, and compact`, async () => {
    await setPolicy({ 'max-length': count / 4 });
    await until(() => diskUse(steps.broker) < full / 2);
  });
}

async function deafness(share) {
  const count = await fill(share);
  await steps.measure(`${count} messages: no consumer`, () => sleep(500));
  await steps.measure(`${count} messages: two that read nothing`, async () => {
    await Promise.all([deafConsumer({ noAck: true }), deafConsumer()]);
    await sleep(2000);
  });
}

const [purge, deletion] = ['purge', 'delete'].map(removal);
await steps.run({ purge, deletion, expiry, requeue, compaction, deafness });
process.exit();
