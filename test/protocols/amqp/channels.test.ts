import { once } from 'node:events';
import { expect, test } from 'vitest';
import { brief, openRaw } from '../../support/amqp.js';
import { message, method } from '../../support/amqp-frames.js';
import {
  collect,
  connect,
  drain,
  openChannel,
  put,
  scratchDirectory,
  setUp,
  startBroker,
  texts,
} from '../../support/broker.js';

const numbers = (length) => Array.from({ length }, (_, index) => String(index));
const persistent = (channel, body) =>
  message(channel, { key: 'q', body, properties: { deliveryMode: 2 } });
const declare = method(1, 'queue.declare', { queue: 'q', durable: true, nowait: true });

test('commands that are sent at once are answered in order, though some wait for the disk', async () => {
  const client = await openRaw(await startBroker({ data: scratchDirectory() }));
  const ask = (name, fields) => method(1, name, { queue: 'q', ...fields });
  client.write(declare, persistent(1, 'a'), ask('basic.get'), persistent(1, 'b'));
  client.write(ask('basic.ack', { tag: 1 }), ask('basic.consume'), ask('queue.delete'));
  client.write(ask('channel.close'), ask('channel.open'), ask('basic.get'));
  await expect.poll(() => client.inbox.at(-1)?.is).toBe('channel.close');
  expect(client.inbox.map(({ is, body, code }) => body ?? code ?? is)).toEqual([
    ...['a', 'basic.consume-ok', 'b', 'basic.cancel', 'queue.delete-ok'],
    ...['channel.close-ok', 'channel.open-ok', 404],
  ]);
});

test.each([
  ['closes', (client) => client.send(0, 'connection.close')],
  ['hangs up', (client) => client.socket.end()],
])('all that a client sent before it %s is kept', async (_, leave) => {
  const { broker, ch } = await setUp({ data: scratchDirectory() });
  const client = await openRaw(broker);
  client.write(declare, ...numbers(5000).map((body) => persistent(1, body)));
  leave(client);
  await expect.poll(() => broker.footprint().connections).toBe(1);
  const received = await collect(ch, 'q');
  await expect.poll(() => received.length).toBe(5000);
  expect(texts(received)).toEqual(numbers(5000));
});

test('each close is answered, and a client that then stays is hung up on', async () => {
  const client = await openRaw(await startBroker());
  client.write(method(0, 'connection.close'), method(0, 'connection.close'));
  const heard = () => client.inbox.map(({ is }) => is);
  await expect.poll(heard).toEqual(['connection.close-ok', 'connection.close-ok', 'hang-up']);
});

test('confirms come in order, once each, and after the returns that they cover', async () => {
  const client = await openRaw(await startBroker({ data: scratchDirectory() }));
  const full = { 'x-max-length': 0, 'x-overflow': 'reject-publish' };
  await client.call(1, 'queue.declare', { queue: 'full', arguments: full });
  await client.call(1, 'confirm.select');
  const keys = numbers(300).map((index) => ['q', 'q', 'none', 'full', 'q'][index % 5]);
  const properties = { deliveryMode: 2 };
  client.write(declare, ...keys.map((key) => message(1, { key, properties, mandatory: true })));
  const outcomes = [];
  let returns = 0;
  while (outcomes.length < keys.length) {
    const { is, tag, multiple } = await client.next();
    if (is === 'basic.return') returns++;
    else {
      expect(multiple ? tag > outcomes.length : tag === outcomes.length + 1).toBe(true);
      expect(returns).toBeGreaterThanOrEqual(
        keys.slice(0, tag).filter((key) => key === 'none').length,
      );
      while (outcomes.length < tag) outcomes.push(is);
    }
  }
  expect(outcomes).toEqual(keys.map((key) => (key === 'full' ? 'basic.nack' : 'basic.ack')));
});

test("a channel's late confirm does not reach the next channel of that number", async () => {
  const client = await openRaw(await startBroker({ data: scratchDirectory() }));
  client.write(declare, method(1, 'confirm.select'), persistent(1, 'old'));
  client.write(method(1, 'channel.close'), method(1, 'channel.open'), method(1, 'tx.select'));
  client.write(persistent(1, 'new'), method(1, 'tx.commit'));
  await expect.poll(() => client.inbox.at(-1)?.is).toBe('tx.commit-ok');
  const names = client.inbox.map(brief);
  expect(names.slice(names.indexOf('channel.close-ok'))).not.toContain('basic.ack');
});

