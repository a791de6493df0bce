import { expect, test } from 'vitest';
import { BindingsByKey } from '../../../plugins/exchange-direct/bindings-by-key.js';
import { bindAll } from '../../support/routing.js';

test('a message goes to every queue that is bound with exactly its key', async () => {
  const longest = `${'é'.repeat(127)}.`;
  const keys = { one: 'red', two: 'red', empty: '', hash: '#', long: longest, odd: '__proto__' };
  const { ch, reached } = await bindAll('amq.direct', keys);
  expect(await reached('red')).toEqual(['one', 'two']);
  expect(await reached('Red')).toEqual([]);
  expect(await reached('constructor')).toEqual([]);
  for (const queue of ['empty', 'hash', 'long', 'odd']) {
    expect(await reached(keys[queue])).toEqual([queue]);
  }
  await ch.unbindQueue('one', 'amq.direct', 'red');
  expect(await reached('red')).toEqual(['two']);
});

test('tens of thousands of keys are told apart, while their bindings come and go', () => {
  const index = new BindingsByKey();
  const pairs = Array.from({ length: 20_000 }, (_, at) => [{ key: `k${at}` }, { key: `k${at}` }]);
  const mismatches = (expected) =>
    pairs.filter((pair) => {
      const found = [];
      index.match(pair[0].key, (binding) => found.push(pair.indexOf(binding)));
      return found.join() !== expected;
    });
  for (const [first] of pairs) index.bind(first);
  expect(mismatches('0')).toEqual([]);
  for (const [, second] of pairs) index.bind(second);
  expect(mismatches('0,1')).toEqual([]);
  for (const [first] of pairs) index.unbind(first);
  expect(mismatches('1')).toEqual([]);
  for (const [, second] of pairs) index.unbind(second);
  expect(mismatches('')).toEqual([]);
});
