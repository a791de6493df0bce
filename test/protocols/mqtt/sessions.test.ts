import { describe, expect, test } from 'vitest';
import { scratchDirectory } from '../../support/broker.js';
import { lasting, logIn, startMqtt, subscriber } from './client.js';

const will = (properties, fields) => ({
  topic: 'will',
  payload: 'gone',
  qos: 1,
  properties,
  ...fields,
});

/** The broker sees a socket close some time after the client does, unless it hangs up itself. */
const leaveWithWill = (client) => client.disconnect({ reasonCode: 0x04 });

describe('a session', () => {
  test('sends what was not acknowledged again, in order and under the same ids', async () => {
    const broker = await startMqtt();
    const first = await subscriber(broker, 't', {}, lasting('c'));
    for (const text of 'abc') await first.publish('t', text);
    await first.receive();
    const sent = (await first.leftOver()).map(({ messageId, payload }) => ({
      messageId,
      payload,
      dup: true,
    }));
    const second = await logIn(broker, lasting('c'));
    expect(await first.farewell()).toBe(0x8e);
    expect(await second.leftOver()).toMatchObject(sent);
  });

  test('gives a message its id again though one before it has expired', async () => {
    const broker = await startMqtt();
    const first = await subscriber(broker, 't', {}, lasting('c'));
    await first.publish('t', 'brief', { properties: { messageExpiryInterval: 5 } });
    await first.publish('t', 'lasting');
    const [, { messageId }] = await first.leftOver();
    await first.disconnect();
    await broker.clock.advance(6000);
    const second = await logIn(broker, lasting('c'));
    expect(await second.receive()).toMatchObject({ text: 'lasting', messageId, dup: true });
  });

  test.each([
    ['ended', (client) => client.unsubscribe('t')],
    ['gone down to QoS 0', (client) => client.subscribe('t', { qos: 0 })],
  ])('completes a delivery whose subscription has %s', async (_, change) => {
    const broker = await startMqtt();
    const first = await subscriber(broker, 't', {}, lasting('c'));
    await first.publish('t', 'begun');
    const { messageId } = await first.take('publish');
    await change(first);
    const second = await logIn(broker, lasting('c'));
    expect(await second.receive()).toMatchObject({ text: 'begun', qos: 1, dup: true, messageId });
  });

  test('is discarded by a clean start', async () => {
    const broker = await startMqtt();
    await subscriber(broker, 't', {}, lasting('c'));
    const client = await logIn(broker, { ...lasting('c'), clean: true });
    expect([client.connack.sessionPresent, await client.publish('t', 'x')]).toEqual([false, 0x10]);
  });

  test('goes to exactly one of many clients that come at once', async () => {
    const broker = await startMqtt();
    const logins = Array.from({ length: 20 }, (_, index) =>
      subscriber(broker, 't', {}, { ...lasting('c'), clean: index % 3 === 0 }).catch(() => {}),
    );
    const clients = await Promise.all(logins);
    await expect.poll(() => clients.filter((one) => one && !one.socket.closed).length).toBe(1);
    expect(broker.footprint().connections).toBe(1);
  });

  test('lasts no longer than the config allows, and a DISCONNECT can shorten that', async () => {
    const broker = await startMqtt({ maxSessionExpiry: 100 });
    const client = await logIn(broker, lasting('long'));
    expect(client.connack.properties.sessionExpiryInterval).toBe(100);
    await client.disconnect();
    await (await logIn(broker, lasting('short'))).disconnect({
      properties: { sessionExpiryInterval: 10 },
    });
    const present = async (id) => {
      const again = await logIn(broker, lasting(id));
      await again.disconnect();
      return again.connack.sessionPresent;
    };
    await broker.clock.advance(11_000);
    expect([await present('short'), await present('long')]).toEqual([false, true]);
    await broker.clock.advance(101_000);
    expect(await present('long')).toBe(false);
  });

  test('can have a client id of any length, or be given one', async () => {
    const broker = await startMqtt();
    const long = await subscriber(broker, 't', {}, lasting('c'.repeat(60_000)));
    const given = await logIn(broker, { clientId: '', clean: true });
    await given.publish('t', 'x');
    expect(await long.texts(1)).toEqual(['x']);
    expect(given.connack.properties.assignedClientIdentifier).toBeTruthy();
  });

  test('outlives a disabling, which leaves nothing else behind', async () => {
    const broker = await startMqtt({ enabled: false }, { data: scratchDirectory() });
    const before = broker.footprint();
    await broker.enable('mqtt');
    const client = await subscriber(broker, 'v1.0', {}, { ...lasting('c'), keepalive: 60 });
    await client.publish('v1.0', 'x', { retain: true });
    await broker.disable('mqtt');
    expect(await client.farewell()).toBe(0x98);
    expect(broker.footprint()).toEqual(before);
    await broker.enable('mqtt');
    expect(await (await logIn(broker, lasting('c'))).texts(1)).toEqual(['x']);
    expect(await (await subscriber(broker, '#')).texts(1)).toEqual(['x']);
  });
});

