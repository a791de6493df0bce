import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  connect,
  drain,
  failureOf,
  openChannel,
  publish,
  put,
  startBroker,
} from '../../support/broker.js';
import { sharedServer, startCluster } from './rig.js';

const newDatabase = sharedServer();
const setUp = async (names = 'abc', config) => startCluster(await newDatabase(), names, config);
const range = (length) => Array.from({ length }, (_, index) => index);
const outcomeOf = (promise) => promise.then(() => 'ok', String);

test('what has returned on one node is in force on the others', async () => {
  const { channels } = await setUp();
  for (const round of range(30)) {
    const [first, second, third] = range(3).map((offset) => channels[(round + offset) % 3]);
    const name = `round-${round}`;
    const durable = round % 2 === 0;
    await first.assertExchange(name, 'topic', { durable });
    await second.assertQueue(name, { durable });
    await first.bindQueue(name, name, 'a.*');
    await publish(third, name, 'a.b', 'bound');
    await second.unbindQueue(name, name, 'a.*');
    await publish(first, name, 'a.b', 'unbound');
    expect(await drain(third, name)).toEqual(['bound']);
  }
});

test('nodes that declare the same things at once end up with one of each', async () => {
  const { nodes, channels, rows } = await setUp();
  for (const round of range(20)) {
    const name = `race-${round}`;
    const declareAndPublish = async (ch, index) => {
      await ch.assertExchange(name, 'fanout');
      await ch.assertQueue(name, { durable: round % 2 === 0 });
      await ch.bindQueue(name, name, '');
      return publish(ch, name, '', `${index}`);
    };
    expect(await Promise.all(channels.map(declareAndPublish))).toEqual(['ack', 'ack', 'ack']);
    expect((await drain(channels[round % 3], name)).sort()).toEqual(['0', '1', '2']);
  }
  await Promise.all(nodes.map((node) => node.command('add_vhost', 'contested')));
  const seen = (node) => Promise.all([rows(node, 'list_bindings'), rows(node, 'list_vhosts')]);
  const [first, ...others] = await Promise.all(nodes.map(seen));
  expect(first[0]).toHaveLength(40);
  expect(others).toEqual([first, first]);
});

test('of declarations that clash, one wins', async () => {
  const { nodes } = await setUp();
  const contend = async (declare) => {
    const channels = await Promise.all(nodes.map((node) => openChannel(node)));
    return (await Promise.all(channels.map((ch, at) => outcomeOf(declare(ch, at))))).sort();
  };
  for (const round of range(5)) {
    const locked = expect.stringContaining('RESOURCE_LOCKED');
    const unequal = expect.stringContaining('inequivalent arg');
    const lock = (ch) => ch.assertQueue(`lock-${round}`, { exclusive: true });
    expect(await contend(lock)).toEqual([locked, locked, 'ok']);
    const limit = (ch, at) => ch.assertQueue(`limited-${round}`, { maxLength: at });
    expect(await contend(limit)).toEqual([unequal, unequal, 'ok']);
  }
});

test('users, permissions, policies and vhosts are those of the whole cluster', async () => {
  const { nodes, channels, queueOn } = await setUp();
  const [a, b, c] = nodes;
  await a.command('add_vhost', 'v');
  await b.command('add_user', 'ann', 'ann');
  await c.command('set_permissions', '-p', 'v', 'ann', '.*', '.*', '.*');
  const ann = await openChannel(a, { user: 'ann', vhost: 'v' });
  await ann.assertQueue('jobs');
  expect(await put(ann, 'jobs', 'x')).toEqual(['ack']);
  await b.command('set_permissions', '-p', 'v', 'ann', '.*', '^$', '.*');
  ann.sendToQueue('jobs', Buffer.from('y'));
  expect(await failureOf(ann)).toMatchObject({ code: 403 });

  for (const [vhost, ...deletion] of [
    ['v', 'delete_vhost', 'v'],
    ['/', 'delete_user', 'ann'],
  ]) {
    await c.command('set_permissions', '-p', vhost, 'ann', '.*', '.*', '.*');
    const connection = await connect(a, { user: 'ann', vhost });
    const closed = new Promise((resolve) => connection.on('close', resolve));
    await b.command(...deletion);
    expect(await closed).toMatchObject({ code: 320 });
  }

  await queueOn('c', 'short');
  await a.command('set_policy', 'short', '^short$', '{"max-length":2}');
  await put(channels[1], 'short', 'abc');
  await b.command('clear_policy', 'short');
  await put(channels[0], 'short', 'd');
  expect(await drain(channels[0], 'short')).toEqual(['b', 'c', 'd']);
});

