import { expect, onTestFinished, test, vi } from 'vitest';
import { drain, startBroker } from '../../support/broker.js';
import { connectStomp, dialStomp, encode, setUpStomp } from '../../support/stomp.js';

const all = { configure: '.*', write: '.*', read: '.*' };

test.each([
  [undefined, '1.0'],
  ['1.0,1.1', '1.1'],
  ['1.2, 1.1, 9.9', '1.2'],
])('a client that accepts %s gets version %s', async (offered, version) => {
  const { broker } = await setUpStomp();
  const { headers } = await dialStomp(broker).logIn({ 'accept-version': offered });
  expect(headers.version).toBe(version);
});

test.each([
  [{ 'accept-version': '2.0' }, 'Supported versions are 1.0,1.1,1.2\n'],
  [{ login: 'guest', passcode: 'wrong' }, "Access refused for user 'guest'"],
  [{ login: 'admin' }, "Access refused for user 'admin'"],
  [{ host: 'nowhere' }, "Virtual host 'nowhere' access denied"],
  [{ 'heart-beat': '1' }, "'1' is not a valid heart-beat header"],
])('CONNECT with %o is refused', async (headers, body) => {
  const client = dialStomp((await setUpStomp()).broker);
  expect(await client.logIn(headers)).toMatchObject({ command: 'ERROR', body });
  await client.hungUp();
});

test('the config can refuse a client with no credentials, and choose the vhost', async () => {
  const ann = { password: 'a\\b:c', permissions: { shop: all } };
  const broker = await startBroker({
    plugins: {
      stomp: { anonymous: false, vhost: 'shop' },
      'auth-internal': { vhosts: ['shop'], users: { ann } },
    },
  });
  expect((await dialStomp(broker).logIn()).body).toMatch(/must include 'login'/);
  await connectStomp(broker, { login: 'ann', passcode: 'a\\b:c' });
});

test('a misused frame gets an ERROR, and the connection goes on', async () => {
  const { client } = await setUpStomp();
  for (const [message, command, headers] of [
    ['Bad command', 'FLY'],
    ['Missing destination', 'SEND'],
    ['Unknown destination', 'SEND', { destination: '/user/7' }],
    ['Invalid destination', 'SEND', { destination: '/queue/a/b' }],
    ['Invalid destination', 'SUBSCRIBE', { destination: '/temp-queue/a' }],
    ['Invalid header', 'SEND', { destination: '/queue/a', priority: 256 }],
    ['Invalid header', 'SEND', { destination: '/queue/a', type: 'é'.repeat(128) }],
    ['Invalid header', 'SEND', { destination: '/queue/a', 'message-id': 1 }],
    ['Invalid header', 'SUBSCRIBE', { destination: '/queue/a', ack: 'never' }],
    ['No subscription found', 'UNSUBSCRIBE', { id: 'x' }],
    ['Missing header', 'ACK'],
    ['Subscription not found', 'ACK', { id: 'T_s@@session-earlier@@1' }],
    ['Missing transaction', 'BEGIN'],
    ['Bad transaction', 'COMMIT', { transaction: 'x' }],
  ]) {
    expect((await client.ask(command, headers)).headers.message).toBe(message);
  }
  await client.send('/queue/a', ['still here']);
});

test.each([
  ['Malformed frame', 'SEND\nno colon\n\n\0'],
  ['Malformed frame', 'SEND\na:\\t\n\n\0'],
  ['Malformed frame', 'SEND\ncontent-length:1\n\nab\0'],
  ['Frame too large', 'SEND\ncontent-length:1001\n\n'],
])('%s ends that connection only: %j', async (message, bytes) => {
  const { broker, client } = await setUpStomp({ limits: { messageSize: 1000 } });
  const culprit = await connectStomp(broker);
  culprit.socket.write(bytes);
  expect((await culprit.next('ERROR')).headers.message).toBe(message);
  await culprit.hungUp();
  await client.send('/queue/a', ['x'.repeat(1000)]);
});

test('a stalled login or frame times out, and an idle client stays', async () => {
  const { broker, client: idle } = await setUpStomp();
  const mute = dialStomp(broker);
  expect((await mute.ask('BEGIN')).headers.message).toBe('Illegal command');
  const stalled = await connectStomp(broker);
  stalled.socket.write(`${encode('BEGIN', { transaction: 1, receipt: 1 })}SEND\ndestin`);
  await stalled.next('RECEIPT');
  await broker.clock.advance(30_000);
  expect((await mute.next('ERROR')).body).toMatch(/No login/);
  expect((await stalled.next('ERROR')).body).toMatch(/No more of the frame/);
  await idle.send('/queue/a', ['x']);
});

test('the broker sends heart-beats, and drops a client only once its own stop', async () => {
  const { broker } = await setUpStomp();
  const client = dialStomp(broker);
  const { headers } = await client.logIn({ 'heart-beat': '60000,10' });
  expect(headers['heart-beat']).toBe('1000,60000');
  for (let beat = 0; beat < 5; beat++) {
    await broker.clock.advance(60_000);
    await client.request('BEGIN', { transaction: beat });
  }
  expect(client.heartbeats).toBeGreaterThan(0);
  await broker.clock.advance(180_000);
  await client.hungUp();
});

test.each([3_600_000, -3_600_000])('heart-beats ignore a clock step of %i ms', async (step) => {
  const { broker } = await setUpStomp();
  const client = await connectStomp(broker, { 'heart-beat': '60000,1000' });
  const late = dialStomp(broker);
  await late.ask('BEGIN');
  const { now } = Date;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + step);
  onTestFinished(() => spy.mockRestore());
  const before = client.heartbeats;
  await broker.clock.advance(2000);
  await client.request('BEGIN', { transaction: 't' });
  expect(client.heartbeats).toBeGreaterThan(before + 1);
  expect((await late.logIn()).command).toBe('CONNECTED');
  await broker.clock.advance(180_000);
  await client.hungUp();
});

test('a client that sends everything at once and closes its side gets its receipts', async () => {
  const { broker, ch } = await setUpStomp();
  const client = dialStomp(broker);
  const send = (body) => encode('SEND', { destination: '/queue/q', receipt: body }, body);
  client.socket.end(Buffer.concat([encode('CONNECT'), send('a'), send('b')]));
  await client.hungUp();
  expect(client.frames.map(({ command }) => command)).toEqual(['CONNECTED', 'RECEIPT', 'RECEIPT']);
  expect(await drain(ch, 'q')).toEqual(['a', 'b']);
});

test('an alarm holds a publisher back without costing it its heart-beats', async () => {
  const { broker, ch, ctx } = await setUpStomp();
  const client = await connectStomp(broker, { 'heart-beat': '60000,0' });
  const clear = ctx.alarm('test');
  const sent = client.send('/queue/q', ['held']);
  const other = await connectStomp(broker);
  await other.subscribe('/queue/other');
  await broker.clock.advance(600_000);
  expect(await drain(ch, 'q')).toEqual([]);
  clear();
  await sent;
  expect(await drain(ch, 'q')).toEqual(['held']);
});
