// Faults that RabbitMQ lets pass, and that harm no other client.

import { expect, test } from 'vitest';
import { dial, logIn, startMqtt, subscriber } from './client.js';

/** A packet from its first byte and its body, in hexadecimal. */
function packet(text: string): Buffer {
  const [header, ...body] = Buffer.from(text.replaceAll(' ', ''), 'hex');
  return Buffer.of(header!, body.length, ...body);
}

const MQTT = '10 0004 4d515454';

test.each([
  ['the reserved flag', 4, `${MQTT} 04 03 0000 0000`],
  ['the flags of a will that it lacks', 4, `${MQTT} 04 3a 0000 0000`],
  ['a blank will', 4, `${MQTT} 04 06 0000 0000 0000 0000`],
  ['no client id in 3.1', 3, '10 0006 4d5149736470 03 02 0000 0000'],
  ['a property twice', 5, `${MQTT} 05 02 0000 06 210005 210006 0000`],
  ['a receive maximum of 0', 5, `${MQTT} 05 02 0000 03 210000 0000`],
  ['authentication data alone', 5, `${MQTT} 05 02 0000 04 16000161 0000`],
  ['a user property in Latin-1', 5, `${MQTT} 05 02 0000 07 26 000161 0001e9 0000`],
])('a CONNECT with %s is served', async (_, version, bytes) => {
  const client = dial(await startMqtt(), version);
  client.socket.write(packet(bytes));
  await client.subscribe('t');
  await client.publish('t', 'x');
  expect(await client.texts(1)).toEqual(['x']);
});

test('client ids of raw bytes stay distinct', async () => {
  const broker = await startMqtt();
  const clients = [];
  for (const id of ['61e9', '61e8', '6100']) {
    const client = dial(broker, 4);
    client.socket.write(packet(`${MQTT} 04 00 0000 0002 ${id}`));
    await client.subscribe('t');
    clients.push(client);
  }
  await clients[0].publish('t', 'x');
  for (const client of clients) expect(await client.texts(1)).toEqual(['x']);
});

test.each([
  ['DUP at QoS 0', 4, '38 0001 74 78'],
  ['the packet id 0', 4, '32 0001 74 0000 78'],
  ['a property twice', 5, '30 0001 74 04 0100 0101 78'],
  ['an unknown payload format', 5, '30 0001 74 02 0102 78'],
  ['an empty response topic', 5, '30 0001 74 03 080000 78'],
  ['a subscription id', 5, '30 0001 74 02 0b01 78'],
])('a PUBLISH with %s is delivered', async (_, version, bytes) => {
  const broker = await startMqtt();
  const [device, watcher] = [await logIn(broker, { version }), await subscriber(broker, 't')];
  device.socket.write(packet(bytes));
  await device.ping();
  expect(await watcher.receive()).toMatchObject({ text: 'x', dup: false });
});

test.each([
  ['DUP and RETAIN', 4, '8b 0001 0001 74 01'],
  ['the packet id 0', 4, '82 0000 0001 74 01'],
  ['reserved options', 4, '82 0001 0001 74 fd'],
  ['padding', 4, '82 0001 0001 74 01 00'],
  ['a bad filter beside a good one', 4, '82 0001 0002 6123 01 0001 74 01'],
  ['reserved options in version 5', 5, '82 0001 00 0001 74 c1'],
  ['the subscription id 0', 5, '82 0001 02 0b00 0001 74 01'],
])('a SUBSCRIBE with %s subscribes', async (_, version, bytes) => {
  const client = await logIn(await startMqtt(), { version });
  client.socket.write(packet(bytes));
  expect((await client.take('suback')).granted.at(-1)).toBe(1);
  await client.publish('t', 'x');
  expect(await client.texts(1)).toEqual(['x']);
});

test.each([
  ['a PINGREQ with flags', 'c2', ['pingresp']],
  ['a PUBACK with flags and the packet id 0', '42 0000', []],
  ['an UNSUBSCRIBE with DUP and padding', 'aa 0000 0001 74 00', ['unsuback']],
  ['an UNSUBSCRIBE with no filter', 'a2 0001', ['unsuback']],
  ['an UNSUBSCRIBE with a bad filter', 'a2 0001 0002 6123', ['unsuback']],
])('%s leaves the connection open', async (_, bytes, answers) => {
  const client = await logIn(await startMqtt(), { version: 4 });
  client.socket.write(packet(bytes));
  await client.publish('t', 'x');
  expect(client.packets.map(({ cmd }) => cmd)).toEqual(answers);
});
