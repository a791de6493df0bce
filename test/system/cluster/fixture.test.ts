import { readFileSync } from 'node:fs';
import mqtt from 'mqtt';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { collect, drain, openChannel, publish, put, setUp, texts } from '../../support/broker.js';
import { Postgres } from '../../support/postgres.mjs';

// Every later version must open these dumps. Never write them anew: add others beside them.
// `lone` is of a node that was stopped, and `cluster` of two nodes that were killed.
const FIXTURES = new URL('../../fixtures/postgres-1/', import.meta.url);
const WRITTEN = Date.parse('2026-01-01T00:00:00Z');
const MINUTE = 60_000;

let server: Postgres;
beforeAll(async () => {
  server = await Postgres.start();
});
afterAll(() => server.remove());

/** A broker on a restored dump, five minutes after that was written. */
async function open(dump, more) {
  const database = await server.createDatabase();
  await server.query(readFileSync(new URL(`${dump}.sql`, FIXTURES), 'utf8'), database);
  vi.useFakeTimers({ toFake: ['Date'], now: WRITTEN + 5 * MINUTE, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const used = { mqtt: {}, 'delayed-message': {}, deduplication: {} };
  const plugins = { 'storage-postgres': { url: server.url(database) }, ...used, ...more };
  return setUp({ node: 'a', plugins });
}

async function expectMessages({ ch }) {
  const first = await ch.get('orders', { noAck: true });
  expect(`${first.content}`).toBe('shared by two queues');
  expect(first.fields).toMatchObject({ exchange: 'events', routingKey: 'order.new' });
  expect(first.properties).toMatchObject({
    contentType: 'text/plain',
    messageId: 'm1',
    headers: { audited: true, bytes: Buffer.of(0, 255) },
  });
  expect(await drain(ch, 'orders')).toEqual(['', 'last']);
  expect(await drain(ch, 'audit')).toEqual(['shared by two queues']);
  expect(await drain(ch, 'größe')).toEqual(['high', 'low']);
  const { content, properties } = await ch.get('quorum', { noAck: true });
  expect([`${content}`, properties.headers['x-delivery-count']]).toEqual(['returned twice', 2]);
}

async function expectTopology({ broker, ch }) {
  await publish(ch, 'events', 'order.paid', 'routed', { headers: { audited: true } });
  for (const queue of ['orders', 'audit']) expect(await drain(ch, queue)).toEqual(['routed']);
  await ch.assertExchange('events', 'topic', { alternateExchange: 'amq.fanout' });
  for (const queue of ['passing', 'deleted']) {
    await expect((await openChannel(broker)).checkQueue(queue)).rejects.toThrow(/NOT_FOUND/);
  }
}

async function expectPolicies({ ch }) {
  await put(ch, 'limited', ['three']);
  expect(await drain(ch, 'limited')).toEqual(['two', 'three']);
  // Both queues are classic. Their policies have `delivery-limit`, for `queues` and for `all`.
  for (const queue of ['poison', 'toxic']) {
    let deliveries = 0;
    for (let message = await ch.get(queue); message; message = await ch.get(queue)) {
      expect(++deliveries).toBeLessThanOrEqual(2);
      ch.nack(message);
    }
    expect(deliveries).toBe(2);
  }
  await expect.poll(() => drain(ch, 'dead')).toEqual(['poison']);
  await put(ch, 'toxic', 'abc');
  expect(await drain(ch, 'toxic')).toEqual(['b', 'c']);
}

async function expectUsersAndSettings({ broker }) {
  const alice = await openChannel(broker, { user: 'alice', password: 'secret', vhost: 'shop' });
  await alice.assertQueue('alice.inbox');
  await expect(alice.assertQueue('other')).rejects.toThrow(/ACCESS_REFUSED/);
  for (const [command, shown] of Object.entries({
    list_users: /alice.*monitoring/,
    'list_topic_permissions -p shop': /alice.*amq\.topic/,
    'list_user_limits --user alice': /max-connections\W+7/,
    'list_vhost_limits -p shop': /max-queues\W+9/,
    'list_vhosts name description': /shop.*Orders/,
    'list_operator_policies -p shop': /message-ttl\W+86400000/,
    list_global_parameters: /region.*north/,
  })) {
    expect(JSON.stringify(await broker.command(...command.split(' ')))).toMatch(shown);
  }
}

async function expectSeenIds({ ch }) {
  for (const messageId of ['seen', 'new']) await put(ch, 'once', [messageId], { messageId });
  expect(await drain(ch, 'once')).toEqual(['new']);
}

async function expectMqttState({ broker }) {
  const login = { username: 'guest', password: 'guest', clientId: 'sensor', clean: false };
  const sensor = mqtt.connect({ ...broker.address('mqtt'), ...login, reconnectPeriod: 0 });
  onTestFinished(() => sensor.endAsync(true));
  const received = [];
  sensor.on('message', (_, payload) => received.push(`${payload}`));
  await expect.poll(() => received).toEqual(['while away']);
  await sensor.subscribeAsync('status/#');
  await expect.poll(() => received).toEqual(['while away', 'retained']);
  await sensor.publishAsync('commands/stop', 'still subscribed', { qos: 1 });
  await expect.poll(() => received.slice(2)).toEqual(['still subscribed']);
  await sensor.endAsync();
}

async function expectDelayedMessage({ broker, ch }) {
  const due = await collect(ch, 'due');
  await broker.clock.advance(45 * MINUTE);
  await ch.checkQueue('due');
  expect(due).toEqual([]);
  await broker.clock.advance(15 * MINUTE);
  await expect.poll(() => texts(due)).toEqual(['delayed']);
}

const CLUSTER = { cluster: { secret: 'ours', shards: 4 } };

test.each([
  ['lone', 'a lone node', {}],
  ['lone', 'a cluster', CLUSTER],
  ['cluster', 'a cluster', CLUSTER],
])('the %s dump of schema 1 opens whole in %s', async (dump, _, plugins) => {
  const opened = await open(dump, plugins);
  await expectMessages(opened);
  await expectTopology(opened);
  await expectPolicies(opened);
  await expectUsersAndSettings(opened);
  await expectSeenIds(opened);
  await expectMqttState(opened);
  await expectDelayedMessage(opened);
});
