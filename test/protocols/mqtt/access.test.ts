import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { dial, lasting, logIn, startMqtt, subscriber, WireClient } from './client.js';

const all = { configure: '.*', write: '.*', read: '.*' };
const own = '^devices\\.{client_id}\\.';
const users = {
  device: {
    password: 'secret',
    permissions: { '/': all },
    topicPermissions: { '/': { 'amq.topic': { write: own, read: own } } },
  },
  plant: {
    password: 'secret',
    permissions: { '/': all },
    topicPermissions: { '/': { 'amq.topic': { write: '^plant\\.1', read: '^plant\\.1' } } },
  },
  sender: { password: 'secret', permissions: { '/': { write: '.*' } } },
  noConfigure: { password: 'secret', permissions: { '/': { ...all, configure: '' } } },
  noWrite: { password: 'secret', permissions: { '/': { ...all, write: '' } } },
  noQueueRead: { password: 'secret', permissions: { '/': { ...all, read: '^amq' } } },
  noExchangeRead: { password: 'secret', permissions: { '/': { ...all, read: '^mqtt' } } },
  tenant: { password: 'secret', permissions: { north: all } },
};
const plugins = { 'auth-internal': { vhosts: ['north'], users } };
const as = (username, fields) => ({ username, password: 'secret', ...fields });

