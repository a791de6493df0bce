import { expect, test } from 'vitest';
import { connect, drain, openChannel, publish, put } from '../../support/broker.js';
import { declareOn, sharesOf, TestCluster } from './cluster.js';

test('a node that joins takes its share of the shards, and has the topology', async () => {
  const cluster = new TestCluster();
  const [a] = await cluster.start('a');
  await a.ch.assertQueue('jobs');
  await a.ch.bindQueue('jobs', 'amq.direct', 'key');
  expect(await sharesOf(a)).toEqual({ a: 6 });
  await cluster.startNode('b');
  await expect.poll(() => sharesOf(a)).toEqual({ a: 3, b: 3 });
  const c = await cluster.startNode('c');
  await expect.poll(() => sharesOf(c)).toEqual({ a: 2, b: 2, c: 2 });
  expect(await publish(c.ch, 'amq.direct', 'key', 'x')).toBe('ack');
  expect(await drain(a.ch, 'jobs')).toEqual(['x']);
});

test('a declaration that has returned is in force on every node', async () => {
  const nodes = await new TestCluster().start('abc');
  await Promise.all(nodes.map(({ ch, name }) => ch.assertQueue(name)));
  for (const { ch } of nodes) for (const { name } of nodes) await ch.checkQueue(name);
});

test('a node that stops leaves its durable queues to the others, and no transient one', async () => {
  const cluster = new TestCluster();
  const [a, b] = await cluster.start('abc');
  await declareOn(b, 'kept');
  await b.ch.assertQueue('transient', { durable: false });
  await put(b.ch, 'kept', 'xy');
  await b.close();
  expect([...cluster.database.members.keys()]).toEqual(['a', 'c']);
  await expect.poll(() => sharesOf(a)).toEqual({ a: 3, c: 3 });
  expect(await drain(a.ch, 'kept')).toEqual(['x', 'y']);
  const queues = async () => (await a.command('list_queues', 'name')).rows;
  await expect.poll(queues).toEqual([{ name: 'kept' }]);
});

test('a node that cannot renew its lease is expelled, and joins again when it can', async () => {
  const cluster = new TestCluster({ lease: 2000 });
  const [a, b] = await cluster.start('ab');
  b.store.reachable = false;
  await expect.poll(() => sharesOf(a)).toEqual({ a: 6 });
  expect([...cluster.database.members.keys()]).toEqual(['a']);
  await expect(connect(b)).rejects.toThrow();
  b.store.reachable = true;
  await expect.poll(() => sharesOf(b)).toEqual({ a: 3, b: 3 });
  await expect.poll(() => connect(b)).toBeDefined();
});

test('a drained node has no shards and no clients until it is revived', async () => {
  const [a, b] = await new TestCluster().start('ab');
  await b.command('drain');
  expect(await sharesOf(b)).toEqual({ a: 6 });
  await expect(b.ch.checkExchange('amq.direct')).rejects.toThrow();
  await expect(connect(b)).rejects.toThrow();
  await expect(a.command('drain')).rejects.toThrow('no other node is in service');
  await b.command('revive');
  expect(await sharesOf(b)).toEqual({ a: 3, b: 3 });
  await openChannel(b);
});

test.each([
  ['the name of a running node', 'a', {}, "a node named 'a' is running"],
  ['another secret', 'b', { secret: 'theirs' }, "do not have the same 'secret'"],
])('a node with %s does not start', async (_, name, options, reason) => {
  const cluster = new TestCluster();
  const [a] = await cluster.start('a');
  await expect(cluster.startNode(name, options)).rejects.toThrow(reason);
  expect([...cluster.database.members.keys()]).toEqual(['a']);
  expect(await sharesOf(a)).toEqual({ a: 6 });
});
