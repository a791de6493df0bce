// STOMP deliveries a second beside RabbitMQ's. The two take turns; each figure is a median.
//
//   npm run bench -- stomp [--only TEXT] [--rounds 3] [--seconds 2]
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { parseArgs } from 'node:util';
import { compile, median } from './bench.mjs';
import { startRabbitMQ, startWarren } from './brokers.mjs';

const SCENARIOS = {
  'queue, 100 B': ['/queue', 1, 100],
  'queue, 100 B, a header that differs': ['/queue', 1, 100, 'unique'],
  'queue, 100 B, acks': ['/queue', 1, 100, 'ack'],
  'queue, 4 KiB, acks': ['/queue', 1, 4096, 'ack'],
  'queue, 1 KiB, persistent, receipts, acks': ['/queue', 1, 1024, 'ack', 'persistent'],
  'topic, 100 B, 10 subscribers': ['/topic', 10, 100],
};

const text = (fallback) => ({ type: 'string', default: fallback });
const { values: flags } = parseArgs({
  options: { rounds: text('3'), seconds: text('2'), only: text('') },
});
const load = compile('stomp-load.c');
const brokers = [
  await startWarren({ enable: 'stomp' }),
  await startRabbitMQ({ enable: 'rabbitmq_stomp' }),
];

function measure({ offset }, [kind, ...rest]) {
  const args = [
    61613 + offset,
    flags.seconds,
    `${kind}/bench-${randomUUID().slice(0, 8)}`,
    ...rest,
  ];
  const [rate, cpu] = execFileSync(load, args, { encoding: 'utf8' }).split(' ').map(Number);
  return { rate, cpu };
}

const rows = {};
for (const [scenario, shape] of Object.entries(SCENARIOS)) {
  if (!scenario.includes(flags.only)) continue;
  const round = () => brokers.map((broker) => measure(broker, shape));
  const rounds = Array.from({ length: Number(flags.rounds) }, round);
  const [ours, peer] = [0, 1].map((side) => median(rounds.map((both) => both[side].rate)));
  const busiest = Math.round(100 * Math.max(...rounds.flat().map(({ cpu }) => cpu)));
  rows[scenario] = { ours, peer, ratio: Number((ours / peer).toFixed(1)), 'generator, %': busiest };
}
console.table(rows);
await Promise.all(brokers.map((broker) => broker.stop()));
