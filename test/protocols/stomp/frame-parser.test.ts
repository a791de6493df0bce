import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FatalError } from '../../../protocols/stomp/errors.js';
import { headerLine } from '../../../protocols/stomp/frame.js';
import { FrameParser, HEAD_LIMIT } from '../../../protocols/stomp/frame-parser.js';
import { fuzzing } from '../../support/fuzz.js';

function parse(chunks, bodyLimit = 1024) {
  const parser = new FrameParser(bodyLimit);
  parser.version = '1.2';
  const frames = [];
  for (const chunk of chunks) {
    parser.push(chunk);
    for (let frame = parser.next(); frame; frame = parser.next()) frames.push(frame);
  }
  // Read last, to show that later bytes leave an earlier frame's body alone.
  return frames.map(({ command, headers, data, bodyStart, bodyEnd }) => ({
    command,
    headers: [...headers],
    body: [...data.subarray(bodyStart, bodyEnd)],
  }));
}

function cut(bytes, sizes) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += chunks.at(-1).length) {
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  }
  return chunks;
}

const sizes = fc.oneof(
  fc.constant([1]),
  fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 }),
);
const text = fc.string({ unit: fc.constantFrom(...'ab :\\\n\rcné€😀') });
const frame = fc.record({
  headers: fc.uniqueArray(fc.tuple(text, text), { selector: ([name]) => name }),
  body: fc.uint8Array({ maxLength: 200 }),
  sized: fc.boolean(),
  eol: fc.constantFrom('\n', '\r\n'),
  heartbeats: fc.nat(3),
});

test('frames come out as they went in, however the bytes are cut', () => {
  const property = fc.property(fc.array(frame), sizes, (frames, sizes) => {
    const expected = frames.map(({ headers, body, sized }) => ({
      command: 'SEND',
      headers: sized ? [...headers, ['content-length', `${body.length}`]] : headers,
      body: [...body].filter((byte) => sized || byte !== 0),
    }));
    const wire = expected.flatMap(({ headers, body }, index) => {
      const { eol, heartbeats } = frames[index];
      const lines = headers.map(([name, value]) => headerLine(name, value, '1.2')).join('');
      const head = `${'\n'.repeat(heartbeats)}SEND\n${lines}\n`.replaceAll('\n', eol);
      return [...Buffer.from(head), ...body, 0];
    });
    expect(parse(cut(Buffer.from(wire), sizes))).toEqual(expected);
  });
  fc.assert(property, fuzzing.runs(300));
});

test('any bytes give the same frames, or a STOMP error, however they are cut', () => {
  const words = [
    'SEND',
    '\n',
    '\n\n',
    '\r',
    '\0',
    ':',
    '\\',
    'a',
    '2',
    '\ncontent-length:',
    'a:b\n',
  ];
  const outcome = (chunks) => {
    try {
      return parse(chunks, 8);
    } catch (error) {
      expect(error).toBeInstanceOf(FatalError);
      return error.message;
    }
  };
  const noise = fc.string({ unit: fc.constantFrom(...words), size: 'medium' });
  const property = fc.property(noise, sizes, (noise, sizes) => {
    expect(outcome(cut(Buffer.from(noise), sizes))).toEqual(outcome([Buffer.from(noise)]));
  });
  fc.assert(property, fuzzing.runs(2000));
});

test('of a repeated header, the first counts', () => {
  expect(parse([Buffer.from('SEND\na:1\na:2\n\n\0')])[0].headers).toEqual([['a', '1']]);
});

test.each([
  ['a head', `SEND\na:${'x'.repeat(HEAD_LIMIT)}`],
  ['a declared body', 'SEND\ncontent-length:1025\n\n'],
  ['an undeclared body', `SEND\n\n${'x'.repeat(1025)}`],
])('%s past its limit is refused before the frame ends', (_, start) => {
  expect(() => parse([Buffer.from(start)])).toThrow(/larger than the limit/);
});
