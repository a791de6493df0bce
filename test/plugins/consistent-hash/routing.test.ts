import { expect, test } from 'vitest';
import { collect, openChannel, publish, scratchDirectory, setUp } from '../../support/broker.js';

const plugins = { 'consistent-hash': {} };
const keys = Array.from({ length: 3000 }, (_, index) => `key-${index}`);

async function declare(ch, weights, args = {}) {
  await ch.assertExchange('x', 'x-consistent-hash', { arguments: args });
  for (const [queue, weight] of Object.entries(weights)) {
    await ch.assertQueue(queue);
    await ch.bindQueue(queue, 'x', String(weight));
  }
}

/** Publishes a message for each key, and returns the queue that each one went to. */
async function mapping(ch, queues, send = (key) => publish(ch, 'x', key, key)) {
  await Promise.all(keys.map(send));
  const queueOf = new Map();
  let total = 0;
  for (const queue of queues) {
    const { messageCount } = await ch.checkQueue(queue);
    const messages = await collect(ch, queue, { noAck: true, consumerTag: queue });
    await expect.poll(() => messages.length).toBe(messageCount);
    await ch.cancel(queue);
    for (const { content } of messages) queueOf.set(content.toString(), queue);
    total += messageCount;
  }
  expect(total).toBe(keys.length);
  return keys.map((key) => queueOf.get(key));
}

const share = (queues, queue) => queues.filter((one) => one === queue).length / keys.length;

test('each key goes to one queue, and queues share the keys by weight', async () => {
  const { ch } = await setUp({ plugins });
  await declare(ch, { a: 1, b: 1, c: 3, d: 5 });
  const queues = await mapping(ch, 'abcd');
  for (const [queue, expected] of Object.entries({ a: 0.1, b: 0.1, c: 0.3, d: 0.5 })) {
    expect(Math.abs(share(queues, queue) - expected)).toBeLessThan(0.035);
  }
});

test('a queue that comes or goes moves only its own keys', async () => {
  const { ch } = await setUp({ plugins });
  await declare(ch, { a: 1, b: 2, c: 1 });
  const before = await mapping(ch, 'abc');
  await declare(ch, { d: 2 });
  const after = await mapping(ch, 'abcd');
  expect(after.filter((queue, index) => queue !== 'd' && queue !== before[index])).toEqual([]);
  await ch.deleteQueue('d');
  expect(await mapping(ch, 'abc')).toEqual(before);
});

test('the mapping is the same after a restart, and in any order of binding', async () => {
  const data = scratchDirectory();
  const first = await setUp({ plugins, data });
  await declare(first.ch, { a: 1, b: 2, c: 1 });
  const before = await mapping(first.ch, 'abc');
  await first.broker.close();
  expect(await mapping((await setUp({ plugins, data })).ch, 'abc')).toEqual(before);

  const { ch } = await setUp({ plugins });
  await declare(ch, { c: 50 });
  await declare(ch, { c: 1, b: 2, a: 1 });
  expect(await mapping(ch, 'abc')).toEqual(before);
});

test('the mapping is the same in every version', async () => {
  const { ch } = await setUp({ plugins });
  await declare(ch, { a: 1, b: 2, c: 1 });
  expect((await mapping(ch, 'abc')).slice(0, 40).join('')).toMatchInlineSnapshot(
    `"acabccbbaabbbabcbcbbbcbabaaacbbbbbcbcaba"`,
  );
});

test('CC and BCC change nothing', async () => {
  const { ch } = await setUp({ plugins });
  await declare(ch, { a: 1, b: 1 });
  const send = (key) => publish(ch, 'x', key, key, { CC: ['p', 'q'], BCC: ['r'] });
  expect(await mapping(ch, 'ab', send)).toEqual(await mapping(ch, 'ab'));
});

test.each([
  [{ 'hash-header': 'h' }, (key) => ({ headers: { h: key } })],
  [{ 'hash-header': 'n' }, (_, index) => ({ headers: { n: index } })],
  [{ 'hash-property': 'message_id' }, (key) => ({ messageId: key })],
  [{ 'hash-property': 'correlation_id' }, (key) => ({ correlationId: key })],
  [{ 'hash-property': 'timestamp' }, (_, index) => ({ timestamp: index })],
])('%j takes the place of the routing key', async (args, optionsOf) => {
  const { ch } = await setUp({ plugins });
  await declare(ch, { a: 1, b: 1 }, args);
  const under = (routingKey) =>
    mapping(ch, 'ab', (key, index) => publish(ch, 'x', routingKey, key, optionsOf(key, index)));
  const queues = await under('one');
  expect(share(queues, 'a')).toBeCloseTo(0.5, 1);
  expect(await under('other')).toEqual(queues);
  expect(new Set(await mapping(ch, 'ab')).size).toBe(1);
});

test.each([
  [{ a: 'heavy' }, {}, /must be an integer/],
  [{ a: 1.5 }, {}, /must be an integer/],
  [{ a: '' }, {}, /must be an integer/],
  [{ a: 0 }, {}, /must be greater than 0/],
  [{}, { 'hash-property': 'type' }, /Unsupported property: type/],
  [{}, { 'hash-header': 1 }, /must be a string/],
  [{}, { 'hash-header': 'h', 'hash-property': 'timestamp' }, /mutually exclusive/],
])('the weights %j with the arguments %j are refused', async (weights, args, reason) => {
  const { broker } = await setUp({ plugins });
  const error = await declare(await openChannel(broker), weights, args).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 406, message: expect.stringMatching(reason) });
});
