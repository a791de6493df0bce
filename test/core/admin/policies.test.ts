import { expect, test } from 'vitest';
import type { Vhosts } from 'warrenmq';
import { drain, publish, put, scratchDirectory } from '../../support/broker.js';
import { operate } from '../../support/operations.js';

const QUORUM = { 'x-queue-type': 'quorum' };
const POISON = { 'delivery-limit': 3, 'max-length': 2 };

test('a length limit trims a queue that exists, and ends with its policy', async () => {
  const { ch, ctl } = await operate();
  await ch.assertQueue('jobs');
  await put(ch, 'jobs', 'abcd');
  await ctl('set_policy', 'short', '^jobs$', { 'max-length': 2 });
  expect(await drain(ch, 'jobs')).toEqual(['c', 'd']);
  await ctl('clear_policy', 'short');
  await put(ch, 'jobs', 'abc');
  expect(await drain(ch, 'jobs')).toEqual(['a', 'b', 'c']);
});

test('a new queue expires and dead-letters as its policy says', async () => {
  const { broker, ch, ctl } = await operate();
  const dead = { 'dead-letter-exchange': '', 'dead-letter-routing-key': 'dead' };
  await ctl('set_policy', 'brief', '^jobs', { 'message-ttl': 60_000, ...dead });
  await ch.assertQueue('jobs');
  await ch.assertQueue('dead');
  await put(ch, 'jobs', 'a');
  await broker.clock.advance(60_001);
  await expect.poll(() => drain(ch, 'dead')).toEqual(['a']);
});

test.each([
  [1, 3, ['d']],
  [3, 2, ['c', 'd']],
])('of the limits %i by argument and %i by policy, the lower holds', async (own, set, left) => {
  const { ch, ctl } = await operate();
  await ch.assertQueue('jobs', { maxLength: own });
  await ctl('set_policy', 'short', '', { 'max-length': set });
  await put(ch, 'jobs', 'abcd');
  expect(await drain(ch, 'jobs')).toEqual(left);
});

test('in a classic queue, for anything but a limit, the argument wins', async () => {
  const { ch, ctl } = await operate();
  await ch.assertQueue('jobs', { arguments: { 'x-overflow': 'reject-publish' } });
  await ctl('set_policy', 'short', '', { 'max-length': 1, overflow: 'drop-head' });
  expect(await put(ch, 'jobs', 'ab')).toEqual(['ack', 'nack']);
});

test("in a quorum queue, the policy's overflow wins", async () => {
  const { ch, ctl } = await operate();
  await ch.assertQueue('jobs', { arguments: { ...QUORUM, 'x-overflow': 'drop-head' } });
  await ctl('set_policy', 'short', '', { 'max-length': 1, overflow: 'reject-publish' });
  expect(await put(ch, 'jobs', 'ab')).toEqual(['ack', 'nack']);
});

test('a policy for quorum queues drops nothing from a classic queue', async () => {
  const { ch, operations } = await operate();
  await ch.assertQueue('classic');
  await ch.assertQueue('quorum', { arguments: QUORUM });
  const policies = [{ vhost: '/', name: 'poison', pattern: '', definition: POISON }];
  await operations.definitions.import({ policies });
  for (const queue of ['classic', 'quorum']) await put(ch, queue, 'abc');
  expect(await drain(ch, 'classic')).toEqual(['a', 'b', 'c']);
  expect(await drain(ch, 'quorum')).toEqual(['b', 'c']);
});

test.each([
  [POISON, 'queues', 'next', 'first'],
  [POISON, 'classic_queues', 'first', 'next'],
  [{ ...POISON, 'retry-delay': 5 }, 'all', 'first', 'first'],
  [{ ...POISON, 'federation-upstream-set': 'all' }, 'all', 'next', 'first'],
  [{ 'dead-letter-strategy': 'at-least-once' }, 'classic_queues', 'next', 'next'],
  [{ 'max-in-memory-length': 1 }, 'all', 'next', 'first'],
  [{ 'queue-mode': 'lazy' }, 'all', 'first', 'next'],
  [{ 'ha-mode': 'all' }, 'all', 'first', 'next'],
  [{ 'max-age': '1D' }, 'all', 'next', 'next'],
  [{ 'queue-leader-locator': 'balanced', 'queue-version': 2 }, 'all', 'first', 'first'],
])('with %j for %s, classic takes the %s and quorum the %s', async (definition, to, ...taken) => {
  const { ch, ctl, table, operations } = await operate();
  await ctl('set_policy', 'next', '', { 'max-length': 9 }, '--priority', '-1');
  const policies = [{ vhost: '/', name: 'first', pattern: '', definition, 'apply-to': to }];
  await operations.definitions.import({ policies });
  await ch.assertQueue('classic');
  await ch.assertQueue('quorum', { arguments: QUORUM });
  expect((await table('list_queues', 'policy')).flat()).toEqual(taken);
});