test('changes to one user that nodes make at once all take effect', async () => {
  const { nodes, rows } = await setUp();
  const vhosts = range(18).map((index) => `v${index + 10}`);
  const onEach = (some, argv) =>
    Promise.all(some.map((vhost, at) => nodes[at % 3].command(...argv(vhost))));
  const entitled = async () =>
    (await rows(nodes[0], 'list_user_permissions', 'ann')).map(({ vhost }) => vhost).sort();
  await nodes[0].command('add_user', 'ann', 'ann');
  await onEach(vhosts, (vhost) => ['add_vhost', vhost]);
  await onEach(vhosts, (vhost) => ['set_permissions', '-p', vhost, 'ann', '.*', '.*', '.*']);
  expect(await entitled()).toEqual(vhosts);
  await onEach(vhosts.slice(0, 6), (vhost) => ['clear_permissions', '-p', vhost, 'ann']);
  expect(await entitled()).toEqual(vhosts.slice(6));
  // Or a vhost that is made again would inherit the rights.
  await onEach(vhosts.slice(6, 12), (vhost) => ['delete_vhost', vhost]);
  await expect.poll(entitled).toEqual(vhosts.slice(12));
});

test('what is transient goes with its node, or with the last, and the rest stays', async () => {
  const url = await newDatabase();
  const { nodes, channels, rows } = await startCluster(url, 'ab');
  const names = async (node, list) =>
    (await rows(node, list, 'name')).map(({ name }) => name).sort();
  await channels[0].assertExchange('passing', 'fanout', { durable: false });
  await channels[0].assertQueue('on-a', { durable: false });
  await channels[1].assertQueue('on-b', { durable: false });
  const lasting = range(12).map((index) => `lasting-${index + 10}`);
  for (const queue of lasting) {
    await channels[0].assertQueue(queue);
    await put(channels[1], queue, 'xy');
  }
  await nodes[0].close();
  await expect.poll(() => names(nodes[1], 'list_queues')).toEqual([...lasting, 'on-b']);
  expect(await names(nodes[1], 'list_exchanges')).toContain('passing');
  await nodes[1].close();

  const again = await startCluster(url, 'c');
  expect(await names(again.nodes[0], 'list_queues')).toEqual(lasting);
  expect(await names(again.nodes[0], 'list_exchanges')).not.toContain('passing');
  for (const queue of lasting) expect(await drain(again.channels[0], queue)).toEqual(['x', 'y']);
});

test('a lone node can become a cluster, and a lone node again', async () => {
  const url = await newDatabase();
  const alone = { plugins: { 'storage-postgres': { url } } };
  const lone = await startBroker(alone);
  const ch = await openChannel(lone);
  await ch.assertQueue('old');
  await put(ch, 'old', 'a', { persistent: true });
  await lone.close();

  const { nodes, channels } = await startCluster(url, 'ab');
  await channels[0].assertQueue('new');
  await Promise.all([put(channels[1], 'old', 'b'), put(channels[1], 'new', 'c')]);
  await expect(startBroker(alone)).rejects.toThrow("add the plugin 'cluster'");
  await expect(startCluster(url, 'a')).rejects.toThrow("a node named 'a' is running");
  await Promise.all(nodes.map((node) => node.close()));

  const after = await openChannel(await startBroker(alone));
  expect([await drain(after, 'old'), await drain(after, 'new')]).toEqual([['a', 'b'], ['c']]);
});

test('a step of the wall clock ends no lease and no link', async () => {
  const url = await newDatabase();
  const { nodes, channels, queueOn, rows } = await startCluster(url, 'ab');
  await queueOn('b', 'jobs');
  const shards = await rows(nodes[0], 'list_shards');
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  const members = async () =>
    (await client.query('select id, beat::int from warren.members order by id')).rows;
  const now = Date.now;
  const clock = vi.spyOn(Date, 'now');
  onTestFinished(() => clock.mockRestore());
  for (const step of [3_600_000, -3_600_000]) {
    const before = await members();
    clock.mockImplementation(() => now() + step);
    expect(await put(channels[0], 'jobs', 'a')).toEqual(['ack']);
    const renewed = ({ id, beat }, at) => id === before[at].id && beat > before[at].beat + 1;
    await expect.poll(async () => (await members()).map(renewed)).toEqual([true, true]);
  }
  expect(await rows(nodes[0], 'list_shards')).toEqual(shards);
});
