// Clients that ask for more than they read.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { MemoryBudget, Message } from 'warrenmq';
import { qos0Queue } from '../../protocols/mqtt/qos0-queue.js';
import { openRaw } from '../support/amqp.js';
import { message, method } from '../support/amqp-frames.js';
import { put } from '../support/broker.js';
import { encode, setUpStomp } from '../support/stomp.js';
import { logIn, startMqtt } from './mqtt/client.js';

const MIB = 1024 * 1024;
const range = (count) => Array.from({ length: count }, (_, at) => at);

/** Resolves with a count, once it has stayed the same for many turns of the event loop. */
async function settled(read) {
  let [last, same] = [await read(), 0];
  while (same++ < 200) {
    await nextTurn();
    const now = await read();
    if (now !== last) [last, same] = [now, 0];
  }
  return last;
}

test('gets are carried out only as fast as their answers are read', async () => {
  const { broker, ch } = await setUpStomp();
  await ch.assertQueue('q');
  await put(ch, 'q', Array(40).fill(Buffer.alloc(MIB)));
  const client = await openRaw(broker);
  const channels = range(40).map((at) => at + 2);
  for (const channel of channels) await client.call(channel, 'channel.open');
  client.socket.pause();
  client.write(...channels.map((at) => method(at, 'basic.get', { queue: 'q', noAck: true })));
  const ready = async () => (await ch.checkQueue('q')).messageCount;
  await expect.poll(ready).toBeLessThan(40);
  expect(await settled(ready)).toBeGreaterThan(20);
  client.socket.resume();
  for (const channel of channels) await client.next('basic.get-ok', channel);
});

test.each(['returns', 'receipts'])('a client that reads no %s is not read', async (kind) => {
  // With no budget, memory is always short.
  const { broker, ctx, client: stomp } = await setUpStomp({ limits: { memory: 1 } });
  const { socket } = kind === 'returns' ? await openRaw(broker) : stomp;
  const { peer } = [...ctx.connections].find(({ peer }) => peer.port === socket.localPort);
  const headers = { transaction: 't', receipt: 'r'.repeat(25_000) };
  const request =
    kind === 'returns'
      ? message(1, { key: 'none', mandatory: true, body: Buffer.alloc(50_000) })
      : Buffer.concat([encode('BEGIN', headers), encode('ABORT', headers)]);
  socket.pause().write(Buffer.concat(Array(500).fill(request)));
  await expect.poll(() => peer.transferred().received).toBeGreaterThan(MIB);
  expect(await settled(() => peer.transferred().received)).toBeLessThan(15_000_000);
  socket.removeAllListeners('data').resume();
  await expect.poll(() => peer.transferred().sent).toBeGreaterThan(25_000_000);
});

test('direct replies that are not read wait in the storage, and all arrive in order', async () => {
  const { broker, ctx, ch } = await setUpStomp();
  const requester = await openRaw(broker);
  const replyTo = 'amq.rabbitmq.reply-to';
  await ch.assertQueue('requests');
  await requester.call(1, 'basic.consume', { queue: replyTo, noAck: true });
  requester.publish(1, { key: 'requests', properties: { replyTo } });
  await requester.call(1, 'basic.qos');
  const address = (await ch.get('requests', { noAck: true })).properties.replyTo;
  requester.socket.pause();
  const replies = range(200).map((at) => Buffer.alloc(100_000, at));
  expect(new Set(await put(ch, address, replies))).toEqual(new Set(['ack']));
  expect(ctx.memory.used).toBeLessThan(6 * MIB);
  requester.socket.resume();
  for (const at of range(200)) {
    expect((await requester.next('basic.deliver')).body.charCodeAt(0)).toBe(at);
  }
  await expect.poll(() => ctx.memory.used).toBe(0);
});

/** QoS 0 queues of one node, each with a consumer that has no credit yet. */
async function qos0Queues(count, memory, backlogLimit) {
  const type = qos0Queue(memory, backlogLimit);
  const queues = range(count).map(() => {
    const died = vi.fn();
    const consumer = { credit: 0, deliver: vi.fn(), cancelled: vi.fn() };
    return { backend: type.open({}, { died }), consumer, died };
  });
  for (const { backend, consumer } of queues) await backend.consume(consumer);
  return queues;
}

test('QoS 0 backlogs share the bytes of a message, and give them back', async () => {
  const memory = new MemoryBudget(96 * MIB);
  const queues = await qos0Queues(100, memory, 16 * MIB);
  for (const _ of range(100)) {
    const chunk = Buffer.alloc(64 * 1024);
    const size = Message.create({ body: Buffer.alloc(5000) }).data.copy(chunk);
    const one = Message.decode(chunk, 0, size);
    for (const { backend } of queues) backend.enqueue(one);
  }
  expect(memory.used).toBeGreaterThan(500_000);
  expect(memory.used).toBeLessThan(MIB);
  for (const { backend } of queues) backend.close();
  expect(memory.used).toBe(0);
});

test('when memory is short, QoS 0 subscribers that do not read lose their messages', async () => {
  const memory = new MemoryBudget(8 * MIB);
  const [reader, ...stalled] = await qos0Queues(20, memory, MIB);
  reader.consumer.deliver.mockImplementation(() => reader.consumer.credit--);
  for (const round of range(100)) {
    for (const { backend } of [reader, ...stalled]) {
      backend.enqueue(Message.create({ body: Buffer.alloc(10_000) }));
    }
    // It is behind by more and more, but it reads.
    reader.consumer.credit = round % 2;
    reader.backend.credit(reader.consumer);
    expect(memory.used).toBeLessThan(memory.limit);
  }
  expect(reader.died).not.toHaveBeenCalled();
  expect(stalled[0].died).toHaveBeenCalled();
  expect(stalled[0].consumer.cancelled).not.toHaveBeenCalled();
});

async function withRetained(count) {
  const broker = await startMqtt();
  const client = await logIn(broker);
  for (const at of range(count)) client.post(`r/${at}`, 'x', { qos: 0, retain: true });
  await client.ping();
  const subscriptions = [{ topic: 'r/#', qos: 0 }];
  return { client, subscribe: { cmd: 'subscribe', messageId: 1, subscriptions } };
}

test('a ping is answered before most of many retained messages', async () => {
  const { client, subscribe } = await withRetained(3000);
  client.socket.cork();
  for (const packet of [subscribe, { cmd: 'pingreq' }]) client.send(packet);
  client.socket.uncork();
  await expect.poll(() => client.packets.length).toBe(3002);
  expect(client.packets.findIndex(({ cmd }) => cmd === 'pingresp')).toBeLessThan(1000);
});

test('unsubscribing ends the retained messages', async () => {
  const { client, subscribe } = await withRetained(3000);
  client.socket.cork();
  client.send(subscribe);
  const unsubscribed = client.unsubscribe('r/#');
  client.socket.uncork();
  await unsubscribed;
  expect(await settled(() => client.packets.length)).toBeLessThan(3000);
});
