// Bounds on PostgreSQL, for a lone node and for a cluster. Each job starts a server of its own.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { Postgres } from '../../support/postgres.mjs';
import { scratch } from '../bench.mjs';
import { startWarren } from '../brokers.mjs';
import { connect, until, warrenctl } from '../steps.mjs';

const MIB = 1024 * 1024;
const PERSISTENT = { persistent: true };
/** What the broker's topology takes for each queue. */
const QUEUE_MB = 0.004;
/** What has arrived from a publisher that must wait: a message of 64 KiB, and two socket reads. */
const ARRIVING_MB = 0.2;

const confirmChannel = async (broker) => (await connect(broker)).createConfirmChannel();
const names = (length, prefix = 'q') => Array.from({ length }, (_, index) => prefix + index);

/** Rejects if the message is nacked. */
function send(channel, queue, body, options = PERSISTENT) {
  channel.sendToQueue(queue, body, options);
  return channel.waitForConfirms();
}

/** Repeats `action` for as long as `work` runs, and rejects if either does. */
async function meanwhile(action, work) {
  let working = true;
  const repeat = async () => {
    while (working) await action();
  };
  await Promise.all([repeat(), work().finally(() => (working = false))]);
}

/** It is much quicker than a client's declarations, each of which waits for a commit. */
function importDefinitions(broker, node, definitions) {
  const file = join(scratch, 'definitions.json');
  writeFileSync(file, JSON.stringify(definitions));
  return warrenctl(broker, '-n', node, 'import_definitions', file);
}

const durableQueues = (length, vhost = '/') =>
  names(length).map((name) => ({ name, vhost, durable: true }));

/** Another client, whose every message must be confirmed. */
async function publisherOn(broker) {
  const channel = await confirmChannel(broker);
  await channel.assertQueue('other');
  return () => send(channel, 'other', Buffer.from('x')).then(() => sleep(10));
}

/**
 * Runs a job on PostgreSQL in place of the default broker. With `cluster`, the watched node is the
 * oldest of two, so it holds the shard if there is only one. With `oneCore`, the database
 * is kept to one core: Linux gives each of its busy processes as much time as a whole broker.
 */
function onPostgres(
  job,
  { cluster, config, oneCore, watch = 'a', maxShare = Infinity, because } = {},
) {
  return async (steps, share) => {
    if (share > maxShare) return console.log(`skipped at share ${share}: ${because}`);
    const { offset, data } = steps.broker;
    await steps.stop();
    rmSync(data, { recursive: true });
    const server = await Postgres.start();
    const kill = () => {
      server.kill();
      rmSync(server.directory, { recursive: true, force: true, maxRetries: 5 });
    };
    process.on('exit', kill);
    if (oneCore) execFileSync('taskset', ['--cpu-list', '--pid', '0', `${server.pid}`]);
    const plugins = { 'storage-postgres': { url: server.url() } };
    if (cluster) plugins.cluster = { secret: 'bench', ...cluster };
    const nodes = {};
    const start = async (node) => {
      const file = join(scratch, `${node}.json`);
      writeFileSync(file, JSON.stringify({ node, plugins, ...config }));
      const own = { offset: offset + (node === 'a' ? 0 : 2), data: nodes[node]?.data };
      nodes[node] = await startWarren({ ...own, flags: ['--config', file] });
      return nodes[node];
    };
    const restart = () => steps.stop().then(async () => steps.watch(await start(watch)));
    for (const node of cluster ? ['a', 'b'] : ['a']) await start(node);
    await steps.watch(nodes[watch]);
    const members = async () =>
      JSON.stringify(await server.query('select id from warren.members order by 1'));
    const before = await members();
    await job(steps, share, { server, restart, ...nodes });
    if ((await members()) !== before) throw new Error('a node has lost its lease');
    await steps.stop();
    for (const [name, node] of Object.entries(nodes)) if (name !== watch) await node.stop();
    process.off('exit', kill);
    await server.remove();
  };
}

export const postgresOneByOne = onPostgres(async (steps, share, { a }) => {
  const channel = await confirmChannel(a);
  await channel.assertQueue('q');
  const [count, body] = [25_000 * share, randomBytes(3000)];
  await steps.bounded(`${count} of 3 kB, each confirm awaited`, async () => {
    for (let sent = 0; sent < count; sent++) await send(channel, 'q', body);
  });
});

export const postgresHangUp = onPostgres(async (steps, share, { a }) => {
  const [channel, worker] = [await confirmChannel(a), await connect(a)];
  await channel.assertQueue('q');
  const [count, body] = [80 * share, randomBytes(15 * MIB)];
  let received = 0;
  await (await worker.createChannel()).consume('q', () => received++);
  const other = await publisherOn(a);
  await steps.bounded(`a worker hangs up with ${count} of 15 MiB`, () =>
    meanwhile(other, async () => {
      for (let sent = 0; sent < count; sent++) await send(channel, 'q', body, {});
      await until(() => received === count);
      await worker.close();
      await until(async () => (await channel.checkQueue('q')).messageCount === count);
      await send(channel, 'other', Buffer.from('last'));
    }),
  );
});

export const postgresTransaction = onPostgres(
  async (steps, share, { a }) => {
    const channel = await (await connect(a)).createChannel();
    await channel.assertQueue('q');
    const [count, body] = [Math.floor(510 * share), randomBytes(MIB)];
    const other = await publisherOn(a);
    // amqplib has no transactions, but can send their methods.
    const defs = await import('../../../node_modules/amqplib/lib/defs.js').then(
      (one) => one.default,
    );
    await channel.rpc(defs.TxSelect, {}, defs.TxSelectOk);
    for (let sent = 0; sent < count; sent++) {
      channel.sendToQueue('q', body, PERSISTENT);
      await channel.checkQueue('q');
    }
    await steps.bounded(`commit a transaction of ${count} MiB`, () =>
      meanwhile(other, () => channel.rpc(defs.TxCommit, {}, defs.TxCommitOk)),
    );
  },
  {
    config: { limits: { transactionSize: 512 * MIB } },
    maxShare: 1,
    because: 'a transaction can be at most 512 MiB',
  },
);

