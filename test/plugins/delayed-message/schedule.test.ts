import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Schedule } from '../../../plugins/delayed-message/schedule.js';
import { fuzzing } from '../../support/fuzz.js';

const step = fc.oneof(
  {
    weight: 12,
    arbitrary: fc.record({
      due: fc.integer({ min: 0, max: 20 }),
      bodySize: fc.integer({ min: 0, max: 2 ** 32 - 1 }),
      failures: fc.nat(1_000_000),
    }),
  },
  { weight: 4, arbitrary: fc.constant('pop' as const) },
  { weight: 1, arbitrary: fc.integer({ min: 1, max: 9 }) },
);

test('a schedule yields its entries by due time and then by position, from parts of bounded length', () => {
  const property = fc.property(fc.array(step, { maxLength: 400, size: 'max' }), (steps) => {
    const schedule = new Schedule(8);
    let model: { due: number; position: number }[] = [];
    for (const [index, one] of steps.entries()) {
      // Some come late, as after a refusal or a restart.
      const position = index % 5 === 0 ? 1000 - index : 1000 + index;
      if (one === 'pop') expect(schedule.pop()).toEqual(model.shift());
      else if (typeof one === 'number') {
        for (let start = 0, end = 0; start < Infinity; start = end) {
          end = schedule.endOfPart(start);
          schedule.retainInPart(start, (other) => other % one !== 0);
        }
        model = model.filter((entry) => entry.position % one !== 0);
      } else {
        schedule.push(one.due, position, one.bodySize, one.failures);
        model = [...model, { ...one, position }].sort(
          (a, b) => a.due - b.due || a.position - b.position,
        );
      }
    }
    expect(schedule.length).toBe(model.length);
    for (const { position } of model) {
      expect(schedule.entriesOfPart(position, Infinity).length).toBeLessThanOrEqual(8);
    }
    expect(model.map(() => schedule.pop())).toEqual(model);
    expect(schedule.endOfPart(0)).toBe(Infinity);
  });
  fc.assert(property, fuzzing.runs(50));
});
