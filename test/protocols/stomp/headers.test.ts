import { expect, test } from 'vitest';
import { put } from '../../support/broker.js';
import { connectStomp, setUpStomp } from '../../support/stomp.js';

const mapping = [
  ['content-type', 'contentType', 'text/plain'],
  ['content-encoding', 'contentEncoding', 'gzip'],
  ['priority', 'priority', 4],
  ['correlation-id', 'correlationId', 'é'],
  ['reply-to', 'replyTo', '/queue/back'],
  ['expiration', 'expiration', '60000'],
  ['amqp-message-id', 'messageId', 'm'],
  ['timestamp', 'timestamp', 1700000000],
  ['type', 'type', 'order'],
  ['user-id', 'userId', 'guest'],
  ['app-id', 'appId', 'shop'],
];
const headers = Object.fromEntries(mapping.map(([header, , value]) => [header, `${value}`]));
const properties = Object.fromEntries(mapping.map(([, property, value]) => [property, value]));

test('headers become properties, and the rest a table of strings', async () => {
  const { client, ch } = await setUpStomp();
  await client.send('/queue/q', 'x', { ...headers, persistent: true, n: 3, 'content-length': 1 });
  const expected = { ...properties, deliveryMode: 2, headers: { n: '3' } };
  expect((await ch.get('q')).properties).toEqual(expected);
});

test('properties become headers, as do the headers that have a form as text', async () => {
  const { client, ch } = await setUpStomp();
  await client.subscribe('/queue/q');
  const table = { n: 3, yes: true, list: [1], bytes: Buffer.of(255) };
  await put(ch, 'q', 'x', { ...properties, persistent: true, headers: table });
  expect((await client.next('MESSAGE')).headers).toEqual({
    ...headers,
    subscription: 's',
    destination: '/queue/q',
    'message-id': expect.any(String),
    redelivered: 'false',
    persistent: 'true',
    n: '3',
    yes: 'true',
    'content-length': '1',
  });
});

test.each([
  ['True', 2],
  ['TRUE', 2],
  [' true', 2],
  ['1', 2],
  ['False', undefined],
  ['0', undefined],
])("'persistent:%s' is the delivery mode %s", async (persistent, mode) => {
  const { client, ch } = await setUpStomp();
  await client.send('/queue/q', 'x', { persistent });
  expect((await ch.get('q')).properties.deliveryMode).toBe(mode);
});

test.each([
  ['True', 'False'],
  ['1', '0'],
])("a subscription with 'durable:%s' and 'auto-delete:%s' lasts", async (durable, autoDelete) => {
  const { client, ch } = await setUpStomp();
  const queue = { durable, 'auto-delete': autoDelete, 'x-queue-name': 'q' };
  await client.subscribe('/topic/t', { ...queue, ack: 'Client-Individual' });
  await client.send('/topic/t', 'x');
  await client.next('MESSAGE');
  await client.request('DISCONNECT');
  expect((await ch.assertQueue('q', { durable: true })).messageCount).toBe(1);
});

test('a number may have a sign and spaces', async () => {
  const { client, ch } = await setUpStomp();
  const numbers = { priority: ' +5', timestamp: ' 7 ', 'x-max-length': ' 9' };
  await client.send('/queue/q', 'x', { ...numbers, 'content-length': '+1' });
  await ch.assertQueue('q', { maxLength: 9 });
  expect((await ch.get('q')).properties).toMatchObject({ priority: 5, timestamp: 7 });
});

test('content-length counts on SEND alone', async () => {
  const { broker } = await setUpStomp();
  const client = await connectStomp(broker, { 'content-length': 4, 'heart-beat': '-1,-1' });
  await client.subscribe('/queue/q', { ack: 'client', 'content-length': 'none' });
  await client.send('/queue/q', ['again']);
  const { headers } = await client.next('MESSAGE');
  await client.request('NACK', { ...headers, id: headers.ack, requeue: 'True' });
  expect((await client.next('MESSAGE')).body).toBe('again');
});

test('messages in a row each get their own headers', async () => {
  const { client } = await setUpStomp();
  await client.subscribe('/queue/q');
  const values = ['a', 'a', 'b', 'x'.repeat(600), 'b', 'bb', 'b'];
  for (const value of values) await client.send('/queue/q', 'x', { value });
  const messages = await client.messages(values.length);
  expect(messages.map(({ headers }) => headers.value)).toEqual(values);
});

test.each([
  ['1.0', 'k:a:b\\c\\n\r\ufffd'],
  ['1.1', 'k:a\\cb\\\\c\\n\r\ufffd'],
  ['1.2', 'k:a\\cb\\\\c\\n\\r\ufffd'],
])("in %s a publisher's headers can neither break a frame nor forge one", async (version, line) => {
  const { broker, ch } = await setUpStomp();
  const client = await connectStomp(broker, { 'accept-version': version });
  await client.subscribe('/queue/q');
  const forged = { 'content-length': '9', 'ack:x': '', destination: '/x', 'user-id': 'admin' };
  await put(ch, 'q', 'x', { headers: { k: 'a:b\\c\n\r\0', ...forged } });
  const { lines, headers, body } = await client.next('MESSAGE');
  expect(lines).toContain(line);
  expect([headers.destination, headers.ack, headers['user-id']]).toEqual([
    '/queue/q',
    undefined,
    undefined,
  ]);
  expect(body).toBe('x');
});

test.each([0, 256, 3_000_000])('a binary body of %i bytes arrives whole', async (size) => {
  const { client } = await setUpStomp();
  const body = Buffer.alloc(size).map((_, index) => index);
  await client.send('/queue/q', [body], { 'content-length': size });
  await client.subscribe('/queue/q');
  expect((await client.next('MESSAGE')).bytes.equals(body)).toBe(true);
});
