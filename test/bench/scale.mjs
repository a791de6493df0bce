// Creates, lists and deletes 10,000 connections, 100,000 durable queues and 1 million durable
// bindings, and a tenth of each. Both processes need over 10,000 descriptors (`ulimit -n`).
//
//   npm run bench -- scale [JOB...] [--share 0.1] [--port-offset N]
import { connect, Steps, warrenctl } from './steps.mjs';

/** Requests under way at once. Each waits for a sync, which it shares with the others. */
const AT_ONCE = 200;
const steps = new Steps();

/** Gives out the numbers below `count` to the workers, each of which does one job at a time. */
async function spread(workers, count, job) {
  let next = 0;
  const work = async (worker) => {
    while (next < count) await job(worker, next++);
  };
  await Promise.all(workers.map(work));
}

async function openChannels(broker) {
  const connection = await connect(broker);
  return Promise.all(Array.from({ length: AT_ONCE }, () => connection.createChannel()));
}

async function connections(share) {
  const { broker } = steps;
  const count = 10_000 * share;
  const name = `${count} connections`;
  const workers = Array.from({ length: AT_ONCE / 4 });
  const all = [];
  const open = async (_, index) => {
    all[index] = await connect(broker);
    const channel = await all[index].createChannel();
    await channel.assertQueue('', { exclusive: true });
    await channel.consume('', () => {});
  };
  await steps.measure(`${name}: open`, () => spread(workers, count, open));
  await steps.measure(`${name}: list`, () => warrenctl(broker, 'list_connections'));
  await steps.measure(`${name}: close`, () => spread(workers, count, (_, at) => all[at].close()));
}

async function queues(share) {
  const { broker } = steps;
  const count = 100_000 * share;
  const name = `${count} queues`;
  let channels = await openChannels(broker);
  const each = (verb) => () => spread(channels, count, (ch, at) => ch[verb](`queue.${at}`));
  await steps.measure(`${name}: declare`, each('assertQueue'));
  await steps.measure(`${name}: list`, () => warrenctl(broker, 'list_queues'));
  await steps.restart(`${name}: restart`);
  channels = await openChannels(broker);
  await steps.measure(`${name}: delete`, each('deleteQueue'));
}

/** Half are of a direct exchange and half of a topic exchange, to a thousand queues. */
async function bindings(share) {
  const { broker } = steps;
  const count = 1_000_000 * share;
  const name = `${count} bindings`;
  let channels = await openChannels(broker);
  await spread(channels, 1000, (ch, at) => ch.assertQueue(`queue.${at}`));
  const ends = (at) => [`queue.${at % 1000}`, at % 2 ? 'amq.direct' : 'amq.topic', `key.${at}.*`];
  const each = (verb) => () => spread(channels, count, (ch, at) => ch[verb](...ends(at)));
  await steps.measure(`${name}: bind`, each('bindQueue'));
  await steps.measure(`${name}: list`, () => warrenctl(broker, 'list_bindings'));
  await steps.restart(`${name}: restart`);
  channels = await openChannels(broker);
  await steps.measure(`${name}: unbind`, each('unbindQueue'));
}

await steps.run({ connections, queues, bindings }, ['0.1', '1']);
