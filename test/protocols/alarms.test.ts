// What an alarm does to large messages, and to clients that hang up while it blocks them.
import { once } from 'node:events';
import { generate } from 'mqtt-packet';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { BrokerError } from 'warrenmq';
import { WebSocket } from 'ws';
import { ArrivingBodies } from '../../core/kernel/runtime/arriving-bodies.js';
import { openRaw } from '../support/amqp.js';
import { message } from '../support/amqp-frames.js';
import { drain } from '../support/broker.js';
import { connectStomp, encode, setUpStomp, webSocketUrl } from '../support/stomp.js';
import { logIn, subscriber } from './mqtt/client.js';

const LARGE = Buffer.alloc(2_000_000, 'x');
const PATIENTLY = { timeout: 15_000 };

async function setUp() {
  const parts = await setUpStomp({ plugins: { mqtt: {}, 'web-stomp': {} } });
  const { ctx, ch } = parts;
  await ch.assertQueue('q');
  await ch.bindQueue('q', 'amq.topic', 'q');
  const newest = () => [...ctx.connections].at(-1);
  const ready = async () => (await ch.checkQueue('q')).messageCount;
  return { ...parts, newest, ready };
}

const sendFrame = (body) =>
  encode('SEND', { destination: '/amq/queue/q', 'content-length': body.length }, body);

/** Each logs in, and gives its socket and the bytes of a message for the queue `q`. */
const publishers = {
  async AMQP(broker) {
    const { socket } = await openRaw(broker);
    return { socket, bytesOf: (body) => message(1, { key: 'q', body }) };
  },
  async MQTT(broker) {
    const { socket } = await logIn(broker, { version: 4 });
    return { socket, bytesOf: (payload) => generate({ cmd: 'publish', topic: 'q', payload }) };
  },
  STOMP: async (broker) => ({ socket: (await connectStomp(broker)).socket, bytesOf: sendFrame }),
};

async function openWebStomp(broker) {
  const ws = new WebSocket(webSocketUrl(broker, 'web-stomp')).on('error', () => {});
  onTestFinished(() => ws.terminate());
  await once(ws, 'open');
  ws.send(encode('CONNECT'));
  await once(ws, 'message');
  return ws;
}

describe.each(Object.entries(publishers))('over %s', (_, connect) => {
  test('a large message is not read during an alarm', async () => {
    const { broker, ctx, newest, ready } = await setUp();
    const { socket, bytesOf } = await connect(broker);
    const clear = ctx.alarm('low on memory');
    socket.write(bytesOf(LARGE));
    await expect.poll(() => newest().blocked).toBe(true);
    expect(await ready()).toBe(0);
    expect(newest().peer.transferred().received).toBeLessThan(LARGE.length / 4);
    clear();
    await expect.poll(ready).toBe(1);
  });

  test.each([
    ['memory', 1],
    ['disk', 0],
  ])('of one that began before a %s alarm, and the next, %i pass', async (resource, passed) => {
    const { broker, ctx, newest, ready } = await setUp();
    const { socket, bytesOf } = await connect(broker);
    const bytes = bytesOf(LARGE);
    socket.write(bytes.subarray(0, 500_000));
    await expect.poll(() => newest().peer.transferred().received).toBeGreaterThan(500_000);
    const clear = ctx.alarm(`low on ${resource}`);
    socket.write(Buffer.concat([bytes.subarray(500_000), bytes]));
    await expect.poll(() => newest().blocked).toBe(true);
    await expect.poll(ready).toBe(passed);
    clear();
    await expect.poll(ready).toBe(2);
  });

  test('a blocked publisher that hangs up goes, and its messages are dropped', async () => {
    const { broker, ctx, ch, newest } = await setUp();
    const { socket, bytesOf } = await connect(broker);
    const connection = newest();
    await connection.vhost.declareQueue({ name: 'own', exclusive: true }, connection);
    const clear = ctx.alarm('low on disk');
    socket.write(Buffer.concat(Array(100).fill(bytesOf(Buffer.alloc(10_000)))));
    await expect.poll(() => connection.blocked).toBe(true);
    socket.destroy();
    await expect.poll(() => connection.vhost.queues.has('own'), PATIENTLY).toBe(false);
    clear();
    expect(await drain(ch, 'q')).toEqual([]);
  });

  /** Its three messages wait, as for a slow disk, and it has hung up. */
  async function leaveWhileHeldUp() {
    const parts = await setUp();
    const { socket, bytesOf } = await connect(parts.broker);
    const connection = parts.newest();
    const resume = connection.flow.pause();
    const stream = connection.client.stream ?? connection.client.transport.stream;
    socket.write(Buffer.concat(['1', '2', '3'].map((body) => bytesOf(Buffer.from(body)))));
    await expect.poll(() => connection.waitingPublishes?.size).toBe(1);
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    socket.resetAndDestroy();
    await new Promise((closed) => stream.once('close', closed));
    vi.advanceTimersByTime(60_000);
    vi.useRealTimers();
    return { ...parts, connection, resume };
  }

  test('without an alarm, one that hangs up loses nothing, however long it waits', async () => {
    const { ctx, ch, connection, resume } = await leaveWhileHeldUp();
    resume();
    await expect.poll(() => ctx.connections.has(connection)).toBe(false);
    expect(await drain(ch, 'q')).toEqual(['1', '2', '3']);
  });

  test('an alarm ends that wait, and nothing of the client stays in memory', async () => {
    const { ctx, connection } = await leaveWhileHeldUp();
    ctx.alarm('low on memory');
    await expect.poll(() => ctx.connections.has(connection)).toBe(false);
    await expect.poll(() => connection.waitingPublishes.size).toBe(0);
  });
});

