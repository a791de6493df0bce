// Queues that deduplicate or order by key, beside a plain queue that gets the same messages. Each
// has a 36-byte id and one of 1,000 keys. The target is half of the plain rate.
//
//   npm run bench -- features [--only a,b] [--rounds 3] [--seconds 2]
import { execFile } from 'node:child_process';
import { parseArgs, promisify } from 'node:util';
import { compile, median } from './bench.mjs';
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
    only: { type: 'string', default: Object.keys(workloads).join() },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '2' },
    offset: { type: 'string', default: '700' },
  },
});
const program = compile('amqp/load.c');
const broker = await startWarren({ enable: 'deduplication', offset: Number(flags.offset) });

async function rate(args) {
  const all = `port=${broker.port} seconds=${flags.seconds} ids=1 keys=1000 ${args}`;
  return JSON.parse((await promisify(execFile)(program, all.trim().split(' '))).stdout).perSecond;
}

const rows = {};
for (const workload of flags.only.split(',')) {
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
await broker.stop();