test('an operator policy is skipped in the same way', async () => {
  const { ch, ctl, table } = await operate();
  await ch.assertQueue('classic');
  await ch.assertQueue('quorum', { arguments: QUORUM });
  await ctl('set_operator_policy', 'cap', '', POISON);
  expect(await table('list_queues', 'operator_policy')).toEqual([[''], ['cap']]);
});

test('a policy stays with its classic queue when the plugin of its key has gone', async () => {
  const data = scratchDirectory();
  const before = await operate({ data, plugins: { deduplication: {} } });
  await before.ch.assertQueue('jobs');
  await before.ctl('set_policy', 'p', '', { ...POISON, 'message-deduplication': true });
  await before.broker.close();
  expect(await (await operate({ data })).table('list_queues', 'policy')).toEqual([['p']]);
});

test('a preview tells what would gain or lose a policy, and changes nothing', async () => {
  const { ch, ctl, operations, table } = await operate();
  for (const name of ['a', 'b', 'c']) await ch.assertQueue(name);
  await ctl('set_policy', 'p', '^a$', { 'max-length': 9 });
  await ctl('set_policy', 'high', '^c$', { 'max-length': 9 }, '--priority', '1');
  await ctl('set_operator_policy', 'cap', '', { 'max-length': 5 });
  const definition = { 'max-length': 7, 'message-ttl': 1 };
  const rows = await operations.policies.preview('/', 'p', { pattern: '^[bc]$|topic', definition });
  expect(rows).toMatchObject([
    { name: 'a', takes_effect: false, policy: null },
    {
      name: 'b',
      takes_effect: true,
      effective_policy_definition: { 'max-length': 5, 'message-ttl': 1 },
    },
    { name: 'amq.topic', kind: 'exchange', takes_effect: true },
  ]);
  expect(await table('list_queues', 'policy')).toEqual([['p'], [''], ['high']]);
});

test('only the policy of the highest priority that fits the kind applies', async () => {
  const { ch, ctl, table } = await operate();
  await ch.assertQueue('plain');
  await ch.assertQueue('quorum', { arguments: { 'x-queue-type': 'quorum' } });
  const limit = { 'max-length': 1 };
  await ctl('set_policy', 'low', '', limit, '--priority', '-1');
  await ctl('set_policy', 'high', '', limit, '--priority', '1', '--apply-to', 'quorum_queues');
  await ctl('set_policy', 'other', '', limit, '--priority', '9', '--apply-to', 'exchanges');
  expect(await table('list_queues', 'name', 'policy')).toEqual([
    ['plain', 'low'],
    ['quorum', 'high'],
  ]);
});

test('an operator policy caps a policy, even one that sets no limit', async () => {
  const { ch, ctl, operations } = await operate();
  await ch.assertQueue('jobs', { arguments: { 'x-queue-type': 'quorum' } });
  await ctl('set_policy', 'own', '', { 'max-length': 100, 'message-ttl': 9, 'delivery-limit': -1 });
  await ctl('set_operator_policy', 'cap', '', {
    'max-length': 10,
    'message-ttl': 50,
    'delivery-limit': 3,
  });
  const [queue] = operations.queues.all();
  const row = await operations.queues.row(queue);
  expect(row).toMatchObject({ policy: 'own', operator_policy: 'cap' });
  expect(row.effective_policy_definition).toEqual({
    'max-length': 10,
    'message-ttl': 9,
    'delivery-limit': 3,
  });
});

test('a queue expires by policy, but not once the policy is cleared', async () => {
  const { broker, ch, ctl, table } = await operate();
  for (const name of ['doomed', 'spared']) {
    await ch.assertQueue(name);
    await ctl('set_policy', name, name, { expires: 60_000 });
  }
  await ctl('clear_policy', 'spared');
  await broker.clock.advance(60_001);
  expect(await table('list_queues', 'name')).toEqual([['spared']]);
});

test('a policy gives an exchange an alternate', async () => {
  const { ch, ctl } = await operate();
  await ch.assertExchange('events', 'direct');
  await ch.assertQueue('unrouted');
  await ch.bindQueue('unrouted', 'amq.fanout', '');
  await ctl('set_policy', 'catch', '^(?!amq\\.)', { 'alternate-exchange': 'amq.fanout' });
  await publish(ch, 'events', 'nowhere', 'a');
  await ctl('clear_policy', 'catch');
  await publish(ch, 'events', 'nowhere', 'b');
  expect(await drain(ch, 'unrouted')).toEqual(['a']);
});

