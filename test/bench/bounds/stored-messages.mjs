// Many queues and exchanges that bring their messages back from the storage at the same time.
import { once } from 'node:events';
import { startWarren } from '../brokers.mjs';
import { connect, openChannel, until } from '../steps.mjs';

const KIB = 1024;
const MIB = 1024 * KIB;
const QUEUES_PER_CONNECTION = 10;

const namesOf = (count, prefix = 'q') => Array.from({ length: count }, (_, at) => prefix + at);

const confirming = async (broker) => (await connect(broker)).createConfirmChannel();

async function declare(channel, queues, options) {
  for (const queue of queues) await channel.assertQueue(queue, options);
}

/** Throws if a message is nacked. */
async function publish(channel, exchange, key, count, body, options = { persistent: true }) {
  for (let sent = 0; sent < count; sent++) {
    if (!channel.publish(exchange, key, body, options)) await once(channel, 'drain');
  }
  await channel.waitForConfirms();
}

/** Fills the queues: with messages that they all share, or each with its own. */
async function fill(broker, queues, shared, ...messages) {
  const channel = await confirming(broker);
  await declare(channel, queues);
  if (shared) {
    for (const queue of queues) await channel.bindQueue(queue, 'amq.fanout', '');
    await publish(channel, 'amq.fanout', '', ...messages);
  } else for (const queue of queues) await publish(channel, '', queue, ...messages);
}

async function consumeAll(broker, queues, count) {
  let received = 0;
  let channel;
  const started = [];
  for (const [at, queue] of queues.entries()) {
    if (at % Math.max(QUEUES_PER_CONNECTION, queues.length / 10) === 0) {
      channel = await openChannel(broker);
    }
    const own = channel;
    started.push(() =>
      own.consume(queue, (message) => {
        own.ack(message);
        received++;
      }),
    );
  }
  await Promise.all(started.map((start) => start()));
  await until(() => received === count * queues.length);
}

const untilLength = (channel, queue, length) =>
  until(async () => (await channel.checkQueue(queue)).messageCount === length);

async function consumeLarge(steps, share, shared) {
  const queues = namesOf(100 * share);
  const name = `consume 4 × 8 MiB, ${shared ? 'shared by' : 'in each of'} ${queues.length} queues`;
  await fill(steps.broker, queues, shared, 4, Buffer.alloc(8 * MIB));
  await steps.restart('restart');
  await steps.bounded(name, () => consumeAll(steps.broker, queues, 4));
}

/** It writes 3.4 GB for each share. */
export const largeBacklogs = (steps, share) => consumeLarge(steps, share, false);

export const largeFanOut = (steps, share) => consumeLarge(steps, share, true);

export async function largeHeaders(steps, share) {
  const queues = namesOf(100 * share);
  // amqplib encodes at most 64 KiB of headers, so 770 of these stand for 500 of 100 kB.
  const headers = { padding: 'x'.repeat(65_000) };
  await fill(steps.broker, queues, true, 770, Buffer.alloc(1), { persistent: true, headers });
  await steps.restart('restart');
  await steps.bounded(`get from ${queues.length} queues with 50 MB of headers`, async () => {
    const channel = await openChannel(steps.broker);
    const got = await Promise.all(queues.map((queue) => channel.get(queue)));
    if (got.includes(false)) throw new Error('a queue is empty');
  });
}

async function deadLetterAtOnce(steps, share, persistent) {
  const queues = namesOf(200 * share);
  const channel = await confirming(steps.broker);
  await declare(channel, ['dead']);
  await declare(channel, queues, { deadLetterExchange: '', deadLetterRoutingKey: 'dead' });
  for (const queue of queues) await channel.bindQueue(queue, 'amq.fanout', '');
  const kind = persistent ? 'persistent' : 'transient';
  await steps.bounded(`${queues.length} queues dead-letter 64 × 64 KiB, ${kind}`, async () => {
    const options = { persistent, expiration: 500 };
    await publish(channel, 'amq.fanout', '', 64, Buffer.alloc(64 * KIB), options);
    await untilLength(channel, 'dead', 64 * queues.length);
  });
}

export const deadLetters = (steps, share) => deadLetterAtOnce(steps, share, true);

export const transientDeadLetters = (steps, share) => deadLetterAtOnce(steps, share, false);

export async function delayedAtOnce(steps, share) {
  const { offset, data } = steps.broker;
  await steps.stop();
  await steps.watch(await startWarren({ offset, data, enable: 'delayed-message' }));
  const exchanges = namesOf(100 * share, 'delayed');
  const channel = await confirming(steps.broker);
  await declare(channel, ['due']);
  for (const exchange of exchanges) {
    const options = { arguments: { 'x-delayed-type': 'fanout' } };
    await channel.assertExchange(exchange, 'x-delayed-message', options);
    await channel.bindQueue('due', exchange, '');
  }
  // The publishing is part of the step, as on a slow machine messages come due before it ends.
  await steps.bounded(`64 × 64 KiB come due in ${exchanges.length} exchanges`, async () => {
    const due = Date.now() + 5000 * share;
    for (const exchange of exchanges) {
      const headers = { 'x-delay': Math.max(1, due - Date.now()) };
      await publish(channel, exchange, '', 64, Buffer.alloc(64 * KIB), { headers });
    }
    await untilLength(channel, 'due', 64 * exchanges.length);
  });
}
