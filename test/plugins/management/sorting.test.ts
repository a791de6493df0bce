import fc from 'fast-check';
import { expect, test } from 'vitest';
import { gather } from '../../../plugins/management/http/batches.js';
import { compare, sortPaced } from '../../../plugins/management/http/sorting.js';
import { fuzzing } from '../../support/fuzz.js';

test('a paced sort gives the first items of a stable sort, whatever order they come in', async () => {
  const shape = fc.record({
    length: fc.nat(5000),
    step: fc.constantFrom(0, 1, -1, 7919),
    count: fc.option(fc.integer({ min: 1, max: 6000 }), { nil: undefined }),
  });
  const order = (a, b) => compare(a.key, b.key);
  const property = fc.asyncProperty(shape, async ({ length, step, count }) => {
    const items = Array.from({ length }, (_, place) => ({ place, key: (place * step) % 3001 }));
    const places = (list) => list.map(({ place }) => place).join();
    expect(places((await sortPaced(await gather(items), order, count)).flat())).toBe(
      places(items.toSorted(order).slice(0, count)),
    );
  });
  await fc.assert(property, fuzzing.runs(40));
});
