import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Entry } from '../../../plugins/queue-classic/backlog/entry.js';
import { Page } from '../../../plugins/queue-classic/backlog/page.js';
import { fuzzing } from '../../support/fuzz.js';

test('a page gives back positions, however far apart they are', () => {
  const position = fc.oneof(fc.nat(), fc.integer({ min: 0, max: 2 ** 48 }));
  const property = fc.property(fc.array(position), (positions) => {
    const page = new Page(positions.length, 0);
    for (const one of positions) page.push(new Entry(one, 0, Infinity, 0));
    expect(positions.map(() => page.shift().position)).toEqual(positions);
  });
  fc.assert(property, fuzzing.runs(100));
});