test('when both sides close a channel at once, each is answered', async () => {
  const client = await openRaw(await startBroker());
  client.write(method(1, 'basic.get', { queue: 'none' }), method(1, 'channel.close'));
  expect([(await client.next()).code, (await client.next()).is]).toEqual([404, 'channel.close-ok']);
  client.send(1, 'channel.close-ok');
  expect(brief(await client.call(1, 'channel.open'))).toBe('channel.open-ok');
});

test('a client that closes is left to hang up first, and its queues are gone by then', async () => {
  const { broker, ch } = await setUp();
  const client = await openRaw(broker);
  await client.call(1, 'queue.declare', { queue: 'q', exclusive: true });
  for (const _ of [1, 2]) {
    expect(brief(await client.call(0, 'connection.close'))).toBe('connection.close-ok');
  }
  await expect(ch.checkQueue('q')).rejects.toThrow('404');
});

test('a commit reaches the successor of a queue that was deleted meanwhile', async () => {
  const { broker, ch } = await setUp();
  await ch.assertQueue('q');
  const client = await openRaw(broker);
  await client.call(1, 'tx.select');
  client.write(persistent(1, 'kept'));
  await client.call(1, 'basic.qos');
  await ch.deleteQueue('q');
  await ch.assertQueue('q');
  expect(brief(await client.call(1, 'tx.commit'))).toBe('tx.commit-ok');
  expect(await drain(ch, 'q')).toEqual(['kept']);
});

test('a commit applies nothing if a message has lost its queue and its exchange', async () => {
  const { broker, ch } = await setUp();
  await ch.assertExchange('x', 'fanout');
  await ch.assertQueue('passing');
  await ch.bindQueue('passing', 'x', '');
  await ch.assertQueue('q');
  await put(ch, 'q', ['held']);
  const client = await openRaw(broker);
  await client.call(1, 'tx.select');
  client.write(persistent(1, 'uncommitted'), message(1, { exchange: 'x' }));
  await client.call(1, 'basic.get', { queue: 'q' });
  client.send(1, 'basic.ack', { tag: 1 });
  await ch.deleteQueue('passing');
  await ch.deleteExchange('x');
  expect(brief(await client.call(1, 'tx.commit'))).toMatch(/channel 404.*'x'.*was deleted before/);
  expect(await drain(ch, 'q')).toEqual(['held']);
});

test('a global prefetch is shared by the consumers of a channel, and can be raised', async () => {
  const { ch } = await setUp();
  await ch.prefetch(3, true);
  const received = [];
  for (const queue of ['a', 'b']) {
    await ch.assertQueue(queue);
    await put(ch, queue, [queue, queue, queue]);
    await ch.consume(queue, (one) => received.push(one));
  }
  const seen = () => ch.checkQueue('a').then(() => texts(received).join(''));
  expect(await seen()).toBe('aaa');
  ch.ack(received[0]);
  expect(await seen()).toBe('aaab');
  await ch.prefetch(5, true);
  expect(await seen()).toBe('aaabbb');
});

test('only a client that has asked for it hears that its queue is gone', async () => {
  const { broker, ch } = await setUp();
  await ch.assertQueue('q');
  const told = await collect(ch, 'q');
  const untold = await openRaw(broker, { start: { properties: {} } });
  await untold.call(1, 'basic.consume', { queue: 'q' });
  await ch.deleteQueue('q');
  await untold.call(1, 'basic.qos');
  expect([told, untold.inbox]).toEqual([[null], []]);
});

test('each requester gets its own direct replies', async () => {
  const { broker, ch } = await setUp();
  await ch.assertQueue('rpc');
  await ch.consume('rpc', ({ content, properties }) => ch.sendToQueue(properties.replyTo, content));
  const replyTo = 'amq.rabbitmq.reply-to';
  const replies = [];
  for (const name of ['one', 'two']) {
    const requester = await openChannel(broker);
    replies.push(await collect(requester, replyTo));
    await put(requester, 'rpc', [name, name], { replyTo });
  }
  await expect.poll(() => replies.map(texts).map(String)).toEqual(['one,one', 'two,two']);
});

test('a user tagged impersonator may publish under any user-id', async () => {
  const { broker, ch } = await setUp();
  await broker.command('set_user_tags', 'guest', 'impersonator');
  await ch.assertQueue('q');
  await put(await openChannel(broker), 'q', ['m'], { userId: 'other' });
  expect((await ch.get('q')).properties.userId).toBe('other');
});

test('a broker that stops tells its clients why', async () => {
  const broker = await startBroker();
  const closed = once(await connect(broker), 'close');
  await broker.close();
  expect((await closed)[0].message).toMatch(/320.*CONNECTION_FORCED.*shutdown/);
});
