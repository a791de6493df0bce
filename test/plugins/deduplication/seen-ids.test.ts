import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hashText } from 'warrenmq';
import { SeenIds } from '../../../plugins/deduplication/seen-ids.js';
import { fuzzing } from '../../support/fuzz.js';

const step = fc.record({ push: fc.nat(700), shift: fc.nat(900) });
const idOf = (number) => `${'é'.repeat(number % 3)}${number}`;

// The second hash makes most ids collide, which only comparing them can sort out.
test.for([
  ['their own hashes', hashText],
  ['few hashes', (id) => hashText(id) % 50],
])('with %s, the seen ids are exactly those that a list would have', ([, hashOf]) => {
  const property = fc.property(fc.array(step, { minLength: 4 }), (steps) => {
    const seen = new SeenIds();
    const numbers = [];
    let next = 0;
    for (const { push, shift } of steps) {
      for (const end = next + push; next < end; next++) {
        seen.push(idOf(next), hashOf(idOf(next)), next + 0.5, next);
        numbers.push(next);
      }
      const gone = numbers.splice(0, shift);
      expect(gone.map(() => seen.shift())).toEqual(gone);
      const all = Array.from({ length: next + 10 }, (_, number) => number);
      const times = all.map((number) => seen.timeOf(idOf(number), hashOf(idOf(number))));
      expect(times.filter(Boolean)).toEqual(numbers.map((number) => number + 0.5));
      expect(seen.oldestTime).toBe((numbers[0] ?? Infinity) + 0.5);
    }
  });
  fc.assert(property, fuzzing.runs(15));
});

test('while the table is resized, each id is found with its latest time', () => {
  const seen = new SeenIds();
  const latest = new Map();
  for (let time = 1; time <= 1100; time++) {
    const id = idOf(time % 700);
    seen.push(id, hashText(id), time, time);
    latest.set(id, time);
    const wrong = [...latest].filter(([id, time]) => seen.timeOf(id, hashText(id)) !== time);
    expect(wrong).toEqual([]);
  }
});