test.each([
  [['set_policy', 'p', '', { 'max-length': 'many' }], /"many" is not a valid max-length/],
  [['set_policy', 'p', '', { expires: 0 }], /the least is 1/],
  [['set_policy', 'p', '', { 'max-lenght': 1 }], /max-lenght: not recognised/],
  [['set_policy', 'p', '', {}], /is empty/],
  [['set_policy', 'p', '', '{max'], /not valid JSON/],
  [['set_policy', 'p', '(', { 'max-length': 1 }], /pattern: /],
  [['set_policy', 'p', '', { 'max-length': 1 }, '--apply-to', 'topics'], /apply-to/],
  [['set_policy', '-p', 'none', 'p', '', { 'max-length': 1 }], /'none' does not exist/],
  [['set_operator_policy', 'p', '', { 'dead-letter-exchange': 'x' }], /not recognised/],
  [['set_parameter', 'shovel', 'p', {}], /component shovel not found/],
])('%j is refused', async (words, reason) => {
  const { ctl, operations } = await operate();
  await expect(ctl(...words)).rejects.toThrow(reason);
  expect([...operations.policies.list(), ...operations.parameters.list()]).toEqual([]);
});

test("RabbitMQ's old mirroring keys are accepted", async () => {
  const { ctl, table } = await operate();
  await ctl('set_policy', 'ha', '', { 'ha-mode': 'all' });
  expect(await table('list_policies')).toEqual([['/', 'ha', '', 'all', '{"ha-mode":"all"}', 0]]);
});

test("a plugin adds a key, and finds it in a queue's policy", async () => {
  let vhosts: Vhosts;
  const colours = {
    name: 'colours',
    setup(ctx) {
      vhosts = ctx.vhosts;
      ctx.policyKey('colour', { check: (value) => (value === 'red' ? undefined : 'expected red') });
    },
  };
  const { ch, ctl } = await operate({ use: [colours] });
  await ch.assertQueue('jobs');
  await expect(ctl('set_policy', 'p', '', { colour: 'blue' })).rejects.toThrow('expected red');
  await ctl('set_policy', 'p', '', { colour: 'red' });
  expect(vhosts.get('/').queue('jobs').policy.definition).toEqual({ colour: 'red' });
});

const NEAR_MISS = `${'a'.repeat(60)}!`;
const RUNAWAY = '^(a+)+\\1$|!';

test('a pattern that would backtrack without end still finds its queue', async () => {
  const { ch, ctl, table } = await operate();
  await ctl('set_policy', 'slow', '^(?!b)(a+)+$|!', { 'max-length': 1 });
  await ch.assertQueue(NEAR_MISS);
  expect(await table('list_queues', 'policy')).toEqual([['slow']]);
});

test("a queue is refused if a policy's pattern gives up on its name", async () => {
  const { ch, ctl, table } = await operate();
  await ctl('set_policy', 'slow', RUNAWAY, { 'max-length': 1 });
  await expect(ch.assertQueue(NEAR_MISS)).rejects.toThrow("cannot tell whether policy 'slow'");
  expect(await table('list_queues')).toEqual([]);
});

test('such a pattern is refused if the queue exists, and an import leaves it its policy', async () => {
  const { ch, ctl, table, operations } = await operate();
  const definition = { 'max-length': 1 };
  await ctl('set_policy', 'slow', '', definition);
  await ch.assertQueue(NEAR_MISS);
  await expect(ctl('set_policy', 'slow', RUNAWAY, definition)).rejects.toThrow('too many steps');
  const policies = [{ vhost: '/', name: 'slow', pattern: RUNAWAY, definition }];
  await operations.definitions.import({ policies });
  expect(await table('list_queues', 'policy')).toEqual([['slow']]);
});

test('policies, parameters, limits and metadata survive a restart', async () => {
  const data = scratchDirectory();
  const before = await operate({ data });
  await before.ch.assertQueue('jobs');
  await before.ctl('set_policy', 'short', '^j', { 'max-length': 1 });
  await before.ctl('set_vhost_limits', { 'max-queues': 9 });
  await before.ctl('set_global_parameter', 'site', { rack: 4 });
  await before.ctl('update_vhost_metadata', '/', '--tags', 'a,b');
  const definitions = await before.operations.definitions.export();
  await before.broker.close();

  const { ch, operations } = await operate({ data });
  expect(await operations.definitions.export()).toEqual(definitions);
  await put(ch, 'jobs', 'ab');
  expect(await drain(ch, 'jobs')).toEqual(['b']);
});
