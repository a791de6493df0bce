import { PassThrough, Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Message, Outbox } from 'warrenmq';
import { FrameReader, writeFrame } from '../../../plugins/cluster/transport/frames.js';
import { decode, encode } from '../../../plugins/cluster/transport/json.js';
import { keepWritesShort } from '../../../plugins/cluster/transport/short-writes.js';
import { fuzzing } from '../../support/fuzz.js';

test('frames come out as they went in, wherever the stream is cut', async () => {
  const number = fc.maxSafeNat();
  const frame = fc.record({
    type: fc.nat(255),
    a: number,
    b: number,
    c: number,
    text: fc.string(),
  });
  const cuts = fc.array(fc.integer({ min: 1, max: 70 }), { minLength: 1 });
  const property = fc.asyncProperty(fc.array(frame), cuts, async (frames, sizes) => {
    const stream = new PassThrough();
    const written = buffer(stream);
    const outbox = new Outbox(stream, { drained() {} });
    for (const { type, a, b, c, text } of frames) writeFrame(outbox, type, a, b, c, text);
    outbox.end();
    const bytes = await written;
    const reader = new FrameReader();
    const read = [];
    for (let at = 0, cut = 0; at < bytes.length; at += sizes[cut++ % sizes.length]) {
      reader.push(bytes.subarray(at, at + sizes[cut % sizes.length]));
      while (reader.next()) {
        const { type, a, b, c, text } = reader.frame;
        read.push({ type, a, b, c, text });
      }
    }
    expect(read).toEqual(frames);
  });
  await fc.assert(property, fuzzing.runs(100));
});

test('an answer keeps its messages, bigints and infinite numbers, and its text stays text', () => {
  const plain = {
    limit: Infinity,
    id: 2n ** 63n - 1n,
    texts: ['\0n1', '\0b1', '\0', '\0m', 'grün'],
    none: null,
  };
  const message = Message.create({ routingKey: 'k', body: Buffer.of(0, 255) });
  const { sent, ...rest } = decode(encode({ ...plain, sent: message }));
  expect(rest).toEqual(plain);
  expect([sent.routingKey, sent.body]).toEqual(['k', Buffer.of(0, 255)]);
  expect(decode(encode(undefined))).toBeUndefined();
});

test('buffers travel beside the text, and return to their places', () => {
  const value = {
    b: Buffer.of(1),
    2: [Buffer.of(2, 3), Buffer.alloc(0)],
    1: Buffer.of(4),
    t: '\0a1',
  };
  for (const sent of [value, Buffer.of(5)]) {
    const attachments = [];
    const text = encode(sent, attachments);
    expect(decode(text, Buffer.concat(attachments))).toEqual(sent);
  }
});

test('what has waited for a socket leaves in order, about a mebibyte at a time', async () => {
  const writes = [];
  const socket = new Writable({
    writev(chunks, done) {
      writes.push(chunks.map(({ chunk }) => chunk[0]));
      setImmediate(done);
    },
  });
  keepWritesShort(socket);
  socket.cork();
  for (const fill of [1, 2, 3, 4, 5]) socket.write(Buffer.alloc(600_000, fill));
  await new Promise((resolve) => socket.end(resolve));
  expect(writes).toEqual([[1, 2], [3, 4], [5]]);
});
