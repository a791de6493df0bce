// Consumers that read everything and ack nothing, and thousands that share one window or socket.
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { connect as connectTcp } from 'node:net';
import { join } from 'node:path';
import mqtt from 'mqtt';
import { Postgres } from '../../support/postgres.mjs';
import { compile, resident, scratch } from '../bench.mjs';
import { startWarren } from '../brokers.mjs';
import { connect, load, openChannel, until, warrenctl } from '../steps.mjs';

const KIB = 1024;
const MIB = 1024 * KIB;
const QUEUE = 'amqpload.0';
const MAX_MB_FOR_A_MILLION = 200;
/** What the broker takes for a channel with a consumer. */
const SESSION_MB = 0.005;

const range = (length) => Array.from({ length }, (_, at) => at);
const countFor = (share, size) => Math.round((750 * MIB * share) / size);

/** Throws if a message is nacked. */
async function publish(broker, count, size, options, exchange = '', key = QUEUE) {
  const channel = await (await connect(broker)).createConfirmChannel();
  const body = Buffer.alloc(size, 'x');
  for (let sent = 0; sent < count; sent++) {
    if (!channel.publish(exchange, key, body, options)) await once(channel, 'drain');
    if (sent % 1000 === 999) await channel.waitForConfirms();
  }
  await channel.waitForConfirms();
}

async function declare(broker, options) {
  const channel = await openChannel(broker);
  await channel.assertQueue(QUEUE, options);
  return channel;
}

const holds = (channel, count, queue = QUEUE) =>
  until(async () => (await channel.checkQueue(queue)).messageCount === count);

async function restartWith(steps, options) {
  const { offset, data } = steps.broker;
  await steps.stop();
  await steps.watch(await startWarren({ offset, data, ...options }));
}

/** The consumers get 750 MiB as it is published, and then reject it all to another queue. */
async function holdAndReject(steps, share, { size, persistent, sessions = 1, via = steps.broker }) {
  const count = countFor(share, size);
  const channel = await declare(via, { deadLetterExchange: '', deadLetterRoutingKey: 'dead' });
  await channel.assertQueue('dead');
  const consumers = [];
  let connection;
  let received = 0;
  for (const at of range(sessions)) {
    if (at % 1000 === 0) connection = await connect(via);
    consumers.push(await connection.createChannel());
    await consumers[at].consume(QUEUE, () => received++);
  }
  const kind = `${count} ${persistent ? 'persistent' : 'transient'}`;
  await steps.bounded(`${kind}, ${sessions} sessions: no ack`, async () => {
    await publish(via, count, size, { persistent });
    await until(() => received === count);
  });
  await steps.bounded(`${kind}: reject`, async () => {
    for (const consumer of consumers) consumer.nackAll(false);
    await holds(channel, count, 'dead');
  });
}

const holding = (options) => (steps, share) => holdAndReject(steps, share, options);
export const unackedLarge = holding({ size: MIB, persistent: true });
export const unackedTransient = holding({ size: 4 * KIB, persistent: false });
export const unackedSessions = holding({ size: 64 * KIB, persistent: false, sessions: 4000 });

export async function unackedSmallHeap(steps, share) {
  process.env.NODE_OPTIONS = '--max-old-space-size=256';
  await restartWith(steps);
  delete process.env.NODE_OPTIONS;
  await holdAndReject(steps, share, { size: KIB, persistent: true });
}

export async function unackedTraced(steps, share) {
  await restartWith(steps, { enable: 'tracing' });
  await warrenctl(steps.broker, 'trace_on');
  await holdAndReject(steps, share, { size: 64 * KIB, persistent: false });
}

export async function unackedGets(steps, share) {
  const count = countFor(share, 256 * KIB);
  const channel = await declare(steps.broker);
  await publish(steps.broker, count, 256 * KIB, { persistent: true });
  await steps.bounded(`${count} gets: no ack`, async () => {
    for (const _ of range(count)) if (!(await channel.get(QUEUE))) throw new Error('it is empty');
  });
}

export async function unackedStomp(steps, share) {
  await restartWith(steps, { enable: 'stomp' });
  const count = countFor(share, 64 * KIB);
  await declare(steps.broker);
  const socket = connectTcp(61613 + steps.broker.offset, '127.0.0.1').on('error', () => {});
  socket.write('CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\0');
  socket.write(`SUBSCRIBE\nid:1\nack:client\ndestination:/amq/queue/${QUEUE}\n\n\0`);
  let frames = 0;
  socket.on('data', (data) => {
    for (let at = data.indexOf(0); at >= 0; at = data.indexOf(0, at + 1)) frames++;
  });
  await steps.bounded(`${count} over STOMP: no ack`, async () => {
    await publish(steps.broker, count, 64 * KIB, {});
    await until(() => frames === count + 1);
  });
}

