import { expect, test } from 'vitest';
import {
  collect,
  drain,
  openChannel,
  publish,
  scratchDirectory,
  texts,
} from '../../support/broker.js';
import { operate } from '../../support/operations.js';
import { declare, numbers, QUORUM, ready } from './queues.js';

const HOUR = 3_600_000;
const byKey = { 'x-group-header': 'key' };
const budget = (memoryBudget) => ({ plugins: { 'queue-classic': { memoryBudget } } });

/** Publishes bodies such as `a1`, whose letter is the key. */
function send(ch, bodies, options = {}) {
  const list = Array.isArray(bodies) ? bodies : bodies.split(' ');
  const optionsOf = (body) => ({ persistent: true, headers: { key: body[0] }, ...options });
  return Promise.all(list.map((body) => publish(ch, '', 'q', body, optionsOf(body))));
}

/** Takes all that is free to go, and leaves it unsettled. */
async function takeFree(ch) {
  const messages = [];
  for (let one = await ch.get('q'); one; one = await ch.get('q')) messages.push(one);
  return messages;
}

test.for([{}, QUORUM])('each key is out once, and other keys go on: %o', async (type) => {
  const { ch } = await operate();
  await declare(ch, 'q', { ...type, ...byKey });
  const messages = await collect(ch, 'q', {});
  await send(ch, 'a1 a2 b1 a3 b2');
  await send(ch, 'no key', { headers: {} });
  await expect.poll(() => texts(messages)).toEqual(['a1', 'b1', 'no', 'key']);
  expect(await ready(ch, 'q')).toBe(3);
  ch.ack(messages[1]);
  ch.nack(messages[0]);
  await expect.poll(() => texts(messages.slice(4)).sort()).toEqual(['a1', 'b2']);
  ch.nackAll(false);
  await expect.poll(() => texts(messages.slice(6))).toEqual(['a2']);
});

test("a consumer's death passes its keys on, in order", async () => {
  const { broker, ch } = await operate();
  await declare(ch, 'q', byKey);
  await send(ch, 'a1 a2 a3');
  const doomed = await openChannel(broker);
  const held = await collect(doomed, 'q', {});
  await expect.poll(() => texts(held)).toEqual(['a1']);
  const messages = await collect(ch, 'q');
  await doomed.close();
  await expect.poll(() => texts(messages)).toEqual(['a1', 'a2', 'a3']);
});

test('a single active consumer gets one of each key, and so does its successor', async () => {
  const { broker, ch } = await operate();
  await declare(ch, 'q', { ...byKey, 'x-single-active-consumer': true });
  const first = await openChannel(broker);
  const [held, messages] = [await collect(first, 'q', {}), await collect(ch, 'q', {})];
  await send(ch, 'a1 a2 b1');
  await expect.poll(() => texts(held)).toEqual(['a1', 'b1']);
  await first.close();
  await expect.poll(() => texts(messages)).toEqual(['a1', 'b1']);
});

test.for([0, 1e9])(
  'with %i bytes, a stuck key with a long line holds up no other',
  async (bytes) => {
    const { ch } = await operate(budget(bytes));
    await declare(ch, 'q', byKey);
    const stuck = numbers(5000).map((number) => `a${number}`);
    await send(ch, [...stuck, 'b1']);
    const held = await collect(ch, 'q', { consumerTag: 'c' });
    await expect.poll(() => texts(held)).toEqual(['a0', 'b1']);
    await ch.cancel('c');
    const messages = await collect(ch, 'q');
    ch.ackAll();
    await expect.poll(() => messages.length).toBe(4999);
    expect(texts(messages)).toEqual(stuck.slice(1));
  },
);

test('more keys than it looks ahead are all delivered', async () => {
  const { ch } = await operate(budget(0));
  await declare(ch, 'q', byKey);
  await Promise.all(numbers(3000).map((key) => publish(ch, '', 'q', key, { headers: { key } })));
  const messages = await collect(ch, 'q', {});
  await expect.poll(() => texts(messages)).toEqual(numbers(3000));
});

