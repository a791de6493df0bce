import { expect, test } from 'vitest';
import { lasting, logIn, subscriber } from '../../protocols/mqtt/client.js';
import { PATIENTLY } from './load.js';
import { sharedServer, startNode } from './rig.js';

const newDatabase = sharedServer();

test('a node that wakes from a freeze leaves alone the sessions that have moved on', async () => {
  const url = await newDatabase();
  const config = { plugins: { mqtt: {} } };
  // The first node has the sessions.
  const a = await startNode('a', url, config);
  const b = await startNode('b', url, config);
  const holders = async () => new Set((await b.ctl('list_shards')).map(({ node }) => node));
  const subscribe = (node, ...logins) =>
    Promise.all(logins.map((login) => subscriber(node, 'news', { qos: 1 }, login)));
  const connected = [{ clientId: 'passing' }, lasting('lasting')];
  const earlier = await subscribe(a, ...connected);
  // This one is due to expire while the node is frozen.
  const [absent] = await subscribe(a, lasting('absent', { sessionExpiryInterval: 3 }));
  await absent.disconnect();

  a.child.kill('SIGSTOP');
  await expect.poll(holders, PATIENTLY).toEqual(new Set(['b']));
  const later = await subscribe(b, ...connected, lasting('absent'));
  a.child.kill('SIGCONT');
  await Promise.all(earlier.map(({ closed }) => closed));
  await expect.poll(holders, PATIENTLY).toEqual(new Set(['a', 'b']));

  await (await logIn(a)).publish('news', 'hello');
  for (const client of later) expect(await client.texts(1)).toEqual(['hello']);
});
