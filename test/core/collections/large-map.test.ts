import { expect, it } from 'vitest';
import { LargeMap } from 'warrenmq';

it('agrees with a Map across its parts, as keys are set, replaced and deleted', () => {
  const [map, model] = [new LargeMap(), new Map()];
  const count = 300_000;
  for (const one of [map, model]) {
    for (let key = 0; key < count; key++) one.set(key, 'first');
    for (let key = 0; key < count; key += 3) one.delete(key);
    // The first part has room again, and must not take a key that a later one has.
    for (let key = count - 1; key >= 0; key -= 2) one.set(key, 'second');
  }
  expect([map.size, [...map.keys()].length]).toEqual([model.size, model.size]);
  expect([...model].filter(([key, value]) => map.get(key) !== value)).toEqual([]);
  expect([map.has(0), map.delete(0), map.has(count - 1)]).toEqual([false, false, true]);
  for (const [key] of map) map.delete(key);
  expect(map.size).toBe(0);
});