/** An MQTT client gets 128 messages before it must ack, so it takes many to hold this much. */
export async function unackedMqtt(steps, share) {
  await restartWith(steps, { enable: 'mqtt' });
  const topics = range(Math.round(24 * share));
  let received = 0;
  for (const topic of topics) {
    const client = await mqtt.connectAsync(`mqtt://127.0.0.1:${1883 + steps.broker.offset}`, {
      protocolVersion: 5,
      reconnectPeriod: 0,
    });
    await client.on('error', () => {}).subscribeAsync(`${topic}`, { qos: 1 });
    client.stream.unpipe();
    client.stream.on('data', ({ length }) => (received += length)).resume();
  }
  await steps.bounded(`${topics.length} MQTT clients: no ack`, async () => {
    for (const topic of topics) {
      await publish(steps.broker, 128, 256 * KIB, { persistent: true }, 'amq.topic', `${topic}`);
    }
    await until(() => received >= topics.length * 128 * 256 * KIB);
  });
}

/** The older node has the only shard, and the consumer uses the other. */
const inCluster = (watched) => async (steps, share) => {
  const { offset, data } = steps.broker;
  await steps.stop();
  rmSync(data, { recursive: true });
  const server = await Postgres.start();
  const nodes = [];
  try {
    for (const [at, node] of ['a', 'b'].entries()) {
      const plugins = {
        'storage-postgres': { url: server.url() },
        cluster: { secret: 'bench', shards: 1 },
      };
      const file = join(scratch, `${node}.json`);
      writeFileSync(file, JSON.stringify({ node, plugins }));
      nodes.push(await startWarren({ offset: offset + 2 * at, flags: ['--config', file] }));
    }
    await steps.watch(nodes[watched]);
    await holdAndReject(steps, share, { size: 64 * KIB, persistent: true, via: nodes[1] });
  } finally {
    await steps.stop();
    await nodes[1 - watched]?.stop();
    await server.remove();
  }
};
export const unackedAtHolder = inCluster(0);
export const unackedAtOtherNode = inCluster(1);

export async function unackedMillion(steps, share) {
  const count = 1_000_000 * share;
  await load(compile('amqp/load.c'), steps.broker, { fill: count, size: 100, persistent: 1 });
  const [channel, consumer] = [await openChannel(steps.broker), await openChannel(steps.broker)];
  const socket = consumer.connection.stream;
  await steps.bounded(`${count} of 100 bytes: no ack`, async () => {
    await consumer.consume(QUEUE, () => {});
    socket
      .removeAllListeners('readable')
      .on('data', () => {})
      .resume();
    await holds(channel, 0);
  });
  if (share <= 1 && resident(steps.broker.pid) >= MAX_MB_FOR_A_MILLION) {
    console.log(`  over ${MAX_MB_FOR_A_MILLION} MB in all: OUT OF BOUNDS`);
    process.exitCode = 1;
  }
  await steps.bounded(`${count} of 100 bytes: requeue`, async () => {
    socket.destroy();
    await holds(channel, count);
  });
}

/** `prepare` gives the consumers' channel what they share. A turn may be several messages. */
const sharing = (what, size, noAck, prepare) => async (steps, share) => {
  const [consumers, count] = [5000 * share, 30_000 * share];
  const channel = await declare(steps.broker);
  await prepare(channel);
  const served = new Set();
  let received = 0;
  const onMessage = (message) => {
    served.add(message.fields.consumerTag);
    received++;
    if (!noAck) channel.ack(message);
  };
  for (const _ of range(consumers)) await channel.consume(QUEUE, onMessage, { noAck });
  const work = async () => {
    await publish(steps.broker, count, size, {});
    await until(() => received === count);
  };
  const allowanceMb = consumers * SESSION_MB;
  await steps.bounded(`${consumers} share ${what}: ${count} messages`, work, { allowanceMb });
  if (served.size < consumers) throw new Error(`only ${served.size} consumers were served`);
};
export const sharedPrefetch = sharing('a prefetch', 100, false, (one) => one.prefetch(1, true));
export const sharedSocket = sharing('a socket', 32 * KIB, true, () => {});
