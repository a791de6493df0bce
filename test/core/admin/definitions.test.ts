import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  connect,
  drain,
  openChannel,
  publish,
  put,
  scratchDirectory,
  startBroker,
} from '../../support/broker.js';
import { operate } from '../../support/operations.js';
import shop from './definitions.json' with { type: 'json' };

const ann = { user: 'ann', vhost: 'shop' };
const adding = (section, entry) => ({ ...shop, [section]: [...shop[section], entry] });
const binding = {
  vhost: 'shop',
  source: 'orders',
  destination: 'audit',
  destination_type: 'queue',
};

test("RabbitMQ's definitions give a working user, topology and policy", async () => {
  const { broker, operations } = await operate();
  await operations.definitions.import(shop);
  const ch = await openChannel(broker, ann);
  await ch.assertQueue('packing', { messageTtl: 60_000 });
  for (const body of 'abc') await publish(ch, 'orders', 'eu.new', body);
  expect(await drain(ch, 'packing')).toEqual(['b', 'c']);
});

test('an export has the name that the cluster has been given', async () => {
  const { definitions, globalParameters } = (await operate()).operations;
  await globalParameters.set('cluster_name', 'shop-eu');
  expect((await definitions.export()).original_cluster_name).toBe('shop-eu');
});

test('all is exported again, even what has no effect here, and imports to the same', async () => {
  const { definitions } = (await operate()).operations;
  await definitions.import(shop);
  await definitions.import(shop);
  const exported = await definitions.export();
  for (const section of ['parameters', 'policies', 'exchanges', 'queues', 'bindings']) {
    expect(exported[section]).toHaveLength(shop[section].length);
    expect(exported[section]).toEqual(expect.arrayContaining(shop[section]));
  }
  const other = (await operate()).operations.definitions;
  await other.import(JSON.parse(JSON.stringify(exported)));
  expect(await other.export()).toEqual(exported);
});

test('the definitions of one vhost fit another, and leave out exclusive queues', async () => {
  const { ch, ctl, table, operations } = await operate();
  await ch.assertQueue('jobs');
  await ch.assertQueue('own', { exclusive: true });
  for (const queue of ['jobs', 'own']) await ch.bindQueue(queue, 'amq.direct', 'k');
  const exported = await operations.definitions.export('/');
  await expect(operations.definitions.import(exported)).rejects.toThrow('-p VHOST');
  await ctl('add_vhost', 'copy');
  await operations.definitions.import(exported, 'copy');
  expect(await table('list_bindings', '-p', 'copy', 'source_name', 'destination_name')).toEqual([
    ['', 'jobs'],
    ['amq.direct', 'jobs'],
  ]);
});

test('an import into one vhost reaches no other vhost, and no user', async () => {
  const { table, operations } = await operate();
  await operations.definitions.import(shop, '/');
  expect(await table('list_vhosts')).toEqual([['/']]);
  expect(await table('list_users')).toHaveLength(1);
  expect(operations.globalParameters.list()).toEqual([]);
  expect(await table('list_queues', 'name')).toEqual([['packing'], ['audit']]);
});

test.each([
  [[], /the definitions: expected a JSON object/],
  [{ ...shop, queues: {} }, /the definitions: queues: /],
  [adding('queues', null), /queues\[2\]: /],
  [adding('queues', { vhost: 'shop', name: 'q', durable: 'yes' }), /queues\[2\] \('q'\): durable/],
  [adding('queues', { vhost: 'mall', name: 'q' }), /queues\[2\] \('q'\): vhost 'mall'/],
  [
    adding('queues', { vhost: 'shop', name: 'q', type: 'stream', durable: false }),
    /\('q'\).*non-durable/,
  ],
  [
    adding('queues', { vhost: '/', name: 'q', arguments: { 'x-expires': 0 } }),
    /\('q'\).*x-expires/,
  ],
  [adding('exchanges', { vhost: '/', name: 'e', type: 'x-odd' }), /\('e'\).*type 'x-odd'/],
  [
    adding('bindings', { ...binding, destination: 'q' }),
    /bindings\[3\] \('orders' to 'q'\): no queue/,
  ],
  [
    adding('bindings', { ...binding, source: 'amq.match', arguments: { 'x-match': 1 } }),
    /bindings\[3\].*x-match/,
  ],
  [
    adding('policies', { vhost: '/', name: 'p', pattern: '', definition: { expires: -1 } }),
    /policies\[1\] \('p'\)/,
  ],
  [
    adding('users', { name: 'bob', password_hash: 'no hash!' }),
    /users\[1\] \('bob'\): password_hash/,
  ],
  [adding('permissions', { ...shop.permissions[0], user: 'bob' }), /permissions\[1\].*user 'bob'/],
  [
    adding('permissions', { ...shop.permissions[0], read: '(' }),
    /permissions\[1\] \('ann'\): read/,
  ],
])('bad file %# changes nothing, and the error names the entry', async (file, reason) => {
  const { definitions } = (await operate()).operations;
  const before = await definitions.export();
  await expect(definitions.import(file)).rejects.toThrow(reason);
  expect(await definitions.export()).toEqual(before);
});

test('a failed import spares the messages, the exchanges and the metadata that were there', async () => {
  const { ch, operations } = await operate();
  await ch.assertExchange('brief', 'fanout', { autoDelete: true });
  await ch.assertQueue('audit');
  await put(ch, 'audit', 'ab');
  const before = await operations.definitions.export();
  const importing = operations.definitions.import({
    vhosts: [{ name: '/', description: 'changed', protected_from_deletion: true }],
    policies: [{ vhost: '/', name: 'p', pattern: '', definition: { 'max-length': 0 } }],
    queues: [
      { vhost: '/', name: 'audit' },
      { vhost: '/', name: 'new' },
    ],
    bindings: [
      { ...binding, vhost: '/', source: 'brief' },
      { ...binding, vhost: '/', source: 'amq.match', arguments: { 'x-match': 'some' } },
    ],
  });
  await expect(importing).rejects.toThrow('bindings[1]');
  expect(await operations.definitions.export()).toEqual(before);
  expect(await drain(ch, 'audit')).toEqual(['a', 'b']);
});

test('the config names a file, or a folder of them, to import before clients get in', async () => {
  const folder = scratchDirectory();
  const { vhosts, ...rest } = shop;
  writeFileSync(join(folder, '1.json'), `\ufeff${JSON.stringify({ vhosts })}`);
  writeFileSync(join(folder, '2.json'), JSON.stringify(rest));
  await connect(await startBroker({ definitions: folder }), ann);
  await expect(startBroker({ definitions: join(folder, '2.json') })).rejects.toThrow(
    /definitions: .*2\.json: parameters\[0\].*vhost 'shop'/,
  );
});

test('a syntax error does not quote the file, which may hold a password', async () => {
  const definitions = join(scratchDirectory(), 'broken.json');
  writeFileSync(definitions, '{"users": [{"name": "ann", "password": hunter2}]}');
  const { message } = await startBroker({ definitions }).catch((error) => error);
  expect(message).toMatch('not valid JSON');
  expect(message).not.toMatch('hunter');
});