describe('QoS 2', () => {
  test('publishes once what is sent again before PUBREL, on any connection', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, 't');
    for (const dup of [false, true]) {
      const client = await logIn(broker, lasting('c'));
      client.post('t', 'once', { qos: 2, messageId: 7, dup });
      client.post('t', 'once', { qos: 2, messageId: 7, dup: true });
      await client.take('pubrec');
      await client.take('pubrec');
    }
    const client = await logIn(broker, lasting('c'));
    for (const reasonCode of [0, 0x92]) {
      client.send({ cmd: 'pubrel', messageId: 7 });
      expect(await client.take('pubcomp')).toMatchObject({ reasonCode });
    }
    await client.publish('t', 'next', { qos: 2, messageId: 7 });
    expect(await watcher.texts(2)).toEqual(['once', 'next']);
  });

  test('resumes each delivery at the step that it had reached', async () => {
    const broker = await startMqtt();
    const first = await subscriber(broker, 't', { qos: 2 }, lasting('c'));
    for (const text of 'ab') await first.publish('t', text, { qos: 2 });
    const [a, b] = [await first.take('publish'), await first.take('publish')];
    first.send({ cmd: 'pubrec', messageId: a.messageId });
    await first.take('pubrel');
    const second = await logIn(broker, lasting('c'));
    expect(await second.leftOver()).toMatchObject([
      { cmd: 'pubrel', messageId: a.messageId },
      { cmd: 'publish', messageId: b.messageId, payload: b.payload, dup: true },
    ]);
  });

  test('is sent again in its first order among QoS 1 messages, on each connection', async () => {
    const broker = await startMqtt();
    const publisher = await logIn(broker);
    const first = await subscriber(broker, 't', { qos: 2 }, lasting('c'));
    const sent = [];
    for (const qos of [2, 1, 2, 2, 1, 1, 2]) {
      await publisher.publish('t', `${sent.length}`, { qos });
      const { messageId, payload } = await first.take('publish');
      sent.push({ qos, messageId, payload, dup: true });
    }
    for (let round = 0; round < 2; round++) {
      const next = await logIn(broker, lasting('c'));
      for (const packet of sent) expect(await next.take('publish')).toMatchObject(packet);
    }
    const narrow = await logIn(broker, lasting('c', { receiveMaximum: 2 }));
    expect(await narrow.texts(7)).toEqual([...'0123456']);
  });

  test('is sent again though a QoS 1 message ahead of it has expired', async () => {
    const broker = await startMqtt();
    const first = await subscriber(broker, 't', { qos: 2 }, lasting('c'));
    await first.publish('t', 'brief', { properties: { messageExpiryInterval: 5 } });
    await first.publish('t', 'lasting', { qos: 2 });
    for (const _ of 'ab') await first.take('publish');
    await first.disconnect();
    await broker.clock.advance(6000);
    expect(await (await logIn(broker, lasting('c'))).texts(1)).toEqual(['lasting']);
  });
});

