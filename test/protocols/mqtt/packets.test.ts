import fc from 'fast-check';
import mqttPacket from 'mqtt-packet';
import { describe, expect, test } from 'vitest';
import { TopicTree } from '../../../protocols/mqtt/mapping/topic-tree.js';
import { Framer } from '../../../protocols/mqtt/wire/framer.js';
import { fuzzing } from '../../support/fuzz.js';
import { dial, logIn, startMqtt, subscriber } from './client.js';

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');

describe('a bad packet ends its own connection', () => {
  test.each([
    ['a length of five bytes', '30 ff ff ff ff 01', 0x81],
    ['a length past the limit, before its body', '30 ff ff ff 7f', 0x95],
    ['a SUBSCRIBE of a megabyte, before its body', '82 80 80 40', 0x95],
    ['properties of a megabyte', '30 06 0001 74 808040', 0x95],
    ['QoS 3', '36 06 0001 74 0001 00', 0x81],
    ['a topic that is cut short', '30 03 0005 74', 0x81],
    ['a topic that is not UTF-8', '30 04 0001 ff 00', 0x81],
    ['a topic with a null', '30 04 0001 00 00', 0x81],
    ['a topic with a wildcard', '30 04 0001 2b 00', 0x90],
    ['no topic', '30 03 0000 00', 0x82],
    ['the topic alias 0', '30 07 0001 74 03 230000', 0x94],
    ['a topic alias past the limit', '30 07 0001 74 03 230011', 0x94],
    ['a topic alias that is not set', '30 06 0000 03 230001', 0x82],
    ['an unknown property', '30 06 0001 74 02 7f01', 0x81],
    ['a SUBSCRIBE with no filter', '82 03 0001 00', 0x82],
    ['a SUBSCRIBE with wrong flags', '80 07 0001 00 0001 74 00', 0x81],
    ['a filter that is not UTF-8', '82 07 0001 00 0001 ff 00', 0x81],
    ['a PUBREL with wrong flags', '60 02 0001', 0x81],
    ['a forwarded property that is not UTF-8', '30 0b 0001 74 07 26 0001ff 000161', 0x81],
    ['a subscription at QoS 3', '82 07 0001 00 0001 74 03', 0x81],
    ['an UNSUBSCRIBE with no filter', 'a2 03 0001 00', 0x82],
    ['a user property that is cut short', 'e0 05 00 03 26 0009', 0x81],
    ['a PINGREQ with a body', 'c0 01 00', 0x81],
    ['a packet that only a broker sends', 'd0 00', 0x82],
    ['a second CONNECT', '10 0d 0004 4d515454 05 02 0000 00 0000', 0x82],
    ['an expiry for a session that had none', 'e0 07 00 05 1100000001', 0x82],
  ])('%s', async (_, bytes, reason) => {
    const broker = await startMqtt();
    const [client, other] = [await logIn(broker), await subscriber(broker, '#')];
    client.socket.write(hex(bytes));
    expect([await client.farewell(), await other.leftOver()]).toEqual([reason, []]);
  });

  test('whatever its bytes are', async () => {
    const broker = await startMqtt();
    const bytes = fc.array(fc.oneof(fc.nat(3), fc.nat(255)), { maxLength: 20 });
    const headers = fc.oneof(fc.constantFrom(0x10, 0x32, 0x40, 0x82, 0xa2, 0xe0), fc.nat(255));
    const property = fc.asyncProperty(headers, bytes, async (header, body) => {
      const client = await logIn(broker);
      client.socket.end(Buffer.of(header, body.length, ...body));
      // These two would be a fault of the broker.
      expect([0x80, 0x83]).not.toContain(await client.farewell());
    });
    await fc.assert(property, fuzzing.runs(200));
    await expect.poll(() => broker.footprint().connections).toBe(0);
  });
});

