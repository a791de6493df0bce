// How long operations on a large topology take, and the longest that they keep other clients
// waiting. After a build: node test/bench/operations.mjs [QUEUES] [BINDINGS_PER_QUEUE]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { fileURLToPath } from 'node:url';
import { createBroker } from '../../dist/core/index.js';

const [queues = 100_000, fanIn = 10] = process.argv.slice(2).map(Number);
const warrenctl = fileURLToPath(new URL('../../dist/core/cli/warrenctl.js', import.meta.url));
const data = mkdtempSync(join(tmpdir(), 'warren-bench-'));

let operations;
const probe = {
  name: 'probe',
  setup(ctx) {
    operations = ctx.operations;
  },
};
const broker = await createBroker({ data, portOffset: 'free', use: [probe] });

async function measure(label, work) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const start = performance.now();
  delay.enable();
  await work();
  delay.disable();
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  console.log(`${label}: ${seconds} s, longest stall ${Math.round(delay.max / 1e6)} ms`);
}

async function ctl(...words) {
  const stdio = ['ignore', 'ignore', 'inherit'];
  const child = spawn(process.execPath, [warrenctl, '--data', data, ...words], { stdio });
  const [status] = await once(child, 'close');
  if (status !== 0) throw new Error(`${words[0]} ended with status ${status}`);
}

function topology() {
  const names = Array.from({ length: queues }, (_, index) => `queue-${index}`);
  const bindingsOf = (destination) =>
    Array.from({ length: fanIn }, (_, index) => ({
      source: 'amq.direct',
      destination,
      destination_type: 'queue',
      routing_key: `${destination}.${index}`,
    }));
  return { queues: names.map((name) => ({ name })), bindings: names.flatMap(bindingsOf) };
}

await measure('import', operations.definitions.import.bind(null, topology(), '/'));
await measure('list_queues', () => ctl('list_queues', 'name', 'messages', 'arguments'));
await measure('list_bindings', () => ctl('list_bindings'));
await measure('set_policy', () => ctl('set_policy', 'short', '^queue-', '{"max-length":9}'));
await measure('export_definitions', () => ctl('export_definitions', '-'));
await broker.close();
rmSync(data, { recursive: true });