export const postgresLockedTable = onPostgres(
  async (steps, share, { server, a }) => {
    const body = randomBytes(64 * 1024);
    const publishers = [];
    for (const queue of names(24 * share)) {
      const channel = await confirmChannel(a);
      await channel.assertQueue(queue);
      publishers.push(() => {
        for (let sent = 1; sent < 240 / share; sent++) channel.sendToQueue(queue, body, PERSISTENT);
        return send(channel, queue, body);
      });
    }
    const locker = new pg.Client(server.url());
    await locker.connect();
    const count = "select count(*) from pg_stat_activity where application_name like 'warrenmq%'";
    let most = 0;
    const watchConnections = async () => {
      most = Math.max(most, (await server.query(count))[0].count);
      await sleep(500);
    };
    await locker.query('begin; lock table warren.batches');
    const unlock = () => sleep(30_000).then(() => locker.end());
    const work = () => Promise.all([unlock(), ...publishers.map((one) => one())]);
    await steps.bounded(
      `table locked for 30 s, ${publishers.length} publishers`,
      () => meanwhile(watchConnections, work),
      { allowanceMb: publishers.length * ARRIVING_MB },
    );
    console.log(`  at most ${most} connections from two nodes`);
    if (most > 26) throw new Error('connections have piled up');
  },
  { cluster: {}, oneCore: true },
);

export const postgresManyReaders = onPostgres(async (steps, share, { a, restart }) => {
  const channel = await confirmChannel(a);
  const [queues, body] = [names(300 * share), randomBytes(2 * MIB)];
  await importDefinitions(a, 'a', { queues: durableQueues(queues.length) });
  for (const queue of queues) {
    if (!channel.sendToQueue(queue, body, PERSISTENT)) await once(channel, 'drain');
  }
  await channel.waitForConfirms();
  // The step would otherwise use the memory that the filling has freed.
  await restart();
  const consumers = await (await connect(a)).createChannel();
  const other = await publisherOn(a);
  let received = 0;
  await steps.bounded(`${queues.length} consumers start on 2 MiB each`, () =>
    meanwhile(other, async () => {
      const consume = (queue) => consumers.consume(queue, () => received++, { noAck: true });
      await Promise.all(queues.map(consume));
      await until(() => received === queues.length);
    }),
  );
});

export const postgresImportRace = onPostgres(
  async (steps, share, { a, b }) => {
    const queue = (name) => ({
      name,
      vhost: '/',
      durable: true,
      auto_delete: false,
      arguments: {},
    });
    const queues = names(5000 * share).map(queue);
    const file = join(scratch, 'definitions.json');
    writeFileSync(file, JSON.stringify({ queues }));
    const channel = await confirmChannel(b);
    const commitTwice = async () => channel.deleteQueue((await channel.assertQueue('brief')).queue);
    await steps.bounded(
      `import ${queues.length} queues, against small commits`,
      () => meanwhile(commitTwice, () => warrenctl(a, '-n', 'a', 'import_definitions', file)),
      { allowanceMb: queues.length * QUEUE_MB },
    );
  },
  { cluster: {}, watch: 'b' },
);

export const clusterForwardedBurst = onPostgres(
  async (steps, share, { b }) => {
    const channel = await confirmChannel(b);
    await channel.assertExchange('wide', 'fanout');
    const queues = durableQueues(3000);
    const bindings = queues.map(({ name }) => ({
      vhost: '/',
      source: 'wide',
      destination: name,
      destination_type: 'queue',
      routing_key: '',
    }));
    await importDefinitions(b, 'b', { queues, bindings });
    const count = 1000 * share;
    await steps.bounded(`${count} messages forwarded into 3000 queues`, () => {
      for (let sent = 0; sent < count; sent++) channel.publish('wide', '', Buffer.from('x'));
      return channel.waitForConfirms();
    });
  },
  { cluster: { shards: 1 } },
);

export const clusterStalledConsumers = onPostgres(
  async (steps, share, { a, b }) => {
    const channel = await confirmChannel(a);
    await channel.assertExchange('wide', 'fanout');
    const client = await connect(b);
    const consumers = await client.createChannel();
    for (const queue of names(200 * share)) {
      await channel.assertQueue(queue);
      await channel.bindQueue(queue, 'wide', '');
      await consumers.consume(queue, () => {}, { noAck: true });
    }
    client.connection.stream.removeAllListeners('readable').pause();
    await steps.bounded(`${200 * share} remote consumers stop reading`, async () => {
      for (let sent = 0; sent < 48; sent++) {
        channel.publish('wide', '', randomBytes(64 * 1024));
        await channel.waitForConfirms();
      }
      await sleep(3000);
    });
  },
  { cluster: { shards: 1 }, watch: 'b' },
);

export const clusterDeleteVhost = onPostgres(
  async (steps, share, { a }) => {
    const queues = durableQueues(100_000 * share, 'large');
    await importDefinitions(a, 'a', { vhosts: [{ name: 'large' }], queues });
    await steps.bounded(`delete a vhost of ${queues.length} queues in a cluster`, () =>
      warrenctl(a, '-n', 'a', 'delete_vhost', 'large'),
    );
  },
  { cluster: {} },
);
