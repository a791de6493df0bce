// What plugins hold by the million, and an operator lists or removes at once.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { root } from '../bench.mjs';
import { openChannel, until, warrenctl } from '../steps.mjs';

const BODY = Buffer.alloc(16);
const HOUR = 3_600_000;

function enable({ data }, plugin) {
  const program = join(root, 'dist/core/cli/warren-plugins.js');
  return promisify(execFile)(process.execPath, [program, '--data', data, 'enable', plugin]);
}

/** Publishes persistent messages with the key `q`, and resolves once the broker has them all. */
async function fill(channel, exchange, count, optionsOf = () => ({})) {
  for (let sent = 0; sent < count; sent++) {
    const options = { persistent: true, ...optionsOf(sent) };
    if (!channel.publish(exchange, 'q', BODY, options)) await once(channel, 'drain');
  }
  await channel.checkQueue('q');
}

async function delayedExchange(broker) {
  await enable(broker, 'delayed-message');
  const channel = await openChannel(broker);
  const args = { 'x-delayed-type': 'fanout' };
  await channel.assertExchange('later', 'x-delayed-message', { arguments: args });
  await channel.assertQueue('q');
  await channel.bindQueue('q', 'later', '');
  return channel;
}

const delayed = (index) => ({
  messageId: `m${index}`,
  headers: { 'x-delay': HOUR + Math.floor(Math.random() * HOUR) },
});

export async function delayedMessages(steps, share) {
  const { broker } = steps;
  const count = 1_000_000 * share;
  const channel = await delayedExchange(broker);
  const ctl = (verb, ...words) => warrenctl(broker, `${verb}_delayed_messages`, 'later', ...words);
  await steps.bounded(`delay ${count} messages`, () => fill(channel, 'later', count, delayed));
  await steps.bounded('list the next', () => ctl('list'));
  await steps.bounded('cancel by message id', () => ctl('cancel', '--message-id', 'm7'));
  await steps.bounded('cancel all', () => ctl('cancel', '--all'));
}

export async function delayedDeletion(steps, share) {
  const count = 1_000_000 * share;
  const channel = await delayedExchange(steps.broker);
  await fill(channel, 'later', count, delayed);
  await steps.bounded(`delete ${count} delayed messages`, async () => {
    await channel.deleteExchange('later');
    // They leave the storage after the answer.
    await sleep(2000 * share);
  });
}

export async function delayedTransaction(steps, share) {
  const count = 100_000 * share;
  const channel = await delayedExchange(steps.broker);
  // amqplib has no methods for transactions. These are the ids of the frames and their replies.
  const call = (id) => channel.rpc((90 << 16) + id, {}, (90 << 16) + id + 1);
  await call(10);
  await fill(channel, 'later', count, delayed);
  await steps.bounded(`commit ${count} delayed messages`, () => call(20));
}

export async function purgeRetries(steps, share) {
  const count = 500_000 * share;
  const channel = await openChannel(steps.broker);
  await channel.assertQueue('q', { arguments: { 'x-retry-delay': HOUR } });
  await fill(channel, '', count);
  let received = 0;
  await channel.prefetch(2000);
  await channel.consume('q', (message) => ++received % 1000 || channel.nack(message, true));
  await until(async () => received === count && (await channel.checkQueue('q')).messageCount);
  await steps.bounded(`purge ${count} waiting retries`, () => channel.purgeQueue('q'));
}

export async function deduplicationPolicy(steps, share) {
  const { broker } = steps;
  const count = 1_000_000 * share;
  await enable(broker, 'deduplication');
  const channel = await openChannel(broker);
  await channel.assertQueue('q');
  await channel.bindQueue('q', 'amq.fanout', '');
  const setPolicy = (name, pattern, size) => {
    const definition = { 'message-deduplication': true, 'cache-size': size };
    return warrenctl(broker, 'set_policy', name, pattern, JSON.stringify(definition));
  };
  await setPolicy('queue', '^q$', count);
  await setPolicy('exchange', '^amq.fanout$', count);
  await fill(channel, 'amq.fanout', count, (index) => ({ messageId: `m${index}` }));
  // The ids go after the answer.
  const step = (name, change) => steps.bounded(name, () => change().then(() => sleep(1000)));
  await step(`shrink a cache of ${count} queued ids`, () => setPolicy('queue', '^q$', 10));
  await step(`clear ${count} stored ids`, () => warrenctl(broker, 'clear_policy', 'exchange'));
}

export async function streamReplays(steps, share) {
  const [consumers, count] = [200 * share, 5000];
  const channel = await openChannel(steps.broker);
  await channel.assertQueue('q', { arguments: { 'x-queue-type': 'stream' } });
  await fill(channel, '', count);
  const readers = [];
  while (readers.length < consumers) readers.push(await openChannel(steps.broker));
  await Promise.all(readers.map((reader) => reader.prefetch(count)));
  const replay = (reader) =>
    new Promise((resolve) => {
      let received = 0;
      const options = { arguments: { 'x-stream-offset': 'first' } };
      void reader.consume('q', () => ++received === count && resolve(), options);
    });
  const name = `${consumers} consumers replay a stream`;
  await steps.bounded(name, () => Promise.all(readers.map(replay)));
}
