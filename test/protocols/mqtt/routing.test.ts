import { describe, expect, test } from 'vitest';
import { collect, drain, openChannel, publish } from '../../support/broker.js';
import { logIn, startMqtt, subscriber } from './client.js';

describe('topics', () => {
  test.each([
    ['a/+', 'a/', true],
    ['a/+', 'a', false],
    ['a/#', 'a', true],
    ['+/+', '/a', true],
    ['+', '/', false],
    ['a//b', 'a//b', true],
    ['#', '$SYS/a', false],
    ['+/a', '$SYS/a', false],
    ['$SYS/#', '$SYS/a', true],
    ['a/*', 'a/b', false],
    ['a/*', 'a/*', true],
    ['a/b', 'a.b', false],
    ['+/status', '10.0.0.1/status', true],
    ['spBv1.0/+/data', 'spBv1.0/node.1/data', true],
    ['größe/+', 'größe/温度', true],
    ['long/#', `long/${'x/'.repeat(10_000)}`, true],
  ])('case %#: the filter %s', async (filter, topic, matches) => {
    const client = await subscriber(await startMqtt(), filter);
    await client.publish(topic, 'x');
    expect((await client.leftOver()).map((packet) => packet.topic)).toEqual(matches ? [topic] : []);
  });

  test.each(['', 'a/#/b', 'a+', 'a#', '$share/g', '$share//a', '$share/+/a', '$share/g/'])(
    "'%s' is not a filter",
    async (filter) => {
      const client = await logIn(await startMqtt());
      client.socket.write(
        Buffer.from([
          0x82,
          6 + filter.length,
          0,
          1,
          0,
          0,
          filter.length,
          ...Buffer.from(filter),
          0,
        ]),
      );
      expect((await client.take('suback')).granted).toEqual([0x8f]);
    },
  );

  test('an UNSUBSCRIBE needs a filter too', async () => {
    const client = await logIn(await startMqtt());
    expect([await client.unsubscribe('a/#/b'), await client.unsubscribe('a')]).toEqual([
      0x8f, 0x11,
    ]);
  });
});

describe('subscriptions', () => {
  test.each([3, 4, 5])('level %i delivers at the lower of the two QoS', async (version) => {
    const client = await logIn(await startMqtt(), { version });
    for (const granted of [0, 1, 2]) {
      expect(await client.subscribe('t', { qos: granted })).toBe(granted);
      for (const qos of [0, 1, 2]) {
        await client.publish('t', 'x', { qos });
        expect((await client.receive()).qos).toBe(Math.min(qos, granted));
      }
    }
    expect(await client.leftOver()).toEqual([]);
  });

  test('that overlap give one copy, at the highest QoS and with every identifier', async () => {
    const client = await subscriber(await startMqtt(), 'a/#', { qos: 0, id: 1 });
    await client.subscribe('a/+', { qos: 2, id: 300 });
    await client.publish('a/b', 'x', { qos: 2 });
    const { qos, properties } = await client.receive();
    expect([qos, properties.subscriptionIdentifier.sort()]).toEqual([2, [1, 300]]);
    expect(await client.leftOver()).toEqual([]);
  });

  test.each([
    ['#', '$SYS/a'],
    ['a/#', 'a.b'],
    ['a/*', 'a/b'],
  ])('give no second copy for %s, whose binding alone matches %s', async (other, topic) => {
    const client = await subscriber(await startMqtt(), other);
    await client.subscribe(topic, { qos: 0 });
    await client.publish(topic, 'x');
    expect(await client.leftOver()).toMatchObject([{ topic, qos: 0 }]);
  });

  test('leave out local messages only where they ask to', async () => {
    const client = await subscriber(await startMqtt(), 'a/#', { nl: true });
    await client.subscribe('a/echo', { qos: 0 });
    await client.publish('a/quiet', 'quiet');
    await client.publish('a/echo', 'echo');
    expect(await client.leftOver()).toMatchObject([{ topic: 'a/echo', qos: 0 }]);
  });

  test('get topic aliases, as many as the client takes', async () => {
    const login = { properties: { topicAliasMaximum: 1 } };
    const client = await subscriber(await startMqtt(), '+', {}, login);
    for (const topic of ['a', 'b', 'a', 'b']) await client.publish(topic, 'x');
    const seen = (await client.leftOver()).map((one) => [one.topic, one.properties?.topicAlias]);
    expect(seen).toEqual([
      ['a', 1],
      ['b', undefined],
      ['', 1],
      ['b', undefined],
    ]);
  });

  test.each([0, 1, 2])('skip a message at QoS %i that is too large for the client', async (qos) => {
    const login = { properties: { maximumPacketSize: 100, receiveMaximum: 1 } };
    const client = await subscriber(await startMqtt(), 't', { qos }, login);
    await client.publish('t', 'x'.repeat(200), { qos });
    await client.publish('t', 'small', { qos });
    expect(await client.texts(1)).toEqual(['small']);
  });

  test('count QoS 2 against the receive maximum until PUBCOMP, and QoS 0 not at all', async () => {
    const login = { properties: { receiveMaximum: 1 } };
    const client = await subscriber(await startMqtt(), 't', { qos: 2 }, login);
    await client.subscribe('free', { qos: 0 });
    await client.publish('t', 'first', { qos: 2 });
    await client.publish('t', 'second');
    await client.publish('free', 'free');
    const { messageId } = await client.take('publish');
    client.send({ cmd: 'pubrec', messageId });
    await client.take('pubrel');
    expect([await client.texts(1), await client.leftOver()]).toEqual([['free'], []]);
    client.send({ cmd: 'pubcomp', messageId });
    expect(await client.texts(1)).toEqual(['second']);
  });

  test('at QoS 0 lose the oldest messages when their client does not read', async () => {
    const broker = await startMqtt({ qos0Backlog: 100_000 });
    const slow = await subscriber(broker, 't', { qos: 0 });
    const publisher = await logIn(broker);
    slow.socket.pause();
    for (let sent = 0; sent < 600; sent++) publisher.post('t', Buffer.alloc(50_000), { qos: 0 });
    await publisher.publish('t', 'last');
    slow.socket.resume();
    await expect.poll(() => slow.packets.at(-1)?.payload.length).toBe(4);
    expect(slow.packets.length).toBeLessThan(600);
  });
});

