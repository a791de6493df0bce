import { expect, test } from 'vitest';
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
