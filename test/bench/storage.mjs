// Times storage-log by itself: filling, reopening, draining and reclaiming a backlog.
//
//   node build.mjs && node test/bench/storage.mjs [ENTRIES] [BODY_BYTES]
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { Message } from '../../dist/core/index.js';
import plugin from '../../dist/plugins/storage-log/index.js';

const [entries = 10_000_000, size = 100] = process.argv.slice(2).map(Number);
const BATCH = 1000;
/** One entry in this many is never removed, so that every segment has to be compacted. */
const PINNED = 10_000;
const dataDirectory = mkdtempSync(join(tmpdir(), 'warren-bench-'));
process.on('exit', () => rmSync(dataDirectory, { recursive: true }));

async function open() {
  let storage;
  const register = (given) => {
    storage = given;
  };
  const ctx = { node: { dataDirectory }, log: console, storage: register };
  await plugin.setup(ctx, plugin.options.parse({}));
  await storage.catalog.load();
  return storage.openLog('main', { congested() {}, failing: console.error });
}

function diskUse() {
  const sizeOf = (file) =>
    statSync(join(dataDirectory, file), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(dataDirectory, { recursive: true }).reduce((sum, one) => sum + sizeOf(one), 0);
}

const rows = {};
async function step(name, work) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const started = performance.now();
  delay.enable();
  await work();
  delay.disable();
  rows[name] = {
    seconds: Math.round(performance.now() - started) / 1000,
    'longest stall, ms': Math.round(delay.max / 1e6),
    'resident MB': Math.round(process.memoryUsage.rss() / 1e6),
    'disk MB': Math.round(diskUse() / 1e6),
  };
}

let log = await open();
const { data } = Message.create({ routingKey: 'backlog', body: Buffer.alloc(size) });
await step('fill', async () => {
  let syncing;
  for (let count = 1; count <= entries; count++) {
    log.append('0123456789abcdef', Message.decode(data), true, Infinity);
    if (count % BATCH > 0) continue;
    await syncing;
    syncing = log.sync();
  }
  await log.close();
});
await step('open', async () => {
  log = await open();
});
await step('replay', () => log.replay(() => {}));
await step('drain', async () => {
  for (let first = 1; first <= entries; first += BATCH) {
    const positions = Array.from({ length: BATCH }, (_, index) => first + index);
    await log.read(positions);
    for (const position of positions) if (position % PINNED > 0) log.remove(position);
  }
});
await step('reclaim', async () => {
  while (diskUse() > 4e6 + (entries / PINNED) * size) await setTimeout(100);
});
await log.close();
console.table(rows);