test('blocked keys have a memory limit, and a queue that is deleted gives back its share', async () => {
  const { ch } = await operate({ plugins: { 'queue-classic': { groupKeyMemory: 200_000 } } });
  const keys = numbers(1400);
  const fill = async (queue) => {
    await declare(ch, queue, byKey);
    await Promise.all(keys.map((key) => publish(ch, '', queue, key, { headers: { key } })));
    const held = await collect(ch, queue, {});
    // A fetch finds nothing only once the consumer has all that it may get.
    for (let one = await ch.get(queue); one; one = await ch.get(queue)) held.push(one);
    return held;
  };
  const { length: alone } = await fill('first');
  expect(alone).toBeGreaterThan(1100);
  expect(alone).toBeLessThan(1300);
  expect(await fill('second')).toHaveLength(1024);
  await ch.deleteQueue('first');
  await ch.deleteQueue('second');
  const held = await fill('third');
  expect(held).toHaveLength(alone);
  ch.ackAll();
  await expect.poll(() => texts(held).sort()).toEqual(keys.toSorted());
});

test('a key stays taken through a retry and a restart', async () => {
  const config = { data: scratchDirectory() };
  const first = await operate(config);
  await declare(first.ch, 'q', { ...byKey, 'x-retry-delay': HOUR });
  await send(first.ch, 'b1 a1 a2 b2');
  first.ch.nack((await takeFree(first.ch))[1]);
  expect(await first.ch.get('q')).toBe(false);
  await first.broker.close();

  const { broker, ch } = await operate(config);
  expect(await drain(ch, 'q')).toEqual(['b1', 'b2']);
  await broker.clock.advance(HOUR);
  expect(await drain(ch, 'q')).toEqual(['a1', 'a2']);
});

test('a retry that falls due after a change of policy is the next to go', async () => {
  const { broker, ch, ctl } = await operate();
  await declare(ch, 'q', { 'x-retry-delay': HOUR });
  await send(ch, 'a1 b1');
  ch.nack(await ch.get('q'));
  await ready(ch, 'q');
  await ctl('set_policy', 'order', '^q$', { 'group-header': 'key' });
  await broker.clock.advance(HOUR + 1);
  expect(await drain(ch, 'q')).toEqual(['a1', 'b1']);
});

test('priority chooses between keys, and never within one', async () => {
  const config = { data: scratchDirectory() };
  const first = await operate(config);
  await declare(first.ch, 'q', { ...byKey, 'x-max-priority': 5 });
  const fill = async (ch) => {
    for (const body of ['a1', 'a5', 'b3', 'c2']) await send(ch, body, { priority: +body[1] });
  };
  await fill(first.ch);
  expect(await drain(first.ch, 'q')).toEqual(['b3', 'c2', 'a1', 'a5']);
  await fill(first.ch);
  await first.broker.close();
  const { ch } = await operate(config);
  expect((await drain(ch, 'q')).filter((body) => body[0] === 'a')).toEqual(['a1', 'a5']);
});

test('a length limit drops the oldest, though it is behind a stuck key', async () => {
  const { ch } = await operate();
  await declare(ch, 'q', { ...byKey, 'x-max-length': 2 });
  await send(ch, 'a1');
  await ch.get('q');
  await send(ch, 'a2 a3 b1 c1');
  ch.ackAll();
  expect(await drain(ch, 'q')).toEqual(['b1', 'c1']);
});

test('deleting the message that blocks a key lets the next one go', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q', { ...byKey, 'x-retry-delay': HOUR });
  await send(ch, 'a1 a2 a3 a4');
  ch.nack(await ch.get('q'));
  await ready(ch, 'q');
  const { rows } = await ctl('browse_queue', 'q');
  await ctl('delete_messages', 'q', String(rows[0].id), String(rows[2].id));
  expect(await drain(ch, 'q')).toEqual(['a2', 'a4']);
});

test('a policy starts, changes and ends the grouping of a live queue', async () => {
  const { ch, ctl } = await operate();
  await declare(ch, 'q');
  for (const body of ['a1', 'a2', 'b1', 'b2', 'a3', 'b3']) {
    await send(ch, body, { headers: { key: body[0], round: Number(body[1]) } });
  }
  await ch.get('q');
  await ctl('set_policy', 'order', '^q$', { 'group-header': 'key' });
  expect(texts(await takeFree(ch))).toEqual(['b1']);
  await ctl('set_policy', 'order', '^q$', { 'group-header': 'round' });
  expect(texts(await takeFree(ch))).toEqual(['a2', 'a3']);
  await ctl('clear_policy', 'order');
  await send(ch, 'b4');
  expect(texts(await takeFree(ch))).toEqual(['b2', 'b3', 'b4']);
});
