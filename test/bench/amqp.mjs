// AMQP 0-9-1 rates and latency beside RabbitMQ's. The two take turns; each figure is a median.
//
//   npm run bench -- amqp [--only a,b] [--rounds 3] [--seconds 2] [--chart FILE.svg]
//
// `--with management,prometheus` compares WarrenMQ with those plugins to WarrenMQ without them.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { parseArgs, promisify } from 'node:util';
import { chart } from './amqp/chart.mjs';
import { workloads } from './amqp/workloads.mjs';
import { compile, median } from './bench.mjs';
import { startRabbitMQ, startWarren } from './brokers.mjs';

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: Object.keys(workloads).join() },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '2' },
    with: { type: 'string' },
    chart: { type: 'string' },
  },
});
const names = flags.only.split(',');
const unknown = names.find((name) => !workloads[name]);
if (unknown) throw new Error(`'${unknown}' is none of: ${Object.keys(workloads).join(', ')}`);

const program = compile('amqp/load.c');
const ours = await startWarren({ enable: flags.with });
const peer = await (flags.with ? startWarren({ offset: 800 }) : startRabbitMQ());

async function load({ port }, args) {
  const all = [`port=${port}`, `seconds=${flags.seconds}`, ...args.split(' ')];
  return JSON.parse((await promisify(execFile)(program, all)).stdout);
}

/** Filling and draining count as one trip through the backlog. */
async function measure(broker, { before, args, figure = 'perSecond' }) {
  const filled = before && (await load(broker, before)).perSecond;
  const result = (await load(broker, args))[figure];
  return filled ? Math.round(1 / (1 / filled + 1 / result)) : result;
}

async function measurePeer(workload) {
  const first = await measure(peer, workload);
  if (!workload.peer || flags.with) return first;
  return Math.max(first, await measure(peer, { args: `${workload.args} ${workload.peer}` }));
}

const rows = {};
for (const name of names) {
  const workload = workloads[name];
  const rounds = [];
  while (rounds.length < Number(flags.rounds)) {
    rounds.push([await measure(ours, workload), await measurePeer(workload)]);
  }
  const [own, other] = [0, 1].map((side) => median(rounds.map((round) => round[side])));
  const ratio = Number((workload.figure ? other / own : own / other).toFixed(2));
  rows[name] = { ours: own, peer: other, unit: workload.figure ?? 'per second', ratio };
}
console.table(rows);
if (flags.chart) writeFileSync(flags.chart, chart(rows));
await Promise.all([ours.stop(), peer.stop()]);
