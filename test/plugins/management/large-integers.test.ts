import { expect, test } from 'vitest';
import { decodeJson, encodeJson } from 'warrenmq';
import { drain, put, scratchDirectory, startBroker } from '../../support/broker.js';
import { basic, message, setUp, taking } from './client.js';

const ID = 1_541_815_603_606_036_481n;
const LONG_MAX = 2n ** 63n - 1n;
const long = (value) => ({ '!': 'long', value });

/** A client of the API that rounds nothing. */
const exactApi = (broker) => async (method, path, value) => {
  const { host, port } = broker.address('http');
  const body = Buffer.isBuffer(value) ? value : encodeJson(value);
  const headers = { authorization: basic('guest') };
  const response = await fetch(`http://${host}:${port}/api/${path}`, { method, headers, body });
  const text = await response.text();
  if (!response.ok) throw new Error(`${response.status} ${text}`);
  return text === '' ? undefined : decodeJson(text);
};

async function setUpExact() {
  const { broker, ch } = await setUp();
  await ch.assertQueue('q');
  return { broker, ch, call: exactApi(broker) };
}

test('bindings to neighbouring integers route, are explained and are deleted apart', async () => {
  const { broker, ch, call } = await setUpExact();
  const path = 'bindings/v/e/amq.headers/q/q';
  for (const id of [ID, ID + 1n]) await call('POST', path, { arguments: { id } });
  const [first] = await call('GET', path);
  await call('DELETE', `${path}/${first.properties_key}`);
  expect(await call('GET', path)).toMatchObject([{ arguments: { id: ID + 1n } }]);
  for (const id of [ID, ID + 1n]) {
    ch.publish('amq.headers', '', Buffer.from(`${id}`), { headers: { id: long(id) } });
  }
  await ch.waitForConfirms();
  expect(await drain(ch, 'q')).toEqual([`${ID + 1n}`]);
  const explain = (id) =>
    broker.command('explain_route', '-p', 'v', '--headers', `{"id":${id}}`, 'amq.headers');
  expect((await explain(ID)).data.queues).toEqual([]);
  expect((await explain(ID + 1n)).text).toContain(`{"id":${ID + 1n}} -> queue 'q'`);
});

test('headers and the timestamp keep their digits through publishing and fetching', async () => {
  const { call } = await setUpExact();
  const properties = { timestamp: ID, headers: { id: ID, nested: [{ least: -LONG_MAX - 1n }] } };
  await call('POST', 'exchanges/v/amq.default/publish', message('q', 'a', properties));
  expect(await call('POST', 'queues/v/q/get', taking())).toMatchObject([{ properties }]);
});

test('an integer that no field can hold is refused', async () => {
  const { call } = await setUpExact();
  const sent = message('q', 'a', { headers: { id: LONG_MAX + 2n } });
  await expect(call('POST', 'exchanges/v/amq.default/publish', sent)).rejects.toThrow(
    /^400 .*9223372036854775809 does not fit/,
  );
});

test.each([
  ['--header', `id=${ID}`],
  ['--headers', `{"id":${ID}}`],
])('a delete with %s removes one message, and none of its neighbours', async (...filter) => {
  const { broker, ch } = await setUpExact();
  for (const step of [-1n, 0n, 1n]) {
    await put(ch, 'q', [`${step}`], { headers: { id: long(ID + step) } });
  }
  await broker.command('delete_messages', '-p', 'v', 'q', ...filter);
  expect(await drain(ch, 'q')).toEqual(['-1', '1']);
});

test('queues sort by an argument that is a number in one and a bigint in another', async () => {
  const { call } = await setUpExact();
  for (const [name, n] of Object.entries({ a: LONG_MAX, b: 1, c: ID, q2: 1e30 })) {
    await call('PUT', `queues/v/${name}`, { durable: true, arguments: { n } });
  }
  const rows = await call('GET', 'queues/v?sort=arguments.n');
  expect(rows.map(({ name }) => name)).toEqual(['q', 'b', 'c', 'a', 'q2']);
});

test('definitions keep every digit through an import, a restart and an export', async () => {
  const vhost = '/';
  const definition = { 'max-length': LONG_MAX };
  const file = {
    global_parameters: [{ name: 'ids', value: [ID, `${ID}`] }],
    parameters: [
      { vhost, component: 'vhost-limits', name: 'limits', value: { 'max-queues': LONG_MAX } },
    ],
    policies: [{ vhost, name: 'p', pattern: '^q', priority: ID, definition }],
    queues: [{ vhost, name: 'q', arguments: { 'x-max-length-bytes': LONG_MAX } }],
  };
  const config = { data: scratchDirectory(), plugins: { management: {} } };
  const first = await startBroker(config);
  await exactApi(first)('POST', 'definitions', file);
  await exactApi(first)('PUT', 'user-limits/guest/max-channels', { value: LONG_MAX });
  await first.close();
  expect(await exactApi(await startBroker(config))('GET', 'definitions')).toMatchObject({
    ...file,
    users: [{ limits: { 'max-channels': LONG_MAX } }],
  });
});

test('the lower of a policy and an operator policy holds, whichever is a bigint', async () => {
  const { call } = await setUpExact();
  const policy = (length, bytes) => ({
    pattern: '^q',
    definition: { 'max-length': length, 'max-length-bytes': bytes },
  });
  await call('PUT', 'policies/v/p', policy(2, LONG_MAX));
  await call('PUT', 'operator-policies/v/p', policy(LONG_MAX, 100));
  expect((await call('GET', 'queues/v/q')).effective_policy_definition).toEqual(
    policy(2, 100).definition,
  );
});

test('a body may have a byte order mark, and one in another encoding is refused', async () => {
  const { call } = await setUpExact();
  const file = '{"queues": [{"name": "grün"}]}';
  await expect(call('POST', 'definitions/v', Buffer.from(file, 'latin1'))).rejects.toThrow(
    'not UTF-8',
  );
  await call('POST', 'definitions/v', Buffer.from(`\ufeff${file}`));
  expect((await call('GET', 'queues/v')).map(({ name }) => name)).toEqual(['grün', 'q']);
});
