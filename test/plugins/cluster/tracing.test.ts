import { expect, test } from 'vitest';
import { scratchDirectory } from '../../support/broker.js';
import { TestCluster } from './cluster.js';

test('a trace file that is added or deleted on one node is so on all', async () => {
  const cluster = new TestCluster();
  const start = (name) =>
    cluster.startNode(name, {}, { plugins: { tracing: { directory: scratchDirectory() } } });
  const [a, b] = [await start('a'), await start('b')];
  const rows = async (command) => (await b.command(command)).rows;

  await a.command('add_trace', 'all');
  await expect.poll(() => rows('list_traces')).toMatchObject([{ name: 'all' }]);
  b.ch.publish('amq.direct', 'nowhere', Buffer.from('x'));
  await b.ch.waitForConfirms();
  expect(await rows('list_trace_events')).toContainEqual(
    expect.objectContaining({ event: 'published' }),
  );

  await a.command('delete_trace', 'all');
  await expect.poll(() => rows('list_traces')).toEqual([]);
});
