import { createHash, randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { editProperties, NO_PROPERTIES } from '../../../core/message/properties.js';
import { openRaw } from '../../support/amqp.js';
import { entry, frame, header, message, method, onlyHeaders } from '../../support/amqp-frames.js';
import { collect, connect, publish, setUp, startBroker } from '../../support/broker.js';
import { properties } from '../../support/fields.js';
import { fuzzing } from '../../support/fuzz.js';

const digest = (bytes) => createHash('md5').update(bytes).digest('hex');

/** A raw client that consumes, without acks, whatever is sent to `amq.fanout`. */
async function listening(login) {
  const client = await openRaw(await startBroker(), login);
  await client.call(1, 'queue.declare', { queue: 'q' });
  await client.call(1, 'queue.bind', { queue: 'q', exchange: 'amq.fanout' });
  await client.call(1, 'basic.consume', { queue: 'q', noAck: true });
  return client;
}

test('all properties reach a real client', async () => {
  const { ch } = await setUp();
  await ch.assertQueue('q');
  const sent = {
    contentType: 'text/plain',
    contentEncoding: 'utf-8',
    headers: { text: 'é', list: [1, 'two'], table: { on: true }, bytes: Buffer.of(0, 255) },
    deliveryMode: 2,
    priority: 7,
    correlationId: 'c',
    replyTo: 'r',
    expiration: '60000',
    messageId: 'm',
    timestamp: 1_700_000_000,
    type: 't',
    userId: 'guest',
    appId: 'a',
  };
  await publish(ch, '', 'q', 'body', sent);
  expect((await ch.get('q')).properties).toEqual(sent);
});

test('each consumer of a fan-out gets the message on its own channel, under its own tags', async () => {
  const { broker, ch } = await setUp();
  const connection = await connect(broker);
  const tags = ['a', 'b', 'c', 'd', 'longer', 'e', 'f'];
  const received = [];
  for (const [index, consumerTag] of tags.entries()) {
    const channel = await connection.createChannel();
    await channel.assertQueue(consumerTag);
    await channel.bindQueue(consumerTag, 'amq.fanout', '');
    received.push(await collect(channel, consumerTag, { consumerTag, noAck: true }));
    // This gives each channel another next delivery tag.
    for (let count = 0; count < index; count++) await publish(ch, '', consumerTag, 'earlier');
  }
  const bodies = ['one', 'two', 'x'.repeat(3000)];
  for (const body of bodies) await publish(ch, 'amq.fanout', 'key', body, { type: body[0] });
  for (const [index, consumerTag] of tags.entries()) {
    await expect.poll(() => received[index].length).toBe(index + bodies.length);
    expect(received[index].slice(index)).toMatchObject(
      bodies.map((body, at) => ({
        fields: { consumerTag, deliveryTag: index + at + 1, routingKey: 'key' },
        properties: { type: body[0] },
        content: Buffer.from(body),
      })),
    );
  }
});

test('bodies of all sizes arrive intact and in order', async () => {
  const { ch } = await setUp();
  await ch.assertQueue('q');
  const edges = [1, 128, 4000, 8192, 16_384, 32_768, 131_064, 262_128, 3_000_000];
  const bodies = edges.flatMap((size) => [size - 1, size, size + 1].map((n) => randomBytes(n)));
  await Promise.all(bodies.map((body) => publish(ch, '', 'q', body)));
  const received = await collect(ch, 'q');
  await Promise.all(bodies.map((body) => publish(ch, '', 'q', body)));
  await expect.poll(() => received.length).toBe(2 * bodies.length);
  expect(received.map(({ content }) => digest(content))).toEqual(
    [...bodies, ...bodies].map(digest),
  );
});

test('a flood of small messages arrives intact and in order', async () => {
  const { ch } = await setUp();
  await ch.assertQueue('q');
  const bodies = Array.from({ length: 2000 }, (_, index) => randomBytes(1 + index));
  await Promise.all(bodies.map((body) => publish(ch, '', 'q', body)));
  const received = await collect(ch, 'q');
  await expect.poll(() => received.length).toBe(bodies.length);
  expect(received.map(({ content }) => digest(content))).toEqual(bodies.map(digest));
});

test('any messages, cut into any frames and chunks, return byte for byte', async () => {
  const client = await listening({ tune: { frameMax: 8192 } });
  const encode = ({ userId, expiration, ...rest }) => editProperties(NO_PROPERTIES, rest);
  const sent = fc.record({
    key: fc.string({ unit: 'binary', maxLength: 60 }),
    properties: properties.map(encode).filter(({ length }) => length < 8000),
    body: fc.oneof(fc.nat(50), fc.nat(30_000)).map((size) => 'abcdefg'.repeat(size).slice(0, size)),
  });
  const sizes = fc.array(fc.integer({ min: 1, max: 2000 }), { maxLength: 8 });
  async function holds(messages, bodyFrame, sizes) {
    const frames = messages.map((one) => message(1, { ...one, exchange: 'amq.fanout' }, bodyFrame));
    let rest = Buffer.concat(frames);
    for (const size of sizes) {
      client.write(rest.subarray(0, size));
      rest = rest.subarray(size);
      await nextTurn();
    }
    client.write(rest);
    for (const { key, properties, body } of messages) {
      expect(await client.next()).toMatchObject({ key, encoded: properties, body });
    }
  }
  const bodyFrame = fc.integer({ min: 20, max: 8184 });
  await fc.assert(fc.asyncProperty(fc.array(sent), bodyFrame, sizes, holds), fuzzing.runs(40));
  expect(client.largestFrame).toBe(8192);
});

test('a message may arrive a byte at a time', async () => {
  const client = await listening();
  const fields = { exchange: 'amq.fanout', key: 'key', properties: { type: 't' }, body: 'body' };
  for (const byte of message(1, fields, 3)) {
    client.write(Buffer.of(byte));
    await nextTurn();
    await nextTurn();
  }
  expect(await client.next()).toMatchObject(fields);
});

test('the frames of two channels may interleave, with heartbeats and empty frames', async () => {
  const client = await listening();
  await client.call(2, 'channel.open');
  const start = (channel, key) => method(channel, 'basic.publish', { exchange: 'amq.fanout', key });
  client.write(start(1, 'one'), start(2, 'two'), header(2, 2), frame(8, 0), header(1, 2));
  client.write(frame(3, 1, 'a'), frame(3, 2, 'c'), frame(3, 1), frame(3, 1, 'b'), frame(3, 2, 'd'));
  expect([await client.next(), await client.next()]).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ key: 'one', body: 'ab' }),
      expect.objectContaining({ key: 'two', body: 'cd' }),
    ]),
  );
});

test('a header named __proto__ is only a header, through routing and death', async () => {
  const client = await openRaw(await startBroker());
  const odd = entry('__proto__', 'F', [0, 0, 0, 4, 1, 0x61, 0x74, 1]);
  const dying = { 'x-max-length': 0, 'x-dead-letter-exchange': 'amq.match' };
  await client.call(1, 'queue.declare', { queue: '__proto__', arguments: dying });
  await client.call(1, 'queue.declare', { queue: 'dead', arguments: odd });
  await client.call(1, 'queue.bind', { queue: 'dead', exchange: 'amq.match', arguments: odd });
  await client.call(1, 'basic.consume', { queue: 'dead' });
  client.publish(1, { key: '__proto__', body: 'without' });
  client.publish(1, { key: '__proto__', body: 'with', properties: onlyHeaders(odd) });
  const { body, properties } = await client.next();
  expect(body).toBe('with');
  expect(Object.entries(properties.headers)).toContainEqual(['__proto__', { a: true }]);
  expect({}.a).toBeUndefined();
});
