import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { openChannel, put, startBroker } from '../support/broker.js';
import { connectStompJs, encode, webSocketUrl } from '../support/stomp.js';

const start = (options = {}, { plugins, ...config } = {}) =>
  startBroker({ ...config, plugins: { 'web-stomp': options, ...plugins } });

async function open(broker, { listener = 'web-stomp', protocols = [], path } = {}) {
  const ws = new WebSocket(webSocketUrl(broker, listener, path), protocols);
  onTestFinished(() => ws.terminate());
  const received = [];
  ws.on('message', (bytes, binary) => received.push({ bytes, binary }));
  await once(ws, 'open');
  return Object.assign(ws, { received });
}

/** A WebSocket that has subscribed to the queue `q`. */
async function subscriber(broker) {
  const ws = await open(broker);
  ws.send(`${encode('CONNECT')}${encode('SUBSCRIBE', { destination: '/queue/q', receipt: 1 })}`);
  await expect.poll(() => ws.received.length).toBe(2);
  ws.received.length = 0;
  return ws;
}

test.each([
  ['web-stomp', ['v10.stomp', 'chat', 'v12.stomp'], 'v12.stomp'],
  ['web-stomp', [], ''],
  ['web-mqtt', ['mqtt'], 'mqtt'],
  ['web-mqtt', ['mqttv3.1'], 'mqttv3.1'],
])('%s, offered %j, chooses %j', async (listener, protocols, chosen) => {
  const broker = await startBroker({ plugins: { [listener]: {} } });
  expect((await open(broker, { listener, protocols })).protocol).toBe(chosen);
});

test('another path, another subprotocol and plain HTTP are refused', async () => {
  const broker = await start();
  await open(broker, { path: '/ws?token=1' });
  await expect(open(broker, { path: '/other' })).rejects.toThrow(/404/);
  await expect(open(broker, { protocols: ['mqtt'] })).rejects.toThrow(/400/);
  const response = await fetch(webSocketUrl(broker, 'web-stomp').replace('ws', 'http'));
  expect(response.status).toBe(426);
});

test('each frame is one message, which is text unless its body cannot be', async () => {
  const broker = await start();
  const ws = await subscriber(broker);
  const sent = [
    'a',
    '€'.repeat(100_000),
    Buffer.of(255, 0, 10, 10),
    '',
    ...Array(3000).fill('é'.repeat(50)),
  ];
  await put(await openChannel(broker), 'q', sent);
  await expect.poll(() => ws.received.length).toBe(sent.length);
  for (const [index, { bytes, binary }] of ws.received.entries()) {
    expect(binary).toBe(index === 2);
    expect(bytes.subarray(bytes.indexOf('\n\n') + 2, -2).equals(Buffer.from(sent[index]))).toBe(
      true,
    );
  }
});

test('frames: binary makes every message binary, and a frame may arrive in pieces', async () => {
  const ws = await open(await start({ frames: 'binary' }));
  for (const byte of encode('CONNECT')) ws.send(Buffer.of(byte));
  await expect.poll(() => ws.received).toMatchObject([{ binary: true }]);
});

test('an ERROR frame arrives ahead of the close', async () => {
  const ws = await subscriber(await start());
  ws.send('SEND\nno colon\n\n\0');
  expect((await once(ws, 'close'))[0]).toBe(1000);
  expect(`${ws.received[0].bytes}`).toMatch(/^ERROR\nmessage:Malformed frame/);
});

test('a message past the size limit closes its socket with 1009', async () => {
  const ws = await subscriber(await start({}, { limits: { messageSize: 1000 } }));
  ws.send(Buffer.alloc(200_000));
  expect((await once(ws, 'close'))[0]).toBe(1009);
});

test('an upgrade that stalls is cut off', async () => {
  const broker = await start();
  const { timers } = broker.footprint();
  const { host, port } = broker.address('web-stomp');
  const socket = connect(port, host).on('error', () => {});
  socket.resume().write('GET /ws HTTP/1.1\r\n');
  await expect.poll(() => broker.footprint().timers).toBe(timers + 1);
  await broker.clock.advance(10_000);
  await expect.poll(() => socket.closed).toBe(true);
});

test('a page that stops reading leaves messages in the queue, and gets them later', async () => {
  const broker = await start();
  const ws = await subscriber(broker);
  const ch = await openChannel(broker);
  ws.pause();
  await put(ch, 'q', Array(400).fill(Buffer.alloc(100_000)));
  expect((await ch.checkQueue('q')).messageCount).toBeGreaterThan(0);
  ws.resume();
  await expect.poll(() => ws.received.length).toBe(400);
});

test.each([
  [{ origin: 'http://localhost:3000' }, true],
  [{ origin: 'http://127.0.0.1:8080' }, true],
  [{ origin: 'https://app.example.com' }, true],
  [{ origin: 'https://other.example.com' }, false],
  [{ origin: 'http://127.0.0.1.example.com' }, false],
  [{ origin: 'null' }, false],
  [{ 'x-forwarded-for': '192.0.2.1' }, false],
])('with the request headers %o, guest may log in: %s', async (headers, local) => {
  const users = { ann: { password: 'secret', permissions: { '/': {} } } };
  const plugins = { 'auth-internal': { users } };
  const broker = await start({ trustedOrigins: ['https://app.example.com'] }, { plugins });
  const admits = (login) =>
    connectStompJs(broker, { socket: { headers }, headers: login }).then(Boolean, () => false);
  expect(await admits({})).toBe(local);
  expect(await admits({ login: 'guest', passcode: 'guest' })).toBe(local);
  expect(await admits({ login: 'ann', passcode: 'secret' })).toBe(true);
});