describe('a shared subscription', () => {
  test('spreads messages over its members, and each group gets all', async () => {
    const broker = await startMqtt();
    const members = [
      await subscriber(broker, '$share/g/t/+'),
      await subscriber(broker, '$share/g/t/+', { qos: 0 }),
    ];
    const other = await subscriber(broker, '$share/h/t/+');
    for (const text of '1234') await other.publish('t/a', text);
    const shares = await Promise.all(members.map((member) => member.texts(2)));
    expect([shares.flat().sort(), await other.texts(4)]).toEqual([[...'1234'], [...'1234']]);
  });

  test('gives what a member has not acknowledged to another', async () => {
    const broker = await startMqtt();
    const first = await subscriber(broker, '$share/g/t');
    await first.publish('t', 'job');
    const second = await subscriber(broker, '$share/g/t');
    await first.drop();
    expect(await second.texts(1)).toEqual(['job']);
  });

  test('ends with its last member, and sends no retained message', async () => {
    const client = await subscriber(await startMqtt(), '$share/g/t');
    await client.unsubscribe('$share/g/t');
    expect(await client.publish('t', 'x', { retain: true })).toBe(0x10);
    await client.subscribe('$share/g/t');
    expect(await client.leftOver()).toEqual([]);
  });
});

describe('beside AMQP', () => {
  async function listen(broker, key, options) {
    const ch = await openChannel(broker);
    await ch.assertQueue('q', options);
    await ch.bindQueue('q', 'amq.topic', key);
    return ch;
  }

  test('properties become those of AMQP, or headers where they do not fit', async () => {
    const broker = await startMqtt();
    const messages = await collect(await listen(broker, 'v1.0.#'), 'q');
    const correlationData = Buffer.of(0, 255);
    const properties = { correlationData, userProperties: { a: ['1', '2'], CC: 'me' } };
    await (await logIn(broker)).publish('v1.0/x', 'x', { qos: 2, properties });
    await expect.poll(() => messages.length).toBe(1);
    expect(messages[0].fields.routingKey).toBe('v1.0.x');
    expect(messages[0].properties.deliveryMode).toBe(2);
    expect(messages[0].properties.headers).toEqual({ a: '1', 'x-correlation-id': correlationData });
  });

  test('simple headers become user properties', async () => {
    const broker = await startMqtt();
    const client = await subscriber(broker, 'a.b');
    const headers = { text: 's', count: 1, list: [1], 'x-reply-to-topic': 'r.1' };
    const options = { headers, correlationId: 'c', contentType: 'text/plain' };
    await publish(await openChannel(broker), 'amq.topic', 'a.b', 'x', options);
    const { topic, properties } = await client.receive();
    expect([topic, properties]).toEqual([
      'a/b',
      {
        contentType: 'text/plain',
        correlationData: Buffer.from('c'),
        responseTopic: 'r/1',
        userProperties: { text: 's', count: '1' },
      },
    ]);
  });

  test("a session's queue can be published to by name, and deleting it hangs up", async () => {
    const broker = await startMqtt();
    const client = await subscriber(broker, 't', {}, { version: 4, clientId: 'c', clean: false });
    const ch = await openChannel(broker);
    await publish(ch, '', 'mqtt-subscription-cqos1', 'direct');
    expect(await client.texts(1)).toEqual(['direct']);
    await ch.deleteQueue('mqtt-subscription-cqos1');
    await client.closed;
  });

  test('a message that a full queue refuses is not acknowledged as safe', async () => {
    const broker = await startMqtt();
    const ch = await listen(broker, 't', { maxLength: 1, overflow: 'reject-publish' });
    const client = await logIn(broker);
    expect([await client.publish('t', 'a'), await client.publish('t', 'b')]).toEqual([0, 0x97]);
    const old = await logIn(broker, { version: 4 });
    old.post('t', 'c');
    await old.closed;
    expect(old.packets).toEqual([]);

    client.post('t', 'd', { qos: 2, messageId: 9 });
    expect((await client.take('pubrec')).reasonCode).toBe(0x97);
    expect(await drain(ch, 'q')).toEqual(['a']);
    await client.publish('t', 'e', { qos: 2, messageId: 9 });
    expect(await drain(ch, 'q')).toEqual(['e']);
  });
});
