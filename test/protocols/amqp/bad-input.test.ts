import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { brief, openRaw, RawClient } from '../../support/amqp.js';
import {
  entry,
  frame,
  GREETING,
  header,
  message,
  method,
  nested,
  onlyHeaders,
} from '../../support/amqp-frames.js';
import {
  connect,
  drain,
  failureOf,
  openChannel,
  put,
  scratchDirectory,
  setUp,
  startBroker,
} from '../../support/broker.js';

const publish = method(1, 'basic.publish', { key: 'q' });
const declare = (fields) => method(1, 'queue.declare', fields);
const hex = (text) => Buffer.from(text, 'hex');

test.each([
  ['a wrong end marker', [hex('0800000000000000')], /501.*invalid_frame_end_marker/],
  ['a wrong end marker of a body', [publish, header(1, 1), hex('030001000000016100')], /501/],
  ['an unknown type of frame', [frame(9, 1)], /501.*unknown_frame/],
  ['a frame that claims 4 GB', [hex('010001ffffffff')], /501.*frame_too_large/],
  ['a method without an id', [frame(1, 1, 'ab')], /501/],
  ['a method that is cut short', [frame(1, 1, hex('0032000a00'))], /501/],
  ['a publish that is cut short', [frame(1, 1, hex('003c00280000ff'))], /501/],
  ['an ack that is cut short', [frame(1, 1, hex('003c005000'))], /501/],
  ['an unknown method', [frame(1, 1, hex('00630063'))], /503/],
  ['a name that is not UTF-8', [declare({ queue: hex('ff') })], /501.*Malformed UTF-8/],
  ['a field of no known type', [declare({ arguments: entry('a', '?') })], /501.*unknown type/],
  ['a field that overruns', [declare({ arguments: entry('a', 'S', hex('7fffffff')) })], /501/],
  ['arguments 513 deep', [declare({ arguments: nested(513) })], /501.*more than 512 deep/],
  ['headers 9000 deep', [publish, header(1, 0, onlyHeaders(nested(9000)))], /501.*512 deep/],
  ['properties that are cut short', [publish, header(1, 0, hex('8000'))], /501.*cut short/],
  ['bytes after the properties', [publish, header(1, 0, hex('000001'))], /501.*left over/],
  ['a header that is cut short', [publish, frame(2, 1, hex('003c'))], /501/],
  ['a body that is too long', [publish, header(1, 1), frame(3, 1, 'ab')], /501.*longer/],
  ['a header with no publish', [header(1, 0)], /505.*expected method frame/],
  ['a body with no header', [publish, frame(3, 1, 'a')], /505.*expected content header/],
  ['a method within a body', [publish, header(1, 1), publish], /505.*expected content body/],
  ['content on channel 0', [frame(3, 0, 'a')], /505/],
  ['a heartbeat on a channel', [frame(8, 1)], /505/],
  ['a publish on a closed channel', [method(1, 'channel.close')], /504.*expected 'channel.open'/],
  ['a channel opened twice', [method(1, 'channel.open')], /504.*second 'channel.open'/],
  ['a second handshake', [method(0, 'connection.open', { vhost: '/' })], /504/],
])('%s closes only its connection, and what came before counts', async (_, frames, reason) => {
  const { broker, ch } = await setUp();
  await ch.assertQueue('q');
  const client = await openRaw(broker);
  client.write(message(1, { key: 'q', body: 'before' }), ...frames);
  client.publish(1, { key: 'q', body: 'after' });
  const close = await client.next('connection.close');
  expect(close.is).toBe('connection.close');
  expect(brief(close)).toMatch(reason);
  expect(await drain(ch, 'q')).toEqual(['before']);
});

test('a message over the limit is refused by its header, and the connection lives on', async () => {
  const client = await openRaw(await startBroker({ limits: { messageSize: 10_000 } }));
  await client.call(2, 'channel.open');
  await client.call(2, 'queue.declare', { queue: 'q' });
  client.write(message(1, { key: 'q', body: Buffer.alloc(10_000) }), publish, header(1, 2n ** 40n));
  expect(brief(await client.next())).toBe(
    'channel 406 PRECONDITION_FAILED - message size 1099511627776 is larger than configured max size 10000',
  );
  client.write(frame(3, 1, 'ignored'), method(1, 'channel.close-ok'));
  expect(brief(await client.call(1, 'channel.open'))).toBe('channel.open-ok');
  expect(await client.call(2, 'queue.purge', { queue: 'q' })).toMatchObject({ messages: 1 });
});

