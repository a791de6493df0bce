import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { drain, openChannel, publish, put, scratchDirectory } from '../../support/broker.js';
import { operate } from '../../support/operations.js';

// Written with policies of format 1. Never write it anew: add another beside it.
const FIXTURE = new URL('../../fixtures/data-1-policies', import.meta.url);
const POISON = { pattern: '^poison', definition: { 'delivery-limit': 3, 'max-length': 2 } };
const IN_FORCE = [
  ['poison', 'poison', 'cap'],
  ['A', 'javascript', ''],
  ['λ', 'greek', ''],
  ['lazy', 'lazy', ''],
  ['overflow', 'overflow', ''],
];
const LISTING = ['list_queues', 'name', 'policy', 'operator_policy'];

async function openFixture() {
  const data = scratchDirectory();
  cpSync(FIXTURE, data, { recursive: true });
  return { data, ...(await operate({ data })) };
}

test('each policy of format 1 keeps its queues and its effect', async () => {
  const { ch, table, operations } = await openFixture();
  expect(await table(...LISTING)).toEqual(IN_FORCE);
  await put(ch, 'poison', 'abc');
  expect(await drain(ch, 'poison')).toEqual(['b', 'c']);
  expect(await put(ch, 'overflow', 'ab'), 'its argument still wins').toEqual(['ack', 'nack']);
  const marked = operations.policies.list().filter(({ legacy }) => legacy);
  expect(marked.map(({ name }) => name)).toEqual(['poison', 'lazy', 'overflow']);
});

test('it keeps them when the same definitions are loaded again, and after a restart', async () => {
  const { broker, data, operations } = await openFixture();
  await operations.definitions.import({ policies: [{ vhost: '/', name: 'poison', ...POISON }] });
  await broker.close();
  expect(await (await operate({ data })).table(...LISTING)).toEqual(IN_FORCE);
});

test('an export carries that effect to another broker', async () => {
  const { policies, ...rest } = await (await openFixture()).operations.definitions.export('/');
  const { operations, table } = await operate();
  const portable = policies.filter(({ name }) => name !== 'javascript' && name !== 'greek');
  await operations.definitions.import({ ...rest, policies: portable }, '/');
  expect(await table(...LISTING)).toContainEqual(['poison', 'poison', 'cap']);
});

test.each([
  [{ definition: { 'delivery-limit': 9, 'max-length': 9 } }, 'poison'],
  [{ definition: { 'delivery-limit': 3 } }, ''],
  [{ legacy: false }, ''],
])('once it is changed by %j, the classic queue has the policy %j', async (change, policy) => {
  const { broker, data, operations } = await openFixture();
  await operations.policies.set('/', 'poison', { ...POISON, ...change });
  await broker.close();
  const { table } = await operate({ data });
  expect(await table(...LISTING)).toContainEqual(['poison', policy, 'cap']);
});

test('a stored permission that cannot be read denies', async () => {
  const { broker } = await openFixture();
  const asAnn = () => openChannel(broker, { user: 'ann' });
  await expect((await asAnn()).assertQueue('payroll')).rejects.toThrow('ACCESS_REFUSED');
  const ch = await asAnn();
  expect(await publish(ch, 'amq.direct', 'payroll', '')).toBe('ack');
  const closed = new Promise((resolve) => ch.once('error', resolve));
  ch.publish('amq.topic', 'payroll', Buffer.alloc(0));
  expect(await closed).toMatchObject({ code: 403 });
});
