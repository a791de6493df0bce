import { expect, test } from 'vitest';
import { LargeMap } from 'warrenmq';

const upTo = (count) => Array.from({ length: count }, (_, at) => at);

test.for([
  ['texts', (at) => `key.${at}`],
  ['numbers', (at) => at * 7 - 1000],
])('a large map of %s holds what a Map does, as it grows and shrinks', ([, keyOf]) => {
  const large = new LargeMap();
  const plain = new Map();
  const all = upTo(20_000);
  const sorted = (values) => Array.from(values, ({ id }) => id).sort((a, b) => a - b);
  let id = 0;
  const set = (at) => {
    const value = { id: id++ };
    for (const map of [large, plain]) map.set(keyOf(at), value);
  };
  const remove = (at) => {
    for (const map of [large, plain]) map.delete(keyOf(at));
  };
  for (const [change, step] of [
    [set, 1],
    [remove, 3],
    [set, 2],
    [remove, 1],
    [set, 5],
  ]) {
    for (const at of all) if (at % step === 0) change(at);
    expect(large.size).toBe(plain.size);
    expect(all.filter((at) => large.get(keyOf(at)) !== plain.get(keyOf(at)))).toEqual([]);
    expect(sorted(large).join()).toBe(sorted(plain.values()).join());
  }
  expect([...large].map(({ id }) => id).join()).toBe(sorted(plain.values()).join());
});