describe('a will', () => {
  test('is published, with its properties, when the client breaks the protocol', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, 'will');
    const properties = { contentType: 'text/plain', userProperties: { a: '1' } };
    (await logIn(broker, { will: will(properties) })).post('a/#', 'x');
    expect(await watcher.receive()).toMatchObject({ text: 'gone', properties });
  });

  test('is published when the keep-alive runs out, and not before', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, 'will');
    const client = await logIn(broker, { will: will(), keepalive: 100 });
    for (let round = 0; round < 3; round++) {
      await broker.clock.advance(120_000);
      await client.ping();
    }
    await broker.clock.advance(150_000);
    expect([await client.farewell(), await watcher.texts(1)]).toEqual([0x8d, ['gone']]);
  });

  test('comes before anything from the connection that takes over', async () => {
    const broker = await startMqtt();
    await logIn(broker, { clientId: 'c', will: will({}, { retain: true }) });
    await (await logIn(broker, { clientId: 'c' })).publish('will', 'back', { retain: true });
    expect(await (await subscriber(broker, 'will')).texts(1)).toEqual(['back']);
  });

  test('with a delay is called off by a client that returns in time', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, 'will');
    await leaveWithWill(
      await logIn(broker, { ...lasting('c'), will: will({ willDelayInterval: 60 }) }),
    );
    await logIn(broker, lasting('c'));
    await broker.clock.advance(61_000);
    expect(await watcher.leftOver()).toEqual([]);
  });

  test('with a delay is published when the session ends sooner, and expires from then', async () => {
    const broker = await startMqtt();
    const watcher = await subscriber(broker, 'will');
    const delayed = will({ willDelayInterval: 9000, messageExpiryInterval: 100 });
    await leaveWithWill(await logIn(broker, { ...lasting('c'), will: delayed }));
    await broker.clock.advance(500_000);
    expect(await watcher.leftOver()).toEqual([]);
    await broker.clock.advance(100_000);
    expect((await watcher.receive()).properties.messageExpiryInterval).toBeGreaterThan(50);
  });
});

describe('retained messages', () => {
  test('reach a wildcard subscription, however many there are', async () => {
    const broker = await startMqtt({ qos0Backlog: 1024 * 1024 });
    const publisher = await logIn(broker);
    const payload = Buffer.alloc(2000);
    for (let n = 0; n < 3000; n++) publisher.post(`r/${n}/v`, payload, { qos: 0, retain: true });
    await publisher.publish('r/0/other', 'x', { retain: true });
    const packets = await (await subscriber(broker, 'r/+/v', { qos: 0 })).leftOver();
    await expect.poll(() => packets.filter(({ retain }) => retain).length).toBe(3000);
  });

  test('follow the retain handling of the subscription', async () => {
    const client = await logIn(await startMqtt());
    await client.publish('t', 'x', { retain: true });
    const counts = [];
    for (const [filter, rh] of [
      ['t', 1],
      ['t', 1],
      ['t', 0],
      ['+', 2],
    ]) {
      await client.subscribe(filter, { rh });
      counts.push((await client.leftOver()).length);
    }
    expect(counts).toEqual([1, 1, 2, 2]);
  });

  test('keep their flag for a subscription that asks for it as published', async () => {
    const client = await subscriber(await startMqtt(), 't', { rap: true });
    await client.publish('t', 'x', { retain: true });
    await client.publish('t', 'x');
    expect((await client.leftOver()).map(({ retain }) => retain)).toEqual([true, false]);
  });

  test('count down to their expiry, and then go', async () => {
    const broker = await startMqtt();
    const properties = { messageExpiryInterval: 1000 };
    await (await logIn(broker)).publish('t', 'x', { retain: true, properties });
    await broker.clock.advance(400_000);
    const early = await (await subscriber(broker, 't')).receive();
    expect(early.properties.messageExpiryInterval).toBeLessThanOrEqual(600);
    await broker.clock.advance(600_000);
    expect(await (await subscriber(broker, 't')).leftOver()).toEqual([]);
  });
});