test('AMQP channels that mix their frames finish the body that has begun', async () => {
  const { broker, ctx, newest, ready } = await setUp();
  const client = await openRaw(broker);
  await client.call(2, 'channel.open');
  const [first, second] = [1, 2].map((channel) => message(channel, { key: 'q', body: LARGE }));
  // The method, the header and a hundred body frames.
  const cut = 18 + 22 + 100 * 4096;
  client.write(first.subarray(0, cut));
  await expect.poll(() => newest().peer.transferred().received).toBeGreaterThan(cut);
  const clear = ctx.alarm('low on memory');
  client.write(second.subarray(0, cut), first.subarray(cut), second.subarray(cut));
  await expect.poll(ready).toBe(1);
  expect(newest().blocked).toBe(true);
  clear();
  await expect.poll(ready).toBe(2);
});

test('the more AMQP publishers are blocked, the less is read from each', async () => {
  const { broker, ctx, newest } = await setUp();
  const bytes = Buffer.concat(Array(10).fill(message(1, { key: 'x', body: Buffer.alloc(50_000) })));
  const backlogOf = (connection) => connection.client.channels.backlogBytes;
  const block = async (minBytes) => {
    const client = await openRaw(broker);
    const connection = newest();
    client.write(bytes);
    await expect.poll(() => backlogOf(connection), { interval: 1 }).toBeGreaterThan(minBytes);
    await expect.poll(() => connection.client.paused, { interval: 1 }).toBe(true);
    return connection;
  };
  ctx.alarm('low on disk');
  const early = [];
  while (early.length < 50) early.push(await block(256 * 1024));
  while (early.length < 60) early.push(await block(0));
  expect(backlogOf(await block(0))).toBeLessThan(128 * 1024);
  await Promise.all(
    early.map((connection) => connection.close(new BrokerError('connection-forced', 'go'))),
  );
  await block(256 * 1024);
});

test('a WebSocket message is in memory at once, so the first passes a memory alarm', async () => {
  const { broker, ctx, newest, ready } = await setUp();
  const ws = await openWebStomp(broker);
  const clear = ctx.alarm('low on memory');
  for (let sent = 0; sent < 3; sent++) ws.send(sendFrame(LARGE));
  await expect.poll(ready).toBe(1);
  await expect.poll(() => newest().blocked).toBe(true);
  expect(newest().peer.transferred().received).toBeLessThan(1.5 * LARGE.length);
  clear();
  await expect.poll(ready).toBe(3);
});

test('a blocked WebSocket client that hangs up goes', async () => {
  const { broker, ctx, newest } = await setUp();
  const ws = await openWebStomp(broker);
  const connection = newest();
  ctx.alarm('low on disk');
  for (const body of ['small', LARGE]) ws.send(sendFrame(body));
  await expect.poll(() => connection.blocked).toBe(true);
  ws.terminate();
  await expect.poll(() => ctx.connections.has(connection), PATIENTLY).toBe(false);
});

test.each([
  ['is published at once', false, ['gone']],
  ['is discarded by a DISCONNECT behind its messages', true, []],
])('the will of a blocked MQTT client %s', async (_, disconnects, wills) => {
  const { broker, ctx, newest } = await setUp();
  const watcher = await subscriber(broker, 'will', { qos: 0 });
  const client = await logIn(broker, { will: { topic: 'will', payload: 'gone' } });
  const connection = newest();
  ctx.alarm('low on disk');
  client.post('q', 'blocked');
  await expect.poll(() => connection.blocked).toBe(true);
  if (disconnects) client.send({ cmd: 'disconnect' });
  client.socket.end();
  await expect.poll(() => ctx.connections.has(connection), PATIENTLY).toBe(false);
  expect((await watcher.leftOver()).map(({ payload }) => String(payload))).toEqual(wills);
});

test('no more bodies begin than there is memory for, and one that never comes stops none', async () => {
  const bodies = new ArrivingBodies();
  bodies.headroom = 400;
  const release = bodies.reserve(60);
  expect([bodies.hasRoomFor(40), bodies.hasRoomFor(41)]).toEqual([true, false]);
  const second = bodies.reserveInTurn(500);
  release();
  await second;
  expect(bodies.hasRoomFor(1)).toBe(false);
  (await bodies.reserveInTurn(1))();
  expect(bodies.hasRoomFor(500)).toBe(true);
});

test('an overdue body leaves less room for others, until it has come', async () => {
  const bodies = new ArrivingBodies();
  bodies.headroom = 400;
  const release = bodies.reserve(200);
  await bodies.reserveInTurn(10);
  expect([bodies.hasRoomFor(40), bodies.hasRoomFor(41)]).toEqual([true, false]);
  release();
  release();
  expect([bodies.hasRoomFor(90), bodies.hasRoomFor(91)]).toEqual([true, false]);
});

test('a connection that closes gives back the room of its unfinished bodies', async () => {
  const { newest } = await setUp();
  const connection = newest();
  const bodies = connection.flow.arrivingBodies;
  connection.admit(LARGE.length);
  expect(bodies.reserved).toBe(LARGE.length);
  await connection.close();
  connection.admit(LARGE.length);
  expect([bodies.reserved, bodies.overdue]).toEqual([0, 0]);
});
