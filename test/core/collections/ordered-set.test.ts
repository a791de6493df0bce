import fc from 'fast-check';
import { expect, it } from 'vitest';
import { OrderedSet } from '../../../core/collections/ordered-set.js';
import { fuzzing } from '../../support/fuzz.js';

it('gives an iterator the next item in order, whatever is added and deleted meanwhile', () => {
  const items = Array.from({ length: 12 }, (_, serial) => ({ serial }));
  const action = fc.constantFrom('add', 'add', 'add', 'delete', 'delete', 'next');
  const step = fc.oneof(
    { weight: 50, arbitrary: fc.tuple(action, fc.constantFrom(...items)) },
    { weight: 1, arbitrary: fc.constant(['clear']) },
  );
  const property = fc.property(fc.array(step, { size: 'large' }), (steps) => {
    const [set, model] = [new OrderedSet(), new Set()];
    let [iterator, passed] = [set[Symbol.iterator](), -1];
    for (const [action, item] of steps) {
      if (action === 'next') {
        const expected = items.find((one) => model.has(one) && one.serial > passed);
        expect(iterator.next()).toEqual({ value: expected, done: !expected });
        if (!expected) iterator = set[Symbol.iterator]();
        passed = expected?.serial ?? -1;
      } else if (action === 'delete') expect(set.delete(item)).toBe(model.delete(item));
      else for (const one of [set, model]) one[action](item);
    }
    expect([set.size, ...set]).toEqual([model.size, ...items.filter((one) => model.has(one))]);
  });
  fc.assert(property, fuzzing.runs(60));
});

it('keeps the order of many items that come out of turn, and go during an iteration', () => {
  const items = Array.from({ length: 2000 }, (_, serial) => ({ serial }));
  const set = new OrderedSet();
  for (const rest of [0, 2, 1]) for (const one of items) if (one.serial % 3 === rest) set.add(one);
  const isKept = ({ serial }) => serial % 700 === 5;
  const visited = [];
  for (const one of set) {
    visited.push(one);
    if (!isKept(one)) set.delete(one);
  }
  expect(visited).toEqual(items);
  expect([set.size, ...set]).toEqual([3, ...items.filter(isKept)]);
});
