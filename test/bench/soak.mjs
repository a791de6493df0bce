// Mixed traffic with connection churn against the built broker, on Linux. It fails if memory,
// descriptors or disk grow, or if a confirmed message is lost or out of order.
// After a build: node test/bench/soak.mjs [MINUTES] [MESSAGES_PER_SECOND]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { startTraffic } from './soak-traffic.mjs';

const [minutes = 20, rate = 2000] = process.argv.slice(2).map(Number);
const PERIODS = 10;
const SAMPLES = 30;
/** How far a peak of the second half may pass that of the first. The disk moves by segments. */
const SLACK = { 'memory (MB)': 15, descriptors: 10, 'disk (MB)': 17 };

const folder = mkdtempSync(join(tmpdir(), 'warren-soak-'));
const [config, data] = [join(folder, 'warren.json'), join(folder, 'data')];
const plugins = { stomp: {}, mqtt: {}, management: {}, 'delayed-message': {} };
writeFileSync(
  config,
  JSON.stringify({ portOffset: 'free', data, plugins, log: { level: 'error' } }),
);
const warren = fileURLToPath(new URL('../../dist/core/cli/warren.js', import.meta.url));
const broker = spawn(process.execPath, [warren, 'start', '--config', config], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
process.on('exit', () => {
  broker.kill('SIGKILL');
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});
let output = '';
while (!/is ready.*\n/.test(output)) output += await once(broker.stdout, 'data');
broker.stdout.pipe(process.stdout);
const listed = output.matchAll(/([\w/-]+) [\d.]+:(\d+)/g);
const ports = Object.fromEntries([...listed].map(([, name, port]) => [name, Number(port)]));

function sample() {
  const [, resident] = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${broker.pid}/status`, 'utf8'));
  const bytes = readdirSync(data, { recursive: true })
    .map((name) => statSync(join(data, name), { throwIfNoEntry: false })?.size ?? 0)
    .reduce((sum, size) => sum + size);
  return {
    'memory (MB)': Math.round((resident * 1024) / 1e6),
    descriptors: readdirSync(`/proc/${broker.pid}/fd`).length,
    'disk (MB)': Math.round(bytes / 1e6),
  };
}

const peak = (rows, name) => Math.max(...rows.map((row) => row[name]));
const traffic = await startTraffic(ports, rate);
const periods = [];
for (let period = 1; period <= PERIODS; period++) {
  const samples = [];
  while (samples.length < SAMPLES) {
    await sleep((minutes * 60_000) / PERIODS / SAMPLES);
    samples.push(sample());
  }
  const peaks = Object.keys(SLACK).map((name) => [name, peak(samples, name)]);
  const minute = (minutes * period) / PERIODS;
  periods.push({ minute, ...Object.fromEntries(peaks), ...traffic.counts });
  console.log(JSON.stringify(periods.at(-1)));
}
await traffic.finish();
console.table(periods);

const [early, late] = [periods.slice(0, PERIODS / 2), periods.slice(PERIODS / 2)];
const grown = Object.keys(SLACK).filter(
  (name) => peak(late, name) > peak(early, name) + SLACK[name],
);
console.log(grown.length > 0 ? `growing: ${grown.join(', ')}` : 'flat, and nothing was lost');
process.exit(grown.length);
