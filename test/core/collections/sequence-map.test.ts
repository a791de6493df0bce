import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SequenceMap } from 'warrenmq';

test('it behaves as a Map does', () => {
  const key = fc.tuple(fc.constantFrom(0, 250, 2 ** 40), fc.nat(10)).map(([a, b]) => a + b);
  const steps = fc.array(fc.tuple(fc.boolean(), key), { maxLength: 200, size: 'max' });
  const property = fc.property(steps, (all) => {
    const [map, model] = [new SequenceMap(), new Map()];
    for (const [value, [sets, key]] of all.entries()) {
      if (sets) for (const one of [map, model]) one.set(key, value);
      else {
        expect(map.take(key)).toBe(model.get(key));
        model.delete(key);
      }
      expect(map.size).toBe(model.size);
    }
    expect(map.takeAll().sort()).toEqual([...model.values()].sort());
    expect(map.takeAll()).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});

test('an entry that stays keeps only its own page', () => {
  const map = new SequenceMap();
  map.set(0, 'stays');
  for (let key = 1; key < 10_000; key++) {
    map.set(key, 'leaves');
    map.take(key - (key > 1 ? 1 : 0));
  }
  expect(map.pages.size).toBe(2);
});
