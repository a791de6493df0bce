import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import * as bloom from '../../../plugins/queue-stream/log/bloom.js';
import { Output } from '../../../plugins/queue-stream/reading/compression/buffers.js';
import * as compression from '../../../plugins/queue-stream/reading/compression/decompress.js';
import { RecordIterator } from '../../../plugins/queue-stream/reading/record-iterator.js';
import { AmqpMap, Described, encodeValue, Scalar } from '../../../protocols/amqp10-codec/api.js';
import { connectStomp } from '../../support/stomp.js';
import { callsPerTurn } from '../../support/turns.js';
import {
  append,
  entry,
  expectBodies,
  numbers,
  offsets,
  read,
  setUpStream,
  simple,
  subBatch,
} from './support.js';

const section = (code, value) => encodeValue(new Described(new Scalar('ulong', code), value));
const annotations = (entries) => section(0x72, AmqpMap.of('symbol', entries));
const application = (entries) => section(0x74, AmqpMap.of('string', entries));
const message = (...sections) => simple(Buffer.concat([...sections, entry('odd').subarray(4)]));
const LONG = 'x'.repeat(300);

async function streamWith(entries, config) {
  const all = await setUpStream({}, config);
  await append(all.stream.publisher({ ended() {} }), [...entries.entries()]);
  return all;
}

test.each([
  ['nothing', simple(Buffer.alloc(0))],
  ['a long routing key', message(annotations({ 'x-routing-key': LONG }))],
  ['a long exchange', message(annotations({ 'x-exchange': LONG }))],
  ['a long annotation name', message(annotations({ [`x-${LONG}`]: 'a' }))],
  ['a long property name', message(application({ [LONG]: 'a' }))],
  ['long properties', message(section(0x73, [LONG, Buffer.from(LONG), LONG, LONG, LONG, LONG]))],
  ['more headers than fit in a frame', message(application({ a: LONG.repeat(1000) }))],
  ['an offset of its own', message(application({ 'x-stream-offset': 'mine' }))],
  ['control characters', message(application({ 'a\n\0': 'b\n\n\0' }))],
])('an entry with %s does not keep consumers from the next', async (_, odd) => {
  const { broker } = await streamWith([odd, entry('next')], { plugins: { stomp: {} } });
  const messages = await read(broker);
  await expect.poll(() => messages.at(-1)?.content.toString()).toBe('next');
  expect(messages.map((one) => one.properties.headers['x-stream-offset'])).toEqual([0, 1]);
  const client = await connectStomp(broker);
  const headers = { ack: 'client', 'prefetch-count': 10, 'x-stream-offset': 'first' };
  await client.subscribe('/amq/queue/s', headers);
  expect(`${(await client.messages(2))[1].body}`).toBe('next');
});

/** A Zstandard frame of one raw block. */
function zstdBatch(text) {
  const content = entry(text);
  const head = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, 0, (content.length << 3) | 1, 0, 0);
  return subBatch(4, 1, Buffer.concat([head, content]));
}

test('small batches that are slow to open leave other clients their turns', async () => {
  const { broker } = await streamWith(numbers(20).map(zstdBatch), { plugins: { management: {} } });
  const most = callsPerTurn(compression, 'decompress', 15);
  await expectBodies(await read(broker), numbers(20));
  expect(most()).toBeLessThan(5);
  const url = `http://127.0.0.1:${broker.address('http').port}/api/stream/%2F/s/messages`;
  const page = await fetch(url, { headers: { authorization: `Basic ${btoa('guest:guest')}` } });
  expect((await page.json()).messages).toHaveLength(20);
  expect(most()).toBeLessThan(5);
});

test('one batch that is slow to open leaves other clients their turns', async () => {
  const content = Buffer.concat(['a', 'b'].map(entry));
  // A raw block for each byte, and an empty one that ends the frame.
  const blocks = [...content].flatMap((byte) => [1 << 3, 0, 0, byte]);
  const frame = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, 0, ...blocks, 1, 0, 0);
  const entries = [subBatch(4, 2, frame), subBatch(4, 3, frame), entry('next')];
  const { broker } = await streamWith(entries, { plugins: { management: {} } });
  const most = callsPerTurn(Output.prototype, 'add', 2);
  const messages = await read(broker);
  await expectBodies(messages, ['a', 'b', frame.toString(), 'next']);
  expect(offsets(messages)).toEqual([0, 1, 2, 5]);
  const url = `http://127.0.0.1:${broker.address('http').port}/api/stream/%2F/s/messages`;
  const page = await fetch(url, { headers: { authorization: `Basic ${btoa('guest:guest')}` } });
  expect((await page.json()).messages).toHaveLength(4);
  expect(most()).toBeLessThan(content.length / 2);
});

test('large gzip batches are opened on another thread, and keep their place', async () => {
  const texts = ['a', 'b'].map((letter) => letter.repeat(200_000));
  const data = gzipSync(Buffer.concat(texts.map(entry)));
  expect(compression.decompress(1, data).next().value).toBeTypeOf('function');
  const cut = data.subarray(0, -20);
  const entries = [subBatch(1, 2, data), subBatch(1, 2, cut), entry('next')];
  const { broker } = await streamWith(entries, { plugins: { management: {} } });
  const messages = await read(broker);
  await expectBodies(messages, [...texts, cut.toString(), 'next']);
  const url = `http://127.0.0.1:${broker.address('http').port}/api/stream/%2F/s/messages`;
  const page = await fetch(url, { headers: { authorization: `Basic ${btoa('guest:guest')}` } });
  expect((await page.json()).messages).toHaveLength(4);
});

test('many consumers together leave other clients their turns', async () => {
  const { broker, stream } = await setUpStream();
  const consumers = await Promise.all(numbers(20).map(() => read(broker)));
  const most = callsPerTurn(RecordIterator.prototype, 'message', 5);
  await append(stream.publisher({ ended() {} }), [[1, entry('a')]]);
  for (const messages of consumers) await expectBodies(messages, ['a']);
  expect(most()).toBeLessThan(10);
});

test('a filter of very many values leaves other clients their turns', async () => {
  const entries = numbers(300).map(entry);
  const { stream } = await setUpStream({ 'x-stream-max-segment-size-bytes': 1 });
  await append(stream.publisher({ ended() {} }), [...entries.entries()]);
  const most = callsPerTurn(bloom, 'mayMatch');
  const filter = { values: numbers(50_000), matchUnfiltered: false };
  const reader = await stream.reader({ from: 'first', filter, ready: () => true, ended() {} });
  reader.wake();
  await expect.poll(() => reader.offset).toBe(300);
  expect(most()).toBeLessThan(50);
});

test('batches that claim more offsets than can be stored are refused', async () => {
  const { stream } = await setUpStream();
  stream.holder.local.stream.append({
    offset: 2 ** 47,
    count: 1,
    time: 0,
    bytes: Buffer.alloc(48),
  });
  const error = await append(stream.publisher({ ended() {} }), [
    [1, subBatch(1, 65_535, entry(''))],
  ]);
  expect(error?.message).toContain('has used up its offsets');
});
