// The memory that pending delayed messages take, and how late they come when many are due.
//
//   npm run bench -- delayed [--pending N] [--rate N] [--seconds N]
import { parseArgs } from 'node:util';
import amqp from 'amqplib';
import { resident } from './bench.mjs';
import { startWarren } from './brokers.mjs';

const { values } = parseArgs({
  options: {
    pending: { type: 'string', default: '1000000' },
    rate: { type: 'string', default: '10000' },
    seconds: { type: 'string', default: '20' },
  },
});
const pending = Number(values.pending);
const rate = Number(values.rate);
const comingDue = rate * Number(values.seconds);

const BODY_SIZE = 1024;
const DAY = 24 * 60 * 60 * 1000;
const now = () => performance.timeOrigin + performance.now();

function memoryOf({ pid }) {
  const [present, peak] = ['VmRSS', 'VmHWM'].map((field) => Math.round(resident(pid, field)));
  return `${present} MB resident, ${peak} MB at most`;
}

/** Publishes with at most `window` unconfirmed. Each body starts with the time that it is due. */
function publish(channel, count, window, dueOf) {
  const body = Buffer.alloc(BODY_SIZE);
  let sent = 0;
  let confirmed = 0;
  return new Promise((resolve, reject) => {
    const sendOne = () => {
      const sentAt = now();
      const delay = Math.round(dueOf(sent++) - sentAt);
      if (delay <= 0) reject(new Error('publishing took longer than was allowed for'));
      body.writeDoubleBE(sentAt + delay);
      const options = { persistent: true, headers: { 'x-delay': delay } };
      channel.publish('delayed', 'due', body, options, (error) => {
        if (error) reject(error);
        else if (++confirmed === count) resolve();
        else if (sent < count) sendOne();
      });
    };
    while (sent < Math.min(window, count)) sendOne();
  });
}

/** Resolves with how late each message was, in ascending order. */
async function consume(channel, count) {
  const lateness = new Float64Array(count);
  let received = 0;
  await channel.prefetch(2000);
  return new Promise((resolve) => {
    channel.consume('due', (message) => {
      lateness[received++] = now() - message.content.readDoubleBE();
      if (received % 100 === 0) channel.ack(message, true);
      if (received === count) resolve(lateness.sort());
    });
  });
}

function shuffled(count) {
  const order = Uint32Array.from({ length: count }, (_, index) => index);
  for (let index = count - 1; index > 0; index--) {
    const other = Math.floor(Math.random() * (index + 1));
    [order[index], order[other]] = [order[other], order[index]];
  }
  return order;
}

async function measure(broker) {
  const connection = await amqp.connect(`amqp://127.0.0.1:${broker.port}`, {
    noDelay: true,
  });
  const channel = await connection.createConfirmChannel();
  const args = { 'x-delayed-type': 'direct' };
  await channel.assertExchange('delayed', 'x-delayed-message', { arguments: args });
  await channel.assertQueue('due');
  await channel.bindQueue('due', 'delayed', 'due');

  const began = now();
  await publish(channel, pending, 2000, () => began + DAY * (1 + Math.random()));
  const eachTook = (now() - began) / pending;
  console.log(`${pending} pending: ${Math.round(1000 / eachTook)} confirmed a second`);
  console.log(`  ${memoryOf(broker)}`);

  // They come due in random order, so that no read from the disk is next to the one before.
  // The small window keeps down the time on the way to the broker, which counts as lateness.
  const order = shuffled(comingDue);
  const firstDue = now() + 2000 + 2 * eachTook * comingDue;
  const arrivals = consume(channel, comingDue);
  await publish(channel, comingDue, 250, (index) => firstDue + (order[index] * 1000) / rate);
  const lateness = await arrivals;
  const at = (share) => lateness[Math.floor(share * (comingDue - 1))].toFixed(1);
  console.log(`${comingDue} more came due at ${rate} a second. Lateness in ms:`);
  console.log(`  least ${at(0)}, median ${at(0.5)}, 99% ${at(0.99)}, most ${at(1)}`);
  console.log(`  ${memoryOf(broker)}`);
  await connection.close();
}

const first = await startWarren({ enable: 'delayed-message' });
await measure(first);
await first.stop();
const second = await startWarren({ enable: 'delayed-message', data: first.data });
console.log(`ready ${(second.startedIn / 1000).toFixed(1)} s after kill -9`);
console.log(`  ${memoryOf(second)}`);
await second.stop();
