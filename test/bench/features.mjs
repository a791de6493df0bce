// Queues that deduplicate or order by key, beside a plain queue that gets the same messages. Each
// has a 36-byte id and one of 1,000 keys. The target is half of the plain rate.
// `stuck` then leaves a million messages behind one key, kills the broker, and sends another key.
//
//   npm run bench -- features [--only a,b] [--rounds 3] [--seconds 2]
import { execFile } from 'node:child_process';
import { parseArgs, promisify } from 'node:util';
import amqp from 'amqplib';
import { compile, median, resident } from './bench.mjs';
import { startWarren } from './brokers.mjs';

const workloads = {
  transient: 'size=256 ack=100 prefetch=500',
  durable: 'size=1024 ack=100 prefetch=500 persistent=1 confirm=1000',
};
const queues = {
  plain: '',
  'order by key': 'group=1',
  'ids while queued': 'dedup=1',
  'ids for 10 minutes': 'dedup=600000',
};

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: 'transient,durable,stuck' },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '2' },
    offset: { type: 'string', default: '700' },
  },
});
const program = compile('amqp/load.c');
const chosen = flags.only.split(',');
const config = { enable: 'deduplication', offset: Number(flags.offset) };
let broker = await startWarren(config);

async function rate(args) {
  const all = `port=${broker.port} seconds=${flags.seconds} ids=1 keys=1000 ${args}`;
  return JSON.parse((await promisify(execFile)(program, all.trim().split(' '))).stdout).perSecond;
}

const rows = {};
for (const workload of chosen.filter((name) => name !== 'stuck')) {
  const rates = Object.fromEntries(Object.keys(queues).map((queue) => [queue, []]));
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const [queue, args] of Object.entries(queues)) {
      rates[queue].push(await rate(`${workloads[workload]} ${args}`));
    }
  }
  for (const [queue, figures] of Object.entries(rates)) {
    const ratio = Number((median(figures) / median(rates.plain)).toFixed(2));
    rows[`${workload}, ${queue}`] = { 'per second': median(figures), 'of plain': ratio };
  }
}
console.table(rows);

/** The milliseconds until a new message of another key is delivered, while the first key is held. */
async function otherKey() {
  const began = performance.now();
  const connection = await amqp.connect(`amqp://127.0.0.1:${broker.port}`);
  const ch = await connection.createChannel();
  await new Promise((resolve) => {
    ch.consume('amqpload.0', ({ properties }) => properties.headers.key === 'other' && resolve());
    ch.sendToQueue('amqpload.0', Buffer.of(), { headers: { key: 'other' } });
  });
  const ms = Math.round(performance.now() - began);
  await connection.close();
  return { 'other key, ms': ms, 'peak MB': Math.round(resident(broker.pid, 'VmHWM')) };
}

if (chosen.includes('stuck')) {
  await broker.stop();
  broker = await startWarren(config);
  await rate('fill=1000000 size=256 persistent=1 keys=1 group=1 dedup=600000');
  const running = await otherKey();
  await broker.stop();
  broker = await startWarren({ ...config, data: broker.data });
  console.table({ running, restarted: await otherKey() });
}
await broker.stop();
