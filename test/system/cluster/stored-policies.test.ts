import pg from 'pg';
import { expect, test } from 'vitest';
import { openChannel, startBroker } from '../../support/broker.js';
import { sharedServer, startCluster } from './rig.js';

const newDatabase = sharedServer();
const DEFINITION = JSON.stringify({ 'delivery-limit': 3, 'max-length': 2 });
const EXPECTED = [
  { name: 'new', policy: '' },
  { name: 'old', policy: 'old' },
];
const policiesOn = async (node) => (await node.command('list_queues', 'name', 'policy')).rows;

test('in PostgreSQL a policy of format 1 keeps its effect, alone and in a cluster', async () => {
  const url = await newDatabase();
  const startAlone = () => startBroker({ plugins: { 'storage-postgres': { url } } });
  const writer = await startAlone();
  const ch = await openChannel(writer);
  for (const name of ['new', 'old']) {
    await ch.assertQueue(name);
    await writer.command('set_policy', name, name, DEFINITION);
  }
  await writer.close();
  const client = new pg.Client(url);
  await client.connect();
  const { rowCount } = await client.query(`
    update warren.catalog set value = (value::jsonb - 'format' - 'hasPluginKey')::text
    where key like '%vhost-parameter%' and value::jsonb ->> 'pattern' = 'old'`);
  await client.end();
  expect(rowCount).toBe(1);

  const alone = await startAlone();
  expect(await policiesOn(alone)).toMatchObject(EXPECTED);
  await alone.close();

  const { nodes } = await startCluster(url, 'ab');
  for (const node of nodes) expect(await policiesOn(node)).toMatchObject(EXPECTED);
  for (const name of ['new', 'old']) await nodes[0].command('set_policy', name, name, DEFINITION);
  for (const node of nodes) expect(await policiesOn(node)).toMatchObject(EXPECTED);
});
