import { expect, test } from 'vitest';
import { connect, drain, put } from '../../support/broker.js';
import { numbers, sharesOf, TestCluster } from './cluster.js';

test('a deletion of several steps is in force on every node, and leaves no row', async () => {
  const [a, b] = await new TestCluster().start('ab');
  const stored = async () => new Map((await a.store.readCatalog()).rows).size;
  const before = await stored();
  await a.ch.assertQueue('wide');
  await a.ch.assertExchange('x', 'direct', { autoDelete: true });
  const connection = await connect(a);
  const bind = async (key) => (await connection.createChannel()).bindQueue('wide', 'x', key);
  await Promise.all(numbers(600).map(bind));
  await b.ch.deleteQueue('wide');
  expect(await stored()).toBe(before);
  for (const node of [a, b]) {
    expect((await node.command('list_queues', 'name')).rows).toEqual([]);
    expect((await node.command('list_exchanges', 'name')).rows).not.toContainEqual({ name: 'x' });
  }
});

test('a shard that leaves a node closes its queues in steps, and loses no message', async () => {
  const cluster = new TestCluster({ shards: 2 });
  const a = await cluster.startNode('a');
  const names = numbers(8);
  for (const name of names) {
    await a.ch.assertQueue(name);
    await put(a.ch, name, [name]);
  }
  let closed = 0;
  let inFirstTurn = 0;
  a.ctx.on('moved', ({ kind }) => {
    if (kind !== 'queue') return;
    if (++closed === 1) queueMicrotask(() => (inFirstTurn = closed));
    // Each queue takes longer than a step may.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  });
  await cluster.startNode('b');
  await expect.poll(() => sharesOf(a)).toEqual({ a: 1, b: 1 });
  expect(closed).toBeGreaterThan(1);
  expect(inFirstTurn).toBe(1);
  for (const name of names) expect(await drain(a.ch, name)).toEqual([name]);
});
