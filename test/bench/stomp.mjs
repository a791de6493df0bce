// Compares STOMP brokers that are running on this machine, taking turns so that noise hits all.
//
//   node test/bench/stomp.mjs [--rounds 3] [--seconds 3] [--only TEXT] warren=61613 rabbitmq=62613
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const SCENARIOS = {
  'queue, 100 B': ['/queue', 1, 100],
  'queue, 100 B, a header that differs': ['/queue', 1, 100, 'unique'],
  'queue, 100 B, acks': ['/queue', 1, 100, 'ack'],
  'queue, 4 KiB, acks': ['/queue', 1, 4096, 'ack'],
  'queue, 1 KiB, persistent, receipts, acks': ['/queue', 1, 1024, 'ack', 'persistent'],
  'topic, 100 B, 10 subscribers': ['/topic', 10, 100],
};

const text = (fallback) => ({ type: 'string', default: fallback });
const { values, positionals } = parseArgs({
  options: { rounds: text('3'), seconds: text('3'), only: text('') },
  allowPositionals: true,
});
const brokers = positionals.map((broker) => broker.split('='));

const directory = mkdtempSync(join(tmpdir(), 'stomp-bench-'));
process.on('exit', () => rmSync(directory, { recursive: true }));
const load = join(directory, 'stomp-load');
execFileSync('cc', ['-O2', '-o', load, fileURLToPath(new URL('stomp-load.c', import.meta.url))]);

function measure(port, [kind, ...rest]) {
  const argv = [port, values.seconds, `${kind}/bench-${randomUUID().slice(0, 8)}`, ...rest];
  const [rate, cpu] = execFileSync(load, argv.map(String), { encoding: 'utf8' }).split(' ');
  return { rate: Number(rate), cpu: Number(cpu) };
}

for (const [scenario, shape] of Object.entries(SCENARIOS)) {
  if (!scenario.includes(values.only)) continue;
  const round = () => brokers.map(([, port]) => measure(port, shape));
  const rounds = Array.from({ length: Number(values.rounds) }, round);
  console.log(scenario);
  for (const [index, [name]] of brokers.entries()) {
    const runs = rounds.map((results) => results[index]).sort((a, b) => a.rate - b.rate);
    const { rate, cpu } = runs[runs.length >> 1];
    const range = `${runs[0].rate} to ${runs.at(-1).rate}`;
    console.log(
      `  ${name}: ${rate} deliveries/s (${range}), generator at ${Math.round(cpu * 100)}% of a core`,
    );
  }
}
