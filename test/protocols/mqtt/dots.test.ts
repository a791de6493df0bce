import { describe, expect, test } from 'vitest';
import { openChannel, publish, scratchDirectory } from '../../support/broker.js';
import { lasting, logIn, startMqtt, subscriber } from './client.js';

describe.each([
  ['a.b', 'a.b', 'a/b'],
  ['a/b', 'a/b', 'a.b'],
  ['a.b/#', 'a.b/c', 'a/b/c'],
  ['+/a.b/+', 'x/a.b/y', 'x/a/b/y'],
  ['$share/g/a.b', 'a.b', 'a/b'],
])('the filter %s gets %s and not %s', (filter, own, other) => {
  test.each([0, 1, 2])('live and retained, at QoS %i', async (qos) => {
    const broker = await startMqtt();
    const publisher = await logIn(broker, { version: 4 });
    await publisher.publish(other, 'retained', { qos, retain: true });
    const client = await subscriber(broker, filter, { qos });
    await publisher.publish(other, 'live', { qos });
    await publisher.publish(own, 'own', { qos });
    expect(await client.receive()).toMatchObject({ topic: own, text: 'own' });
  });

  test.each([0, 5])('as a will with a delay of %i', async (willDelayInterval) => {
    const broker = await startMqtt();
    const client = await subscriber(broker, filter);
    const witness = await subscriber(broker, other);
    const will = { topic: other, payload: 'will', qos: 1, properties: { willDelayInterval } };
    await (await logIn(broker, { ...lasting('c'), will })).disconnect({ reasonCode: 4 });
    await broker.clock.advance(6000);
    await witness.receive();
    await witness.publish(own, 'own');
    expect(await client.texts(1)).toEqual(['own']);
  });

  test('in a stored session', async () => {
    const data = scratchDirectory();
    const first = await startMqtt({}, { data });
    await (await subscriber(first, filter, {}, lasting('c'))).disconnect();
    await (await logIn(first)).publish(other, 'before');
    await first.close();
    const second = await startMqtt({}, { data });
    const publisher = await logIn(second);
    await publisher.publish(other, 'after');
    await publisher.publish(own, 'own');
    expect(await (await logIn(second, lasting('c'))).texts(1)).toEqual(['own']);
  });
});

test('a filter with dots takes its routing key from AMQP, between MQTT messages', async () => {
  const broker = await startMqtt();
  const client = await subscriber(broker, 'a.b');
  const ch = await openChannel(broker);
  for (const text of 'xy') {
    await client.publish('a/b', 'mqtt');
    await publish(ch, 'amq.topic', 'a.b', text, { persistent: true });
  }
  expect(await client.texts(2)).toEqual(['x', 'y']);
});

test('a client with both filters gets each topic once', async () => {
  const client = await subscriber(await startMqtt(), 'a.b');
  await client.subscribe('a/b', { qos: 0 });
  for (const topic of ['a/b', 'a.b']) await client.publish(topic, 'x');
  expect(await client.leftOver()).toMatchObject([
    { topic: 'a/b', qos: 0 },
    { topic: 'a.b', qos: 1 },
  ]);
});

test("an operator's binding of the queue brings only what it matches", async () => {
  const broker = await startMqtt();
  const client = await subscriber(broker, '+/a.b', {}, lasting('c'));
  await (await openChannel(broker)).bindQueue('mqtt-subscription-cqos1', 'amq.topic', 'bound.#');
  for (const topic of ['other/a/b', 'bound/a/b']) await client.publish(topic, topic);
  expect(await client.texts(1)).toEqual(['bound/a/b']);
});
