import { crc32, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { put, scratchDirectory } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import {
  append,
  decompressed,
  entry,
  expectBodies,
  numbers,
  offsets,
  read,
  setUpStream,
  simple,
  subBatch,
} from './support.js';

const PAIR = ['a'.repeat(300), 'b'.repeat(300)];
const plain = Buffer.concat(PAIR.map(entry));
/** `plain` by its compression code. Snappy's is from snappyjs, the others from `lz4` and `zstd`. */
const compressed = [
  plain,
  gzipSync(plain),
  ...[
    '/wYAAHNOYVBwWQA3AAAAAAAA8AQwAAABNABTdbAAAAEsYf4BAP4BAP4BAP4BAKoBAC44AQBi/gEA/gEA/gEA/gEAqgEA',
    'BCJNGHRAvSEAAADfAAABNABTdbAAAAEsYQEA/xkIOAEfYgEA/xRQYmJiYmJrRetcAAAAAGdRG34=',
    'KLUv/QRY3QAAcAAAATQAU3WwAAABLGFiAwAouCo7iwNQVPAFWrJakg==',
  ].map((text) => Buffer.from(text, 'base64')),
];

const publisherOf = (stream, name) => stream.publisher({ name, ended() {} });

test('a consumer gets the messages of batches in every compression, from any offset', async () => {
  const { broker, stream } = await setUpStream();
  const batches = compressed.map((data, code) => [code, subBatch(code, 2, data)]);
  expect(await append(publisherOf(stream), batches)).toBeUndefined();
  const messages = await read(broker, 1);
  await expectBodies(messages, compressed.flatMap(() => PAIR).slice(1));
  expect(offsets(messages)).toEqual(numbers(9, 1).map(Number));
});

test('a batch that cannot be opened is delivered with the reason, and reading goes on', async () => {
  const { broker, stream } = await setUpStream();
  const entries = [
    subBatch(1, 3, gzipSync(Buffer.alloc(40_000_000))),
    subBatch(4, 2, Buffer.from('not Zstandard')),
    subBatch(0, 5, plain),
    simple(Buffer.from('not AMQP')),
    entry('sound'),
  ];
  await append(publisherOf(stream), [...entries.entries()]);
  const messages = await read(broker);
  await expect.poll(() => offsets(messages)).toEqual([0, 3, 5, 10, 11]);
  expect(messages.map(({ properties }) => properties.headers['x-stream-batch-error'])).toEqual([
    expect.stringMatching(/more than \d+ bytes/),
    expect.stringMatching(/not a Zstandard frame/),
    expect.stringMatching(/the 5 messages/),
    undefined,
    undefined,
  ]);
  await expectBodies(messages.slice(3), ['not AMQP', 'sound']);
});

test('damaged compressed data gives an error, or output of a bounded size', () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.property(fc.integer({ min: 1, max: 4 }), edits, (code, changes) => {
    const data = Buffer.from(compressed[code]);
    for (const [at, byte] of changes) data[at % data.length] = byte;
    try {
      return decompressed(code, data).length <= 32 * 1024 * 1024;
    } catch (error) {
      return error instanceof Error;
    }
  });
  fc.assert(property, fuzzing.runs(1000));
});

test("a named publisher's repeats are confirmed and not stored, even after a restart", async () => {
  const data = scratchDirectory();
  const pairs = (...ids) => ids.map((id) => [id, entry(`${id}`)]);
  const before = await setUpStream({}, { data });
  await append(publisherOf(before.stream, 'app'), pairs(0, 1, 1, 2 ** 32));
  await before.broker.close();
  const { broker, stream } = await setUpStream({}, { data });
  expect(await stream.sequence('app')).toBe(2n ** 32n);
  expect(await append(publisherOf(stream, 'app'), pairs(5, 2 ** 32 + 1))).toBeUndefined();
  await append(publisherOf(stream, 'other'), pairs(5));
  await expectBodies(await read(broker), ['0', '1', '4294967296', '4294967297', '5']);
});

test('a reader gets whole chunks as far as its credit goes, and hears of a deletion', async () => {
  const { ch, stream } = await setUpStream();
  for (const body of 'abc')
    await put(ch, 's', [body], { headers: { 'x-stream-filter-value': 'v' } });
  let credit = 2;
  const chunks = [];
  const ended = vi.fn();
  const reader = await stream.reader({
    from: 'first',
    details: {},
    ready: () => credit > 0,
    deliver(chunk) {
      credit--;
      chunks.push(chunk);
    },
    ended,
  });
  stream.publisher({ ended });
  reader.wake();
  await expect.poll(() => chunks.length).toBe(2);
  expect(reader.offset).toBe(2);
  credit = 5;
  reader.wake();
  await expect.poll(() => chunks.map((chunk) => chunk.readBigUInt64BE(24))).toEqual([0n, 1n, 2n]);
  for (const chunk of chunks) expect(chunk.readUInt32BE(32)).toBe(crc32(chunk.subarray(48)));
  await ch.deleteQueue('s');
  expect(ended.mock.calls.map(([{ code }]) => code)).toEqual(['not-found', 'not-found']);
});

test('a long replay, which uses its buffers again, delivers each message once', async () => {
  const { broker, stream } = await setUpStream({}, { data: scratchDirectory() });
  const bodies = numbers(1500).map((text) => text.padEnd(8000, text));
  await append(publisherOf(stream), [...bodies.map(entry).entries()]);
  const messages = await read(broker);
  await expect.poll(() => messages.length).toBe(bodies.length);
  expect(messages.findIndex(({ content }, at) => `${content}` !== bodies[at])).toBe(-1);
});
