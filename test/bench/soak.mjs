// Mixed traffic with connection churn against the built broker, on Linux. It fails if memory,
// descriptors or disk grow, or if a confirmed message is lost or out of order.
//
//   npm run bench -- soak [MINUTES] [MESSAGES_PER_SECOND]
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { resident } from './bench.mjs';
import { startWarren } from './brokers.mjs';
import { startTraffic } from './soak-traffic.mjs';
import { diskUse } from './steps.mjs';

const [minutes = 20, rate = 2000] = process.argv.slice(2).map(Number);
const PERIODS = 10;
const SAMPLES = 30;
/** How far a peak of the second half may pass that of the first. The disk moves by segments. */
const SLACK = { 'memory (MB)': 15, descriptors: 10, 'disk (MB)': 17 };

const broker = await startWarren({ enable: 'stomp,mqtt,management,delayed-message' });
const { offset } = broker;
const ports = {
  amqp: broker.port,
  stomp: 61613 + offset,
  mqtt: 1883 + offset,
  http: 15672 + offset,
};

const sample = () => ({
  'memory (MB)': Math.round(resident(broker.pid)),
  descriptors: readdirSync(`/proc/${broker.pid}/fd`).length,
  'disk (MB)': Math.round(diskUse(broker)),
});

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