test.each([10_001, 300_000])(
  'a message of %i bytes over the limit closes an idle channel, and no more',
  async (size) => {
    const broker = await startBroker({ limits: { messageSize: 10_000 } });
    const connection = await connect(broker);
    const [ch, other] = [await connection.createChannel(), await connection.createChannel()];
    ch.sendToQueue('q', Buffer.alloc(size));
    expect((await failureOf(ch)).code).toBe(406);
    await other.assertQueue('q');
    expect(await (await connection.createChannel()).checkQueue('q')).toMatchObject({ queue: 'q' });
  },
);

test('headers on many channels cannot claim more memory than the limit', async () => {
  const client = await openRaw(await startBroker({ plugins: { amqp: { unfinishedBytes: 2e6 } } }));
  for (const channel of [2, 3, 4]) {
    await client.call(channel, 'channel.open');
    client.write(method(channel, 'basic.publish'), header(channel, 1e6));
  }
  const refusal = await client.next();
  expect([refusal.channel, brief(refusal)]).toEqual([
    4,
    expect.stringMatching(/406.*2000000 bytes/),
  ]);
});

test('an open transaction is limited, and each commit makes room', async () => {
  const client = await openRaw(await startBroker({ limits: { transactionSize: 5000 } }));
  const send = () => client.publish(1, { body: Buffer.alloc(3000) });
  await client.call(1, 'tx.select');
  for (const end of ['tx.commit', 'tx.rollback', 'tx.commit']) {
    send();
    expect(brief(await client.call(1, end))).toBe(`${end}-ok`);
  }
  send();
  send();
  expect(brief(await client.next())).toMatch(/channel 406.*limit of 5000 bytes; commit sooner/);
});

test('a connection has no more channels than it agreed to', async () => {
  const client = await openRaw(await startBroker(), { tune: { channelMax: 2 } });
  for (const name of ['channel.open', 'channel.close', 'channel.open']) {
    expect(brief(await client.call(2, name))).toBe(`${name}-ok`);
  }
  expect(brief(await client.call(3, 'channel.open'))).toMatch(/connection 530.*channel_max \(2\)/);
});

test('a node has no more connections than its limit', async () => {
  const broker = await startBroker({ limits: { connections: 1 } });
  const first = await openRaw(broker);
  await expect(openRaw(broker)).rejects.toThrow(/530.*node connection limit \(1\) is reached/);
  await first.call(0, 'connection.close');
  await openRaw(broker);
});

test('a client that does not finish its handshake is hung up on', async () => {
  const broker = await startBroker({ limits: { handshakeTimeout: 50 } });
  for (const length of [0, 3, 8]) {
    const client = new RawClient(broker);
    client.write(GREETING.subarray(0, length));
    expect(brief(await client.next('hang-up'))).toBe('hang-up');
  }
});

test('a long reason is cut between characters', async () => {
  const client = await openRaw(await startBroker());
  const { text } = await client.call(1, 'basic.get', { queue: '€'.repeat(85) });
  expect(text).toMatch(/^NOT_FOUND - no queue '€+\.\.\.$/);
});

test('no name reaches a file path, and any name survives a restart', async () => {
  const folder = scratchDirectory();
  const config = { data: `${folder}/data` };
  const names = ['../../escape', '/escape', '..\\escape', 'escape\0', '__proto__', '€'.repeat(85)];
  const first = await setUp(config);
  for (const name of names) {
    await first.ch.assertQueue(name);
    await first.ch.assertExchange(name, 'topic');
    await first.ch.bindQueue(name, name, name);
    await put(first.ch, name, [name], { persistent: true });
  }
  await first.broker.close();
  const ch = await openChannel(await startBroker(config));
  for (const name of names) {
    ch.publish(name, name, Buffer.from('routed'));
    expect(await drain(ch, name)).toEqual([name, 'routed']);
  }
  expect(readdirSync(folder, { recursive: true }).join()).not.toMatch(/escape|proto|€/);
});