/** A broker whose MQTT clients seem to be the given peer, and a way to dial it. */
async function behindPeer(options, peer, parameters = {}) {
  let accept;
  const door = {
    name: 'door',
    setup(ctx) {
      const ends = { address: '192.0.2.1', port: 1, localAddress: '192.0.2.2', localPort: 2 };
      accept = (socket) => ctx.protocols.get('mqtt').accept(socket, { ...ends, ...peer });
    },
  };
  const broker = await startMqtt(options, { plugins, use: [door] });
  for (const [name, value] of Object.entries(parameters)) {
    await broker.command('set_global_parameter', name, JSON.stringify(value));
  }
  const server = createServer((socket) => accept(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = new WireClient(connect(server.address().port, '127.0.0.1'));
  await once(server, 'connection');
  server.close();
  return client;
}

describe('a login', () => {
  const sender = { username: 'sender', password: 'secret' };

  test.each([
    [{}, true, 0],
    [{}, false, 0x86],
    [{ anonymous: false }, true, 0x86],
    [{ anonymous: sender }, false, 0x86],
    [{ anonymous: { ...sender, from: 'anywhere' } }, false, 0],
  ])('without credentials, given %j and loopback %s, gets %i', async (options, loopback, code) => {
    expect(await (await behindPeer(options, { loopback })).login()).toBe(code);
  });

  test.each([
    [{ certificateLogin: 'common-name' }, 'sender', 0],
    [{ certificateLogin: 'common-name' }, 'stranger', 0x86],
    [{}, 'sender', 0x86],
  ])('by certificate, given %j and the name %s, gets %i', async (options, name, code) => {
    const certificateNames = { 'common-name': name };
    const peer = { loopback: false, secure: true, certificate: {}, certificateNames };
    expect(await (await behindPeer(options, peer)).login()).toBe(code);
  });

  test.each([
    [{ username: 'sender' }, 4],
    [as('tenant'), 5],
    [as('south:tenant'), 4],
    [as('north:tenant'), 0],
  ])('with %j gets %i', async (fields, code) => {
    expect(await dial(await startMqtt({}, { plugins }), 4).login(fields)).toBe(code);
  });

  test.each([
    [{}, 0x87],
    [{ mqtt_default_vhosts: { tenant: 'north' }, mqtt_port_to_vhost_mapping: { 2: '/' } }, 0],
    [{ mqtt_default_vhosts: { other: '/' }, mqtt_port_to_vhost_mapping: { 2: 'north' } }, 0],
    [{ mqtt_default_vhosts: 'nonsense', mqtt_port_to_vhost_mapping: { 3: 'north' } }, 0x87],
  ])('finds its vhost by the global parameters %j, and gets %i', async (parameters, code) => {
    const peer = { certificate: {}, certificateNames: { 'common-name': 'tenant' } };
    const client = await behindPeer({ certificateLogin: 'common-name' }, peer, parameters);
    expect(await client.login()).toBe(code);
  });

  test('to another vhost meets neither its client ids nor its retained messages', async () => {
    const broker = await startMqtt({}, { plugins });
    const first = await logIn(broker, { clientId: 'c' });
    await first.publish('t', 'x', { retain: true });
    const second = await subscriber(broker, '#', {}, as('north:tenant', { clientId: 'c' }));
    expect([await first.leftOver(), await second.leftOver()]).toEqual([[], []]);
  });
});

describe('a user without the right', () => {
  const deniedSubscribers = ['noConfigure', 'noWrite', 'noQueueRead', 'noExchangeRead'];

  test.each(deniedSubscribers)('such as %s cannot subscribe in any way', async (user) => {
    const broker = await startMqtt({}, { plugins });
    const publisher = await logIn(broker);
    await publisher.publish('t', 'kept', { retain: true });
    for (const [filter, qos, login, code] of [
      ['t', 0, {}, 0x87],
      ['t', 2, lasting('c'), 0x87],
      ['$share/g/t', 1, {}, 0x87],
      ['t', 1, { version: 4 }, 0x80],
    ]) {
      const client = await logIn(broker, as(user, login));
      expect(await client.subscribe(filter, { qos })).toBe(code);
      await client.closed;
      expect(client.packets.filter(({ cmd }) => cmd === 'publish')).toEqual([]);
    }
    expect(await publisher.publish('t', 'x')).toBe(0x10);
  });

  test.each(deniedSubscribers.slice(1))('such as %s cannot join a group', async (user) => {
    const broker = await startMqtt({ disconnectOnUnauthorized: false }, { plugins });
    const member = await subscriber(broker, '$share/g/t');
    const intruder = await logIn(broker, as(user));
    expect(await intruder.subscribe('$share/g/t')).toBe(0x87);
    expect(await intruder.unsubscribe('$share/g/t')).toBe(0x11);
    for (const text of 'ab') await member.publish('t', text);
    expect([await member.texts(2), await intruder.leftOver()]).toEqual([['a', 'b'], []]);
  });

  test.each([4, 5])('at level %i cannot publish, retain or leave a will', async (version) => {
    const broker = await startMqtt({}, { plugins });
    const will = { topic: 't', payload: 'will', retain: true };
    const watcher = await subscriber(broker, '#');
    for (const qos of [0, 1, 2]) {
      const client = await logIn(broker, as('noWrite', { version, will }));
      client.post('t', 'x', { qos, retain: true });
      await client.closed;
      expect(client.packets).toMatchObject(version === 5 ? [{ reasonCode: 0x87 }] : []);
    }
    await expect.poll(() => broker.footprint().connections).toBe(1);
    await watcher.subscribe('t');
    expect(await watcher.leftOver()).toEqual([]);
  });
});

describe('topic permissions', () => {
  const device = (fields) => as('device', { clientId: 'd.1', ...fields });

  test('know the client id, and a breach ends the connection', async () => {
    const broker = await startMqtt({}, { plugins });
    const client = await subscriber(broker, 'devices/d.1/+', {}, device());
    await client.publish('devices/d.1/state', 'mine');
    expect(await client.texts(1)).toEqual(['mine']);
    client.post('devices/d.2/state', 'theirs');
    expect(await client.farewell()).toBe(0x87);
    const again = await logIn(broker, device());
    expect([await again.subscribe('#'), await again.farewell()]).toEqual([0x87, 0x87]);
  });

  test.each([
    ['d', 'devices/d.1/state', false],
    ['d', 'devices/d.1/d', false],
    ['d.1', 'devices/d/1/state', false],
    ['d/1', 'devices/d.1/state', false],
    ['d', 'devices/d/d.1', true],
    ['d', 'devices.d.state', true],
    ['devices', 'devices/devices/devices.txt', true],
  ])('take a name only as whole levels: %s and %s', async (clientId, topic, allowed) => {
    const broker = await startMqtt({ disconnectOnUnauthorized: false }, { plugins });
    const watcher = await subscriber(broker, '#');
    const will = { topic, payload: 'will' };
    const client = await logIn(broker, device({ clientId, will }));
    const reasons = [await client.publish(topic, 'x'), await client.subscribe(topic)];
    expect(reasons).toEqual(allowed ? [0, 1] : [0x87, 0x87]);
    // The connection that takes over comes after the will.
    await (await logIn(broker, { clientId })).publish('end', 'end');
    const expected = allowed ? ['x', 'will', 'end'] : ['end'];
    expect(await watcher.texts(expected.length)).toEqual(expected);
  });

  test('that spell out a dotted topic hold, though it resembles a name', async () => {
    const broker = await startMqtt({}, { plugins });
    const client = await subscriber(broker, 'plant.1/#', {}, as('plant'));
    await client.publish('plant.1/state', 'x');
    expect(await client.texts(1)).toEqual(['x']);
  });

  test('cover retained messages, both ways', async () => {
    const broker = await startMqtt({ disconnectOnUnauthorized: false }, { plugins });
    await (await logIn(broker)).publish('secret', 'kept', { retain: true });
    const client = await logIn(broker, device());
    expect(await client.publish('secret', 'forged', { retain: true })).toBe(0x87);
    await client.publish('secret', '', { qos: 0, retain: true });
    expect([await client.subscribe('secret'), await client.leftOver()]).toEqual([0x87, []]);
    expect(await (await subscriber(broker, 'secret')).texts(1)).toEqual(['kept']);
  });

  test.each([0, 10])('cover a will with a delay of %i', async (willDelayInterval) => {
    const broker = await startMqtt({}, { plugins });
    const watcher = await subscriber(broker, '#');
    for (const topic of ['secret', 'devices/d.1/will']) {
      const will = { topic, payload: topic, retain: true, properties: { willDelayInterval } };
      const client = await logIn(broker, device({ ...lasting('d.1'), will }));
      await client.disconnect({ reasonCode: 0x04 });
      await broker.clock.advance(11_000);
    }
    expect(await watcher.texts(1)).toEqual(['devices/d.1/will']);
    expect(await (await subscriber(broker, 'secret')).leftOver()).toEqual([]);
  });

  test('cover what waits in a session that another user resumes', async () => {
    const broker = await startMqtt({}, { plugins });
    const first = await subscriber(broker, 'secret', { qos: 2 }, lasting('d.1'));
    await first.subscribe('devices/d.1/#');
    for (const qos of [1, 2]) await first.publish('secret', 'secret', { qos });
    await first.publish('devices/d.1/a', 'open');
    const second = await logIn(broker, device(lasting('d.1')));
    expect([await second.texts(1), await second.leftOver()]).toEqual([['open'], []]);
  });
});

test.each([true, false])('a session cannot be taken without rights (clean: %s)', async (clean) => {
  const broker = await startMqtt({}, { plugins });
  const owner = await subscriber(broker, 't', {}, lasting('c'));
  expect(await dial(broker).login(as('sender', { ...lasting('c'), clean }))).toBe(0x87);
  await owner.publish('t', 'still here');
  expect(await owner.texts(1)).toEqual(['still here']);
});
