import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { frame, HEADER } from '../../../plugins/storage-log/files/framing.js';
import { RecordBuffer } from '../../../plugins/storage-log/files/record-buffer.js';
import { fuzzing } from '../../support/fuzz.js';

const SALT = 7;
const KIND = 3;

// The larger sizes fill a chunk, so that an open record has to move.
const piece = fc
  .tuple(fc.constantFrom(0, 5, 400, 100_000, 300_000), fc.string({ minLength: 1 }))
  .map(([size, text]) => Buffer.alloc(size, text));
const records = fc.array(
  fc.record({
    before: piece,
    attached: fc.option(piece),
    after: piece,
    released: fc.constantFrom('none', 'earlier', 'all'),
  }),
);

function copyInto(buffer, bytes) {
  buffer.reserve(bytes.length);
  buffer.at += bytes.copy(buffer.data, buffer.at);
}

describe('a record buffer', () => {
  it('makes the same file of attached bytes as of copied ones, whenever it is written', () => {
    const property = fc.property(records, (script) => {
      const buffer = new RecordBuffer(SALT);
      const [expected, file] = [[], []];
      let written = 0;
      const write = (end) => {
        file.push(Buffer.concat(buffer.slice(written, end)));
        buffer.release(end);
        written = end;
      };
      for (const { before, attached, after, released } of script) {
        const start = buffer.size;
        buffer.begin(KIND, 0);
        copyInto(buffer, before);
        if (attached) buffer.attach(attached);
        copyInto(buffer, after);
        expect(buffer.settledSize).toBe(start);
        if (released === 'earlier') write(start);
        buffer.end();
        if (released === 'all') write(buffer.size);

        const whole = Buffer.concat([Buffer.alloc(HEADER), before, attached ?? Buffer.of(), after]);
        frame(whole, 0, whole.length, KIND, SALT);
        expected.push(whole);
      }
      write(buffer.size);
      expect(Buffer.concat(file).equals(Buffer.concat(expected))).toBe(true);
    });
    fc.assert(property, fuzzing.runs(60));
  });

  it('hands attached bytes to the disk as they are', () => {
    const [buffer, bytes] = [new RecordBuffer(SALT), Buffer.alloc(100_000)];
    buffer.begin(KIND, 0);
    buffer.attach(bytes);
    buffer.end();
    expect(buffer.slice(HEADER).map((part) => part.buffer === bytes.buffer)).toEqual([true]);
  });
});
