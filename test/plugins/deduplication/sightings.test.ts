import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Sightings } from '../../../plugins/deduplication/sightings.js';
import { fuzzing } from '../../support/fuzz.js';

const step = fc.record({ push: fc.nat(700), shift: fc.nat(900) });
const idOf = (number) => `${'é'.repeat(number % 3)}${number}`;

// The second hash makes most ids collide, which only comparing them can sort out.
test.for([
  ['their own hashes', (sightings, id) => sightings.hashOf(id)],
  ['few hashes', (sightings, id) => sightings.hashOf(id) % 50],
])('with %s, sightings have exactly the ids that a list would', ([, hashOf]) => {
  const property = fc.property(fc.array(step, { minLength: 4 }), (steps) => {
    const sightings = new Sightings();
    const numbers = [];
    let next = 0;
    for (const { push, shift } of steps) {
      for (const end = next + push; next < end; next++) {
        sightings.push(idOf(next), hashOf(sightings, idOf(next)), next + 0.5, next);
        numbers.push(next);
      }
      const gone = numbers.splice(0, shift);
      expect(gone.map(() => sightings.shift())).toEqual(gone);
      const all = Array.from({ length: next + 10 }, (_, number) => number);
      const has = (number) => sightings.has(idOf(number), hashOf(sightings, idOf(number)));
      expect(all.filter(has)).toEqual(numbers);
      expect(sightings.oldestTime).toBe((numbers[0] ?? Infinity) + 0.5);
    }
  });
  fc.assert(property, fuzzing.runs(15));
});
