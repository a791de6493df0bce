import { once } from 'node:events';
import { connect as dial } from 'node:net';
import mqtt from 'mqtt';
import { describe, expect, onTestFinished, test } from 'vitest';
import { drain, openChannel, put, startBroker } from '../support/broker.js';
import { connectTo, LISTENERS, sample } from '../support/clients.js';
import { connectStomp, connectStompJs, webSocketUrl } from '../support/stomp.js';
import { logIn } from './mqtt/client.js';

const plugins = Object.fromEntries(LISTENERS.map((name) => [name, {}]));

describe.each(LISTENERS)('a message published through %s', (from) => {
  test.each(LISTENERS)('reaches %s with its topic, bytes and properties', async (to) => {
    const broker = await startBroker({ plugins });
    const messages = await (await connectTo(broker, to)).subscribe('shop.*.paid');
    const publisher = await connectTo(broker, from);
    await publisher.publish(sample('shop.7.sent'));
    await publisher.publish(sample('shop.7.paid'));
    await expect.poll(() => messages).toEqual([sample('shop.7.paid')]);
  });
});

test.each(LISTENERS)('topic permissions apply through %s', async (listener) => {
  const ann = {
    password: 'secret',
    permissions: { '/': { configure: '.*', write: '.*', read: '.*' } },
    topicPermissions: { '/': { 'amq.topic': { write: '^{username}\\.', read: '^news\\.' } } },
  };
  const broker = await startBroker({
    plugins: { ...plugins, 'auth-internal': { users: { ann } } },
  });
  const asAnn = () =>
    connectTo(broker, listener, { login: { username: 'ann', password: 'secret' } });
  const everything = await (await connectTo(broker, 'amqp')).subscribe('#');
  await expect((await asAnn()).subscribe('bob.#')).rejects.toThrow();
  await expect((await asAnn()).publish(sample('bob.mail'))).rejects.toThrow();
  await (await asAnn()).subscribe('news.#');
  await (await asAnn()).publish(sample('ann.mail'));
  await expect.poll(() => everything).toEqual([sample('ann.mail')]);
});

test('a header named __proto__ is only a header, between STOMP and MQTT too', async () => {
  const broker = await startBroker({ plugins });
  const header = { ['__proto__']: 'x', constructor: 'y' };
  const [stomp, wire] = await Promise.all([connectStomp(broker), logIn(broker)]);
  await stomp.subscribe('/topic/t');
  await wire.subscribe('t');
  await stomp.send('/topic/t', ['from STOMP'], header);
  await wire.publish('t', 'from MQTT', { qos: 1, properties: { userProperties: header } });
  for (const { headers } of await stomp.messages(2)) {
    expect(Object.entries(headers)).toEqual(expect.arrayContaining(Object.entries(header)));
  }
  for (const { properties } of [await wire.receive(), await wire.receive()]) {
    expect(Object.entries(properties.userProperties)).toEqual(Object.entries(header));
  }
});

describe('disabling a protocol', () => {
  async function startWith(listener) {
    const broker = await startBroker();
    await broker.enable(listener);
    return { broker, ch: await openChannel(broker) };
  }

  test.each(LISTENERS.slice(1))('%s closes its own listener and connections', async (listener) => {
    const broker = await startBroker();
    const bystander = await connectTo(broker, 'amqp');
    const before = broker.footprint();
    await broker.enable(listener);
    const { host, port } = broker.address(listener);
    const client = await connectTo(broker, listener);
    await client.subscribe('#');
    await broker.disable(listener);
    await client.closed;
    await expect(once(dial(port, host), 'connect')).rejects.toThrow(/ECONNREFUSED/);
    await bystander.publish(sample('still.here'));
    await expect.poll(() => broker.footprint()).toEqual(before);
  });

  test.each(['stomp', 'mqtt'])('web-%s leaves the clients on TCP connected', async (carried) => {
    const { broker } = await startWith(carried);
    await broker.enable(`web-${carried}`);
    const stays = await connectTo(broker, carried);
    const goes = await connectTo(broker, `web-${carried}`);
    await broker.disable(`web-${carried}`);
    await goes.closed;
    await stays.publish(sample('still.here'));
  });

  test.each(['stomp', 'web-stomp'])('%s requeues what was not acknowledged', async (listener) => {
    const { broker, ch } = await startWith(listener);
    await ch.assertQueue('q');
    await put(ch, 'q', 'ab');
    const client = await connectStompJs(broker, { listener });
    await new Promise((resolve) => client.subscribe('/queue/q', resolve, { ack: 'client' }));
    await broker.disable(listener);
    expect(await drain(ch, 'q')).toEqual(['a', 'b']);
  });

  test.each(['mqtt', 'web-mqtt'])(
    '%s keeps what a session had not acknowledged',
    async (listener) => {
      const { broker } = await startWith(listener);
      const resume = () => {
        const url = webSocketUrl(broker, listener);
        const options = { clientId: 'c', clean: false, reconnectPeriod: 0 };
        const client = mqtt.connect(listener === 'mqtt' ? url.replace('ws', 'mqtt') : url, options);
        onTestFinished(() => client.endAsync(true));
        return client.on('error', () => {});
      };
      const first = resume();
      first.handleMessage = () => {};
      await first.subscribeAsync('a', { qos: 1 });
      const delivered = once(first, 'message');
      await (await connectTo(broker, 'amqp')).publish(sample('a'));
      await delivered;
      await broker.disable(listener);
      await broker.enable(listener);
      expect((await once(resume(), 'message'))[1]).toEqual(sample('a').body);
    },
  );
});
