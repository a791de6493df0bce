// What a backup costs a publisher of persistent, confirmed messages, and how long a bystander waits.
//
//   npm run bench -- backup [--megabytes 1000] [--size 1024] [--offset 700]
import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import amqp from 'amqplib';
import { compile, resident, root, scratch } from './bench.mjs';
import { startWarren } from './brokers.mjs';
import { startBystander } from './bystander.mjs';

const { values: flags } = parseArgs({
  options: {
    megabytes: { type: 'string', default: '1000' },
    size: { type: 'string', default: '1024' },
    offset: { type: 'string', default: '700' },
  },
});
const run = promisify(execFile);
const program = compile('amqp/load.c');
const file = join(scratch, 'backup');
const count = Math.ceil((flags.megabytes * 1e6) / flags.size);
const broker = await startWarren({ offset: Number(flags.offset) });
/** The load generator does not count its first second. */
const WARM_UP_MS = 1000;

const command = (name, ...args) =>
  run(process.execPath, [`dist/core/cli/${name}.js`, ...args], { cwd: root });
const backUp = () => command('warrenctl', '--data', broker.data, '-q', 'backup', file);
const mean = (figures) => Math.round(figures.reduce((a, b) => a + b) / figures.length);

async function seconds(work) {
  const began = performance.now();
  await work();
  return Number(((performance.now() - began) / 1000).toFixed(1));
}

async function publishRate() {
  const load = ['size=1024', 'persistent=1', 'confirm=1000', 'ack=100', 'seconds=3'];
  return JSON.parse((await run(program, [`port=${broker.port}`, ...load])).stdout).perSecond;
}

// The load generator makes its queue anew for each run, so the backlog is filled from here.
const connection = await amqp.connect(`amqp://127.0.0.1:${broker.port}`);
const channel = await connection.createConfirmChannel();
await channel.assertQueue('backlog');
const body = Buffer.alloc(Number(flags.size), 'x');
for (let sent = 1; sent <= count; sent++) {
  channel.sendToQueue('backlog', body, { persistent: true });
  if (sent % 2000 === 0 || sent === count) await channel.waitForConfirms();
}
await connection.close();

const bystander = await startBystander(broker);
const longestWait = async () => Math.round((await bystander.longestWait()).wait);

const residentBefore = resident(broker.pid);
let residentPeak = residentBefore;
const sampler = setInterval(() => {
  residentPeak = Math.max(residentPeak, resident(broker.pid));
}, 50);
const idleSeconds = await seconds(backUp);
clearInterval(sampler);
const idleWait = await longestWait();

const alone = [await publishRate(), await publishRate()];
const aloneWait = await longestWait();
const during = [];
let busySeconds;
const backup = sleep(WARM_UP_MS).then(async () => {
  busySeconds = await seconds(backUp);
});
while (busySeconds === undefined) {
  const rate = await publishRate();
  // The last run is partly after the backup.
  if (busySeconds === undefined || during.length === 0) during.push(rate);
}
await backup;
const duringWait = await longestWait();
alone.push(await publishRate(), await publishRate());
await bystander.stop();
await broker.stop();

console.table({
  'messages in the backup': count,
  'size of the file, MB': Math.round(statSync(file).size / 1e6),
  'idle: backup, s': idleSeconds,
  'idle: longest wait, ms': idleWait,
  'idle: memory added, MB': Math.round(residentPeak - residentBefore),
  'busy: backup, s': busySeconds,
  'busy: messages a second without a backup': mean(alone),
  'busy: messages a second during the backup': mean(during),
  'busy: in its slowest 3 s': Math.min(...during),
  'busy: cost to publishers, %': Math.round(100 * (1 - mean(during) / mean(alone))),
  'busy: longest wait without a backup, ms': aloneWait,
  'busy: longest wait during the backup, ms': duringWait,
  'restore, s': await seconds(() =>
    command('warren', 'restore', file, '--data', join(scratch, 'restored')),
  ),
});
