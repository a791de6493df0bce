import { describe, expect, test } from 'vitest';
import { authContract, exchangeTypeContract, storageContract, tryRouting } from 'warrenmq/testing';

const keyed = { binding: { key: 'a' }, matching: { routingKey: 'a' } };

describe.each([
  { type: 'direct', ...keyed },
  { type: 'fanout', ...keyed },
  { type: 'topic', binding: { key: 'a.#' }, matching: { routingKey: 'a.b' } },
  { type: 'headers', binding: { arguments: { a: 1 } }, matching: { headers: { a: 1 } } },
  {
    type: 'x-consistent-hash',
    config: { plugins: { 'consistent-hash': {} } },
    binding: { key: '2' },
    matching: { routingKey: 'a' },
  },
  {
    type: 'x-delayed-message',
    config: { plugins: { 'delayed-message': {} } },
    arguments: { 'x-delayed-type': 'direct' },
    ...keyed,
  },
])('$type', (subject) => exchangeTypeContract(test, subject));

describe.each([
  ['storage-log', true],
  ['storage-memory', false],
])('%s', (name, durable) =>
  storageContract(test, { config: { plugins: { [name]: {} } }, durable }),
);

const ada = { username: 'ada', password: 'secret', allowed: [], refused: [] };
const jobs = { vhost: '/', kind: 'queue', name: 'jobs' };
const users = { ada: { password: 'secret', permissions: { '/': { read: '^jobs$' } } } };

authContract(test, {
  ...ada,
  config: { plugins: { 'auth-internal': { users } } },
  plugin: 'auth-internal',
  allowed: [{ vhost: '/' }, { ...jobs, permission: 'read' }],
  refused: [{ vhost: 'other' }, { ...jobs, permission: 'write' }],
});

test('tryRouting names the queues that each message reaches', async () => {
  const reached = await tryRouting({
    type: 'topic',
    bindings: { all: { key: '#' }, errors: { key: '*.error' } },
    messages: [{ routingKey: 'disk.error' }, { routingKey: 'disk.info' }],
  });
  expect(reached).toEqual([['all', 'errors'], ['all']]);
});

/** The names of the tests in a contract that a plugin fails. */
async function failures(contract, setup, subject) {
  const tests = [];
  const config = { use: [{ name: 'flawed', setup }] };
  contract((name, body) => tests.push({ name, body }), { config, ...subject });
  const failed = [];
  for (const { name, body } of tests) await body().catch(() => failed.push(name));
  return failed;
}

test('the contract catches an index that all exchanges share and that keeps one binding a key', async () => {
  const index = new Map();
  const router = {
    bind: (binding) => index.set(binding.key, binding),
    unbind: (binding) => index.delete(binding.key),
    route: ({ routingKey }, to) => index.has(routingKey) && to(index.get(routingKey)),
  };
  const setup = (ctx) => ctx.exchangeType('x', () => router);
  expect(await failures(exchangeTypeContract, setup, { type: 'x', ...keyed })).toEqual([
    'the exchange type x keeps the binding of queue b when the same of a goes',
    'the exchange type x keeps the binding of queue a when the same of b goes',
    'the exchange type x keeps two exchanges apart',
    'the exchange type x routes to another exchange',
  ]);
});

test('the contract catches a backend that takes a missing password for a missing user', async () => {
  const passwords = { ada: 'secret' };
  const authenticate = ({ username, password }) =>
    passwords[username] === password ? { name: username, tags: [] } : undefined;
  const setup = (ctx) => ctx.auth({ authenticate, authorize: () => true });
  expect(await failures(authContract, setup, { ...ada, plugin: 'flawed' })).toEqual([
    'the auth plugin flawed refuses users that it does not know, whatever their names',
  ]);
});
