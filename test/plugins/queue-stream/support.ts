import { expect, vi } from 'vitest';
import { decompress } from '../../../plugins/queue-stream/reading/compression/decompress.js';
import { collect, openChannel, startBroker } from '../../support/broker.js';

export const numbers = (length, from = 0) => Array.from({ length }, (_, at) => `${from + at}`);

export const declare = (ch, name, args = {}) =>
  ch.assertQueue(name, { arguments: { 'x-queue-type': 'stream', ...args } });

/** A plugin that uses the service, and the contexts that it has been set up with. */
export function serviceUser() {
  const setup = vi.fn();
  const contexts = () => setup.mock.calls.map(([ctx]) => ctx);
  return { plugin: { name: 'service-user', needs: ['queue-stream'], setup }, contexts };
}

export const openStream = (ctx, name) => ctx.use('streams').open(ctx.vhosts.get('/').queue(name));

/** A broker with the stream `s`, a confirm channel, and the service's handle of that stream. */
export async function setUpStream(args = {}, config = {}) {
  const { plugin, contexts } = serviceUser();
  const broker = await startBroker({ ...config, use: [plugin] });
  const ch = await openChannel(broker);
  await declare(ch, 's', args);
  const [ctx] = contexts();
  return { broker, ch, ctx, stream: await openStream(ctx, 's') };
}

/** Consumes `s` on a channel of its own, and acks what it gets. */
export async function read(broker, offset = 'first', args = {}) {
  const ch = await openChannel(broker);
  const messages = [];
  await ch.prefetch(50);
  const take = (message) => {
    messages.push(message);
    if (message) ch.ack(message);
  };
  await ch.consume('s', take, { arguments: { 'x-stream-offset': offset, ...args } });
  return messages;
}

/** Consumes `s` from its start, and acks nothing. */
export async function hold(broker, prefetch) {
  const ch = await openChannel(broker);
  await ch.prefetch(prefetch);
  return { ch, held: await collect(ch, 's', { arguments: { 'x-stream-offset': 'first' } }) };
}

export const offsets = (messages) =>
  messages.map((one) => one.properties.headers['x-stream-offset']);

export async function expectBodies(messages, bodies) {
  await expect.poll(() => messages.length).toBeGreaterThanOrEqual(bodies.length);
  expect(messages.map((one) => one?.content.toString())).toEqual(bodies);
}

function uint(size, value) {
  const bytes = Buffer.alloc(size);
  bytes.writeUIntBE(value, 0, size);
  return bytes;
}

export const simple = (bytes) => Buffer.concat([uint(4, bytes.length), bytes]);

/** A simple entry whose message has one data section. */
export const entry = (text) =>
  simple(Buffer.concat([Buffer.of(0, 0x53, 0x75, 0xb0), simple(Buffer.from(text))]));

export const subBatch = (compression, count, data) =>
  Buffer.concat([Buffer.of(0x80 | (compression << 4)), uint(2, count), uint(4, 0), simple(data)]);

/** Runs all steps of a decoder. */
export function decompressed(compression, data) {
  const steps = decompress(compression, data);
  let step = steps.next();
  while (!step.done) step = steps.next();
  return step.value;
}

/** Appends `[id, entry]` pairs as one batch, and resolves with the error, if any. */
export function append(publisher, pairs) {
  const parts = pairs.flatMap(([id, bytes]) => {
    const head = Buffer.alloc(8);
    head.writeBigUInt64BE(BigInt(id));
    return [head, bytes];
  });
  const data = Buffer.concat(parts);
  const batch = { data, start: 0, end: data.length, filtered: false };
  return new Promise((resolve) => publisher.append(batch, resolve));
}
