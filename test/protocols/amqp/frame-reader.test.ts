import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AmqpError } from '../../../protocols/amqp/errors.js';
import { FrameReader } from '../../../protocols/amqp/frame-reader.js';
import { decodeMethod, encodeMethod } from '../../../protocols/amqp/method-codec.js';
import { methods } from '../../../protocols/amqp/methods.js';
import { frame, method } from '../../support/amqp-frames.js';
import { damaged, tables } from '../../support/fields.js';
import { fuzzing } from '../../support/fuzz.js';

const bytes = (maxLength) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));
const frames = fc.array(
  fc.tuple(
    fc.constantFrom(1, 2, 3, 8),
    fc.nat(0xffff),
    fc.oneof(
      bytes(20),
      fc.nat(300).map((size) => Buffer.alloc(size, 0xce)),
    ),
  ),
);
const streamOf = (given) => Buffer.concat(given.map((parts) => frame(...parts)));
const chunkSizes = fc.array(fc.integer({ min: 1, max: 400 }), { minLength: 1 });

/** Reads a stream in chunks of these sizes. The result is its frames, and then any error. */
function read(stream, sizes, pausing = false) {
  const seen = [];
  let body;
  const found = (type, channel, payload) => {
    seen.push([type, channel, payload]);
    sink.paused = pausing;
  };
  const sink = {
    paused: false,
    frame: (type, channel, data, start, end) =>
      found(type, channel, Buffer.from(data.subarray(start, end))),
    bodyStart(channel) {
      body = { channel, parts: [] };
    },
    bodyBytes: (data, start, end) => body.parts.push(Buffer.from(data.subarray(start, end))),
    bodyEnd: () => found(3, body.channel, Buffer.concat(body.parts)),
  };
  const reader = new FrameReader(sink, 4096);
  try {
    for (let at = 0, turn = 0; at < stream.length; turn++) {
      sink.paused = false;
      at += reader.read(stream.subarray(at, at + sizes[turn % sizes.length]));
    }
  } catch (error) {
    seen.push(error.reply ?? error);
  }
  return seen;
}

test('frames are the same in one chunk, in any chunks, and a byte at a time', () => {
  function holds(given, sizes, pausing) {
    for (const cuts of [[1e6], sizes, [1]]) {
      expect(read(streamOf(given), cuts, pausing)).toEqual(given);
    }
  }
  fc.assert(fc.property(frames, chunkSizes, fc.boolean(), holds), fuzzing.runs(200));
});

test('a damaged stream is at worst a frame error, however it is cut', () => {
  function holds(stream, sizes) {
    const whole = read(stream, [1e6]);
    expect(whole.filter((one) => !Array.isArray(one) && one !== 'FRAME_ERROR')).toEqual([]);
    expect(read(stream, sizes)).toEqual(whole);
  }
  fc.assert(fc.property(damaged(frames.map(streamOf)), chunkSizes, holds), fuzzing.runs(300));
});

test.each([1, 2, 3])('a frame of type %d that is too large is refused by its head', (type) => {
  expect(read(frame(type, 1, Buffer.alloc(4097)).subarray(0, 7), [1])).toEqual(['FRAME_ERROR']);
});

const values = {
  bit: fc.boolean(),
  octet: fc.nat(255),
  short: fc.nat(0xffff),
  long: fc.nat(),
  longlong: fc.maxSafeNat(),
  shortstr: fc.string({ unit: 'binary', maxLength: 60 }),
  longstr: bytes(300),
  table: tables,
};
const anyMethod = fc.oneof(
  ...Object.entries(methods).map(([name, [, , layout]]) => {
    const fields = Object.entries(layout).map(([field, type]) => [field, values[type]]);
    return fc.record({ name: fc.constant(name), fields: fc.record(Object.fromEntries(fields)) });
  }),
);
const payloadOf = ({ name, fields }) => method(0, name, fields).subarray(7, -1);

test('every method is encoded and decoded with all its fields', () => {
  function holds(given) {
    const payload = payloadOf(given);
    expect(encodeMethod(given.name, given.fields)).toEqual(payload);
    expect(decodeMethod(payload, 0, payload.length, 10)).toMatchObject(given);
  }
  fc.assert(fc.property(anyMethod, holds), fuzzing.runs(400));
});

test('a damaged method is at worst an error of the protocol', () => {
  function holds(payload) {
    fc.pre(payload.length >= 4);
    try {
      expect(methods).toHaveProperty([decodeMethod(payload, 0, payload.length, 10).name]);
    } catch (error) {
      expect(AmqpError.from(error).reply).toMatch(/^(FRAME_ERROR|COMMAND_INVALID)$/);
    }
  }
  fc.assert(fc.property(damaged(anyMethod.map(payloadOf)), holds), fuzzing.runs(1000));
});
