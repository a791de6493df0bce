import { expect, test } from 'vitest';
import { connect } from '../../support/broker.js';
import { numbers, TestCluster } from './cluster.js';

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
