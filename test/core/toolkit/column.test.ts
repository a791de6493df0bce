import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Column } from 'warrenmq';

const value = fc.oneof(
  fc.integer({ min: 0, max: 3 }),
  fc.integer({ min: -70_000, max: 70_000 }),
  fc.maxSafeInteger(),
  fc.constantFrom(Infinity, 0.1),
);

it('a column gives back the last value of each row', () => {
  const writes = fc.array(fc.tuple(fc.nat(100), value), { size: 'medium' });
  fc.assert(
    fc.property(writes, (rows) => {
      const column = new Column();
      for (const [row, one] of rows) column.set(row, one);
      for (const [row, one] of new Map(rows)) expect(column.get(row)).toBe(one);
    }),
  );
});
