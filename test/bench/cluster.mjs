// Durable workloads on three nodes and PostgreSQL with a synchronous standby, beside quorum queues
// on three nodes of RabbitMQ. The two take turns; each figure is a median.
//
//   npm run bench -- cluster [--only a,b] [--rounds 3] [--seconds 2] [--offset 700]
//
// WarrenMQ's clients use a node that holds no queue. RabbitMQ's use the leader, which is its best
// case. `lone` is one node with storage-postgres and no cluster, on the same servers.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { Postgres } from '../support/postgres.mjs';
import { compile, median, scratch } from './bench.mjs';
import { startRabbitMQ, startWarren } from './brokers.mjs';

const workloads = {
  durable: 'size=1024 confirm=1000',
  'durable-10-queues': 'size=256 pairs=10 confirm=100',
  'durable-one-by-one': 'size=1024 confirm=1',
};

const { values: flags } = parseArgs({
  options: {
    only: { type: 'string', default: Object.keys(workloads).join() },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '2' },
    offset: { type: 'string', default: '700' },
  },
});
const offset = Number(flags.offset);
const run = promisify(execFile);
const program = compile('amqp/load.c');

function startNode(name, shift, plugins) {
  const config = join(scratch, `${name}.json`);
  writeFileSync(config, JSON.stringify({ node: name, plugins }));
  return startWarren({ offset: offset + shift, flags: ['--config', config] });
}

async function startOurs(primary) {
  const url = primary.url(await primary.createDatabase());
  // The oldest node keeps the only shard, so the youngest forwards everything.
  const plugins = { 'storage-postgres': { url }, cluster: { secret: 'bench', shards: 1 } };
  await startNode('a', 0, plugins);
  await startNode('b', 2, plugins);
  return startNode('c', 4, plugins);
}

async function startPeer() {
  const seed = offset + 100;
  const first = await startRabbitMQ({ offset: seed });
  for (const shift of [2, 4]) await startRabbitMQ({ offset: seed + shift, seed });
  await run('rabbitmqctl', ['await_online_nodes', '3'], { env: first.env });
  return first;
}

async function measure({ port }, workload) {
  const args = `port=${port} seconds=${flags.seconds} persistent=1 ack=1 quorum=1 ${workload}`;
  return JSON.parse((await run(program, args.split(' '))).stdout).perSecond;
}

const primary = await Postgres.start();
const servers = [primary];
try {
  servers.push(await primary.addStandby());
  const url = primary.url(await primary.createDatabase());
  const lone = await startNode('lone', 6, { 'storage-postgres': { url } });
  const brokers = [lone, await startOurs(primary), await startPeer()];
  const rows = {};
  for (const name of flags.only.split(',')) {
    const figures = brokers.map(() => []);
    for (let round = 0; round < Number(flags.rounds); round++) {
      for (const [at, one] of brokers.entries())
        figures[at].push(await measure(one, workloads[name]));
    }
    const [lone, cluster, peer] = figures.map(median);
    rows[name] = { lone, cluster, peer, ratio: Number((cluster / peer).toFixed(2)) };
  }
  console.table(rows);
} finally {
  await Promise.all(servers.map((server) => server.remove()));
}
process.exit();
