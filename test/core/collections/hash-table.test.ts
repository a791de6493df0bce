import { expect, it } from 'vitest';
import { hashText } from '../../../core/collections/hash-code.js';
import { HashTable } from '../../../core/collections/hash-table.js';

it.each([
  ['differ', 20_000, hashText],
  ['are few', 3700, (key) => hashText(key) % 3],
])('finds each item while the table grows and shrinks, if the hash codes %s', (_, count, hash) => {
  const all = Array.from({ length: count }, (_, number) => ({ number, key: `key ${number}` }));
  const table = new HashTable((item, key) => item.key === key);
  const get = ({ key }) => table.get(hash(key), key);
  const misplaced = (isKept) => all.filter((one) => get(one) !== (isKept(one) ? one : undefined));
  for (const every of [20, 1]) {
    for (const one of all) if (!get(one)) table.add(hash(one.key), one);
    expect(misplaced(() => true)).toEqual([]);
    const isKept = ({ number }) => number % every === 1;
    for (const one of all) if (!isKept(one)) table.delete(hash(one.key), one);
    expect(misplaced(isKept)).toEqual([]);
    expect(table.size).toBe(all.filter(isKept).length);
  }
  expect(table.delete(hash(all[0].key), all[0])).toBe(false);
});
