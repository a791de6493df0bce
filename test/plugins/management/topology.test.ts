import { expect, test } from 'vitest';
import { drain, put } from '../../support/broker.js';
import { apiOf, basic, message, setUp, taking } from './client.js';

test('queues and exchanges are made once, read back, and must be declared alike', async () => {
  const { api, ch } = await setUp();
  const settings = { durable: true, auto_delete: false, arguments: { 'x-max-length': 5 } };
  const name = 'a/b %25?é';
  for (const kind of ['queues', 'exchanges']) {
    const path = `${kind}/v/${encodeURIComponent(name)}`;
    expect([
      await api.status('PUT', path, settings),
      await api.status('PUT', path, settings),
    ]).toEqual([201, 204]);
    expect(await api.get(path)).toMatchObject({ name, ...settings });
    expect((await api.call('PUT', path, { durable: 'false' })).json.reason).toMatch(/inequivalent/);
    if (kind === 'queues') await ch.assertQueue(name, settings);
    expect([await api.status('DELETE', path), await api.status('DELETE', path)]).toEqual([
      204, 404,
    ]);
  }
});

test('a vhost at its limit of connections can still be put in order', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('q');
  await put(ch, 'q', 'ab');
  await api.put('vhost-limits/v/max-connections', { value: 0 });
  expect(await api.status('DELETE', 'queues/v/q?if-empty=true')).toBe(400);
  await api.delete('queues/v/q/contents');
  await api.delete('queues/v/q?if-empty=true');
});

test('bindings that differ in key or arguments each have an address', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('q');
  const bindings = [
    {},
    { routing_key: '~' },
    { routing_key: 'a b/*.#' },
    { arguments: { a: 1, b: [2] } },
    { arguments: { a: 2 } },
  ];
  for (const [kind, destination] of [
    ['q', 'q'],
    ['e', 'amq.fanout'],
  ]) {
    const base = `bindings/v/e/amq.headers/${kind}`;
    const locations = [];
    for (const binding of bindings) {
      locations.push((await api.call('POST', `${base}/${destination}`, binding)).headers.location);
    }
    const into =
      kind === 'q' ? 'queues/v/q/bindings' : 'exchanges/v/amq.fanout/bindings/destination';
    expect(await api.get(into)).toHaveLength(kind === 'q' ? 6 : 5);
    for (const [index, location] of locations.entries()) {
      expect(await api.get(`${base}/${location}`)).toMatchObject(bindings[index]);
      await api.delete(`${base}/${location}`);
    }
    expect(await api.get('exchanges/v/amq.headers/bindings/source')).toEqual([]);
  }
});

test('a binding is also found by its key as listed, not encoded again', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('q');
  const path = 'bindings/v/e/amq.topic/q/q';
  for (const key of ['a.#', 'a b/*']) await ch.bindQueue('q', 'amq.topic', key);
  for (const { properties_key } of await api.get(path))
    await api.delete(`${path}/${properties_key}`);
  expect(await api.get(path)).toEqual([]);
});

test('a protected vhost cannot be deleted, here or where its definitions are imported', async () => {
  const [from, to] = [await setUp(), await setUp()];
  await from.api.post('vhosts/v/deletion/protection');
  await from.api.put('vhosts/v', { description: 'still protected' });
  await to.api.post('definitions', await from.api.get('definitions'));
  expect(await from.api.status('DELETE', 'vhosts/v')).toBe(412);
  await from.api.delete('vhosts/v/deletion/protection');
  await from.api.delete('vhosts/v');

  const command = (name) => to.api.post('commands', { argv: [name, 'v'] });
  await expect(command('delete_vhost')).rejects.toThrow('protected from deletion');
  await command('disable_vhost_deletion_protection');
  await command('delete_vhost');
});

test('a hash that the API has made logs its user in', async () => {
  const { broker, api } = await setUp();
  const { ok } = await api.get('auth/hash_password/a%2Fb');
  await api.put('users/ann', { password_hash: ok, tags: 'management' });
  expect(await apiOf(broker, 'ann', 'a/b').get('whoami')).toMatchObject({ name: 'ann' });
});

test('a consumer is listed with its node and its time-out', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('q', { arguments: { 'x-consumer-timeout': 90_000 } });
  await ch.consume('q', () => {});
  const [{ name: node }] = await api.get('nodes');
  expect(await api.get('consumers')).toMatchObject([
    { consumer_timeout: 90_000, channel_details: { node } },
  ]);
});

test('a message keeps its properties and bytes between HTTP and AMQP', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('q');
  const properties = {
    delivery_mode: 2,
    timestamp: 7,
    app_id: 'app',
    headers: { a: [1.5, { b: null }] },
  };
  const binary = { ...message('q', '/wAB', properties), payload_encoding: 'base64' };
  expect(await api.post('exchanges/v//publish', binary)).toEqual({ routed: true });

  const [shown] = await api.post('queues/v/q/get', taking('ack_requeue_true', { truncate: '2' }));
  expect(shown).toMatchObject({
    properties,
    payload: '/wA=',
    payload_encoding: 'base64',
    payload_bytes: 3,
  });
  expect(await ch.get('q')).toMatchObject({
    content: Buffer.of(255, 0, 1),
    properties: { deliveryMode: 2, appId: 'app', headers: properties.headers },
  });
});

