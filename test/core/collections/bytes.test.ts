import fc from 'fast-check';
import { expect, test } from 'vitest';
import { copyBytes } from '../../../core/collections/bytes.js';
import { fuzzing } from '../../support/fuzz.js';

/** Short or long, and at an odd offset of its memory. */
const buffers = fc
  .constantFrom(600, 5000)
  .map((size) => Buffer.from(Array.from({ length: size + 3 }, (_, at) => at * 7)).subarray(3));
const lengths = fc.oneof(fc.nat(12), fc.nat(300));

test('a copy changes the bytes that Buffer.copy would, and no other', () => {
  function holds(source, target, start, length, at) {
    const expected = Buffer.from(target.fill(0xff));
    source.copy(expected, at, start, start + length);
    expect(copyBytes(source, start, start + length, target, at)).toBe(at + length);
    expect(target.equals(expected)).toBe(true);
  }
  const property = fc.property(buffers, buffers, fc.nat(300), lengths, fc.nat(300), holds);
  fc.assert(property, fuzzing.runs(500));
});
