// What listings and scrapes of a large broker cost, and the longest that they keep another client
// waiting.
//
//   npm run bench -- management [QUEUES]. Each has 10 bindings.
import { execFile } from 'node:child_process';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { createBroker } from '../../dist/core/index.js';

const count = Number(process.argv[2] ?? 100_000);
const names = Array.from({ length: count }, () => `queue-${crypto.randomUUID()}`);
const filler = {
  name: 'filler',
  setup(ctx) {
    const bound = { source: 'amq.direct', destination_type: 'queue' };
    filler.fill = async () => {
      const { definitions } = ctx.operations;
      await definitions.import({ queues: names.map((name) => ({ name })) }, '/');
      for (let round = 0; round < 10; round++) {
        const bind = (name) => ({ destination: name, routing_key: `${round}.${name}`, ...bound });
        await definitions.import({ bindings: names.map(bind) }, '/');
      }
    };
  },
};
const broker = await createBroker({
  portOffset: 'free',
  plugins: { management: {}, prometheus: {} },
  use: [filler],
});

/** The client is another process, so the stalls of this one are the broker's alone. */
function get(listener, path, ...flags) {
  const url = `http://guest:guest@127.0.0.1:${broker.address(listener).port}${path}`;
  return promisify(execFile)('curl', ['-sSf', '-o', '/dev/null', ...flags, url]);
}

const rows = {};
async function measure(label, work) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const [start, cpu] = [performance.now(), process.cpuUsage()];
  delay.enable();
  await work();
  delay.disable();
  const { user, system } = process.cpuUsage(cpu);
  rows[label] = {
    ms: Math.round(performance.now() - start),
    'CPU ms': Math.round((user + system) / 1000),
    'longest stall, ms': Math.round(delay.max / 1e6),
  };
}

await measure('the first request', () => get('http', '/api/whoami'));
await filler.fill();
await sleep(5000);
await measure('5 s of sampling', () => sleep(5000));
for (const path of [
  'overview',
  'queues',
  'queues?page=1&sort=name',
  'queues?page=1&sort=messages&sort_reverse=true',
  'queues?page=1&sort=message_stats.publish_details.rate',
  'queues?page=1&name=^queue-ab&use_regex=true',
  'bindings',
  'exchanges/%2F/amq.direct/bindings/source?page=1',
  'topology/%2F',
  'definitions',
  'plugins',
]) {
  await measure(`/api/${path}`, () => get('http', `/api/${path}`));
}
for (const path of [
  '',
  '/detailed?family=queue_coarse_metrics',
  '/detailed?family=exchange_bindings',
  '/per-object',
]) {
  await measure(`/metrics${path}`, () => get('prometheus', `/metrics${path}`, '--compressed'));
}
console.table(rows);
await broker.close();