test('a message that is refused says why', async () => {
  const { api, ch } = await setUp();
  await ch.assertQueue('full', { maxLength: 0, overflow: 'reject-publish' });
  await ch.assertExchange('inner', 'fanout', { internal: true });
  const publish = (body, exchange = 'amq.default') =>
    api.status('POST', `exchanges/v/${exchange}/publish`, body);
  expect(await publish(message('full', ''))).toBe(400);
  expect(await publish(message('k', '', { user_id: 'another' }))).toBe(400);
  expect(await publish(message('k', '', { priority: 256 }))).toBe(400);
  expect(await publish(message('k', '', { type: 'x'.repeat(256) }))).toBe(400);
  expect(await publish({ ...message('k', '!'), payload_encoding: 'base64' })).toBe(400);
  expect(await publish(message('k', ''), 'inner')).toBe(400);
  expect(await publish(message('k', ''), 'none')).toBe(404);
  expect(await api.get('connections')).toHaveLength(1);
});

test.each([
  ['ack_requeue_true', ['a', 'b', 'c'], []],
  ['reject_requeue_true', ['a', 'b', 'c'], []],
  ['ack_requeue_false', ['c'], []],
  ['reject_requeue_false', ['c'], ['a', 'b']],
])('getting with %s leaves %j, and dead-letters %j', async (ackmode, left, dead) => {
  const { api, ch } = await setUp();
  await ch.assertQueue('dead');
  await ch.assertQueue('q', { deadLetterExchange: '', deadLetterRoutingKey: 'dead' });
  await put(ch, 'q', 'abc');
  const taken = await api.post('queues/v/q/get', taking(ackmode, { count: 2 }));
  expect(taken.map(({ payload }) => payload)).toEqual(['a', 'b']);
  expect(await drain(ch, 'q')).toEqual(left);
  await expect.poll(async () => (await ch.checkQueue('dead')).messageCount).toBe(dead.length);
});

test('listings are filtered, sorted by any field, paged and narrowed', async () => {
  const { api, ch } = await setUp();
  for (const [name, bodies] of Object.entries({
    'Job.1': 'ab',
    'job.2': '0123456789',
    'job.x': '',
    other: 'a',
  })) {
    await ch.assertQueue(name);
    await put(ch, name, bodies);
  }
  const page = async (query) => (await api.get(`queues?${query}`)).items.map(({ name }) => name);
  expect(await page('page=1&name=JOB&sort=messages&sort_reverse=true')).toEqual([
    'job.2',
    'Job.1',
    'job.x',
  ]);
  expect(await page('page=2&page_size=3&sort=message_stats.publish')).toEqual(['job.2']);
  expect(await page('page=1&use_regex=true&name=^job.(?!x)')).toEqual(['Job.1', 'job.2']);
  expect(await page('page=1&name=nothing')).toEqual([]);
  expect(await api.get('queues/v/other?columns=name,message_stats.publish,__proto__.x')).toEqual({
    name: 'other',
    message_stats: { publish: 1 },
  });
  for (const query of [
    'page=0',
    'page=x',
    'page=2',
    'page=1&page_size=501',
    'page=1&use_regex=true&name=(',
  ]) {
    expect(await api.status('GET', `queues?${query}`), query).toBe(400);
  }
});

test('policies, parameters, limits and permissions are set, read and deleted', async () => {
  const { api, addUser } = await setUp();
  await addUser('ann', '', null);
  expect(await api.names('users/without-permissions')).toEqual(['ann']);
  const policy = { pattern: '^a', definition: { 'max-length': 1 }, priority: 2 };
  const things = {
    'policies/v/p': policy,
    'operator-policies/v/p': policy,
    'global-parameters/g': { value: [null] },
    'parameters/vhost-limits/v/limits': { value: { 'max-queues': 3 } },
    'permissions/v/ann': { configure: 'a', write: 'b', read: 'c' },
    'vhosts/w': { description: 'another' },
  };
  for (const [path, body] of Object.entries(things)) {
    expect(
      [await api.status('PUT', path, body), await api.status('PUT', path, body)],
      path,
    ).toEqual([201, 204]);
    expect(await api.get(path)).toMatchObject(body);
    await api.delete(path);
    expect([await api.status('GET', path), await api.status('DELETE', path)], path).toEqual([
      404, 404,
    ]);
  }
  for (const exchange of ['a', 'b'])
    await api.put('topic-permissions/v/ann', { exchange, write: '', read: '' });
  await api.delete('topic-permissions/v/ann/a');
  expect(await api.get('users/ann/topic-permissions')).toMatchObject([{ exchange: 'b' }]);
  await api.put('user-limits/ann/max-channels', { value: 2 });
  expect(await api.get('user-limits')).toEqual([{ user: 'ann', value: { 'max-channels': 2 } }]);
  await api.post('users/bulk-delete', { users: ['ann', 'nobody'] });
  expect(await api.names('users')).toEqual(['guest']);
});

test('an empty definitions file is refused, and does not pass for an import', async () => {
  const { broker } = await setUp();
  const url = `http://127.0.0.1:${broker.address('http').port}/api/definitions`;
  const headers = { authorization: basic('guest') };
  const response = await fetch(url, { method: 'POST', headers, body: '' });
  expect([response.status, (await response.json()).reason]).toEqual([400, 'the body is empty']);
});

test('definitions move to another broker as an uploaded file', async () => {
  const [from, to] = [await setUp(), await setUp()];
  await from.ch.assertQueue('q');
  const body = new FormData();
  body.set('file', new Blob([JSON.stringify(await from.api.get('definitions'))]));
  const url = `http://127.0.0.1:${to.broker.address('http').port}/api/definitions`;
  const { status } = await fetch(url, {
    method: 'POST',
    body,
    headers: { authorization: basic('guest') },
  });
  expect([status, await to.api.names('queues')]).toEqual([204, ['q']]);
});