describe('a connection', () => {
  test.each([
    ['an unknown level', 4, '10 0c 0004 4d515454 06 02 0000 0000', [{ returnCode: 1 }]],
    ['another protocol', 4, '10 0c 0004 48545450 04 02 0000 0000', []],
    ['a user name that no flag announces', 4, '10 0f 0004 4d515454 04 02 0000 0000 000161', []],
    ['no CONNECT', 4, 'c0 00', []],
    ['a CONNECT of megabytes', 4, '10 ff ff 7f', []],
    [
      'extended authentication',
      5,
      '10 11 0004 4d515454 05 02 0000 04 15000178 0000',
      [{ reasonCode: 0x8c }],
    ],
  ])('that starts with %s is refused', async (_, version, bytes, answers) => {
    const client = dial(await startMqtt(), version);
    client.socket.write(hex(bytes));
    await client.closed;
    expect(client.packets).toMatchObject(answers);
  });

  test('ends if it stalls before its login or inside a packet, but may idle', async () => {
    const broker = await startMqtt();
    const mute = dial(broker);
    const [stalled, idle] = [await logIn(broker), await logIn(broker)];
    stalled.socket.write(hex('c0 00 30 10 0001'));
    await stalled.take('pingresp');
    await broker.clock.advance(31_000);
    expect([await mute.farewell(), await stalled.farewell()]).toEqual([undefined, 0x8d]);
    await idle.ping();
  });

  test('has all that it sent handled, though it never waited for an answer', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, '#');
    const packets = [
      { cmd: 'connect', clientId: 'hasty', will: { topic: 't', payload: 'will' } },
      { cmd: 'publish', topic: 't', payload: 'last words' },
      { cmd: 'disconnect' },
    ];
    dial(broker, 4).socket.end(Buffer.concat(packets.map((one) => mqttPacket.generate(one))));
    expect([await watcher.texts(1), await watcher.leftOver()]).toEqual([['last words'], []]);
  });

  test('is listed with its keep-alive, and hears whether an operator or a stop ends it', async () => {
    const broker = await startMqtt();
    const closed = await logIn(broker, { keepalive: 45 });
    expect((await broker.command('list_connections', 'timeout')).rows).toEqual([{ timeout: 45 }]);
    await broker.command('close_all_connections', 'before the shutdown');
    const stopped = await logIn(broker);
    await broker.close();
    expect([await closed.farewell(), await stopped.farewell()]).toEqual([0x98, 0x8b]);
  });

  test('carries a message of megabytes', async () => {
    const client = await subscriber(await startMqtt(), 't');
    const payload = Buffer.alloc(5_000_000, 'abcdefg');
    await client.publish('t', payload);
    expect((await client.receive()).payload.equals(payload)).toBe(true);
  });
});

test('packets are framed the same however the stream is cut', () => {
  const sizes = fc.array(fc.nat(400), { minLength: 1 });
  const steps = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 });
  const property = fc.property(sizes, fc.oneof(steps, fc.constant([1])), (sizes, steps) => {
    const packets = sizes.map((size) =>
      mqttPacket.generate({ cmd: 'publish', topic: 't', payload: Buffer.alloc(size, size) }),
    );
    const stream = Buffer.concat(packets);
    const framer = new Framer(1000);
    const framed = [];
    for (let at = 0, turn = 0; at < stream.length; turn++) {
      const chunk = stream.subarray(at, at + steps[turn % steps.length]);
      at += chunk.length;
      framer.push(chunk);
      while (framer.next())
        framed.push([framer.header, framer.bytes(framer.end - framer.at).toString('hex')]);
    }
    expect(framed).toEqual(
      packets.map((packet, index) => [
        packet[0],
        packet.subarray(-3 - sizes[index]).toString('hex'),
      ]),
    );
  });
  fc.assert(property, fuzzing.runs(200));
});

test('a tree matches topics and filters as the specification does, from either side', () => {
  const path = (...names) =>
    fc.array(fc.constantFrom('a', '', '$s', ...names), { minLength: 1, maxLength: 3 });
  const topics = fc.uniqueArray(path().map((levels) => levels.join('/')));
  const filters = fc.uniqueArray(
    fc
      .tuple(path('+'), fc.nat(4))
      .map(([levels, at]) => (at > 2 ? levels : [...levels.slice(0, at), '#']).join('/')),
  );
  function matches(filter, topic) {
    if (/^[+#]/.test(filter) && topic.startsWith('$')) return false;
    const source = filter.replaceAll('$', '\\$').replaceAll('+', '[^/]*');
    return new RegExp(`^${source.replace('/#', '(/.*)?').replace('#', '.*')}$`).test(topic);
  }
  function treeOf([removed, ...kept]) {
    const tree = new TopicTree();
    for (const one of [removed ?? '', ...kept]) tree.set(one, one);
    tree.delete(removed ?? '');
    return [tree, kept];
  }
  const property = fc.property(
    topics.map(treeOf),
    filters.map(treeOf),
    ([byTopic, topics], [byFilter, filters]) => {
      for (const topic of topics) {
        const expected = filters.filter((filter) => matches(filter, topic));
        expect(byFilter.filtersMatching(topic).sort()).toEqual(expected.sort());
      }
      for (const filter of filters) {
        const expected = topics.filter((topic) => matches(filter, topic));
        const found = [...byTopic.topicsMatching(filter)].filter((one) => one !== undefined);
        expect(found.sort()).toEqual(expected.sort());
      }
    },
  );
  fc.assert(property, fuzzing.runs(200));
});

test('a search of topics can rest at each level, and misses none that stays meanwhile', () => {
  const tree = new TopicTree();
  const topics = Array.from({ length: 100 }, (_, n) => `r/${n}/v`);
  for (const topic of topics) tree.set(topic, topic);
  expect([...tree.topicsMatching('r/+/none')].length).toBeGreaterThan(topics.length);
  const found = [];
  for (const topic of tree.topicsMatching('r/#')) {
    if (topic === undefined) continue;
    found.push(topic);
    tree.delete(topic);
    tree.delete(topics.pop());
  }
  expect(found).toEqual(topics);
});
