import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { startBroker } from '../../support/broker.js';
import { apiOf, basic, message, setUp } from './client.js';

test.each([
  [{ origin: 'https://other.example' }],
  [{ origin: 'null' }],
  [{ origin: 'http://127.0.0.1:1' }],
  [{ 'sec-fetch-site': 'cross-site' }],
  [{ 'sec-fetch-site': 'same-site' }],
])('a request that a browser makes for another site does nothing: %j', async (headers) => {
  const { api } = await setUp({}, { plugins: { tracing: {} } });
  expect(await api.status('PUT', 'queues/v/q', {}, headers)).toBe(403);
  expect(await api.status('PUT', 'tracing/v', {}, headers)).toBe(403);
  expect(await api.get('queues')).toEqual([]);
});

test('the own site is let in, also behind a proxy', async () => {
  const { broker, api } = await setUp();
  const origin = `http://127.0.0.1:${broker.address('http').port}`;
  const proxied = { origin: 'https://mq.example', 'sec-fetch-site': 'same-origin' };
  expect(await api.status('PUT', 'queues/v/a', {}, { origin })).toBe(201);
  expect(await api.status('PUT', 'queues/v/b', {}, proxied)).toBe(201);
});

test('a trusted site gets CORS headers, and no other does', async () => {
  const origin = 'https://ops.example';
  const { api } = await setUp({ corsOrigins: [origin] });
  const allowed = async (method, headers) => {
    const response = await api.call(method, 'overview', undefined, headers);
    return [response.status, response.headers['access-control-allow-origin']];
  };
  expect(await allowed('OPTIONS', { origin, authorization: '' })).toEqual([204, origin]);
  expect(await allowed('GET', { origin, 'sec-fetch-site': 'cross-site' })).toEqual([200, origin]);
  expect(await allowed('OPTIONS', { origin: 'https://other.example' })).toEqual([403, undefined]);
});

test('a site that points its name at loopback cannot log in as guest', async () => {
  const { api, addUser } = await setUp();
  const user = await addUser('ann', 'management');
  expect(await api.status('GET', 'whoami', undefined, { host: 'other.example' })).toBe(401);
  expect(await user.status('GET', 'whoami', undefined, { host: 'other.example' })).toBe(200);
  expect(await api.status('GET', 'whoami', undefined, { host: 'localhost:1' })).toBe(200);
});

test('responses cannot be framed, run no foreign script and set no cookie', async () => {
  const { api } = await setUp();
  for (const path of ['overview', 'nothing', 'queues/%ZZ']) {
    const { headers } = await api.call('GET', path);
    expect(headers['content-security-policy'], path).toMatch(
      /default-src 'none'.*ancestors 'none'/,
    );
    expect(headers['x-frame-options']).toBe('DENY');
    expect(headers).not.toHaveProperty('set-cookie');
  }
});

test('a refused login is challenged, unless a page asks not to be', async () => {
  const { broker } = await setUp();
  const challenge = async (headers) =>
    (await apiOf(broker, 'nobody').call('GET', 'whoami', undefined, headers)).headers[
      'www-authenticate'
    ];
  expect(await challenge({ authorization: 'Bearer x' })).toMatch(/^Basic /);
  expect(await challenge({ 'x-requested-with': 'fetch' })).toBeUndefined();
});

test('bad requests get a JSON error that names the cause', async () => {
  const { api } = await setUp();
  const refusal = async (...request) => {
    const { status, json } = await api.call(...request);
    return `${status} ${json.reason}`;
  };
  expect(await refusal('PUT', 'queues/v/q', '{oops')).toMatch(/^400 not_json/);
  expect(await refusal('PUT', 'queues/v/q', 'null')).toMatch(/^400 the queue: /);
  expect(await refusal('PUT', 'queues/v/q', { durable: 3 })).toMatch(/^400 .*durable/);
  expect(await refusal('PUT', `queues/v/${'q'.repeat(256)}`)).toMatch(/^400 .*255/);
  expect(await refusal('PUT', 'queues/none/q')).toBe('404 vhost_not_found');
  expect(await refusal('GET', 'queues/%ZZ')).toMatch(/^400 /);
  expect(await refusal('POST', 'overview')).toMatch(/^405 /);
  const deep = `{"arguments":${'{"a":'.repeat(50_000)}1${'}'.repeat(50_001)}`;
  expect(await refusal('PUT', 'queues/v/q', deep)).toMatch(/^400 /);
  expect(await api.get('queues')).toEqual([]);
});

test('JSON is read under any content type', async () => {
  const { api } = await setUp();
  for (const type of ['application/x-www-form-urlencoded', 'text/plain', 'application/json']) {
    expect(
      await api.status('PUT', 'queues/v/q', { durable: true }, { 'content-type': type }),
    ).toBeLessThan(300);
  }
});

test('a body past its limit is refused by its stated length, before it is sent', async () => {
  const { api } = await setUp({ maxBodySize: 3_000_000 });
  const stating = async (method, path, length) =>
    (await api.call(method, path, undefined, { 'content-length': length })).json.reason;
  expect(await stating('PUT', 'queues/v/q', 2_000_000)).toMatch(/limit of 1048576 bytes/);
  expect(await stating('POST', 'definitions', 3_000_001)).toMatch(/limit of 3000000 bytes/);
  await api.post('exchanges/v/amq.default/publish', message('q', 'x'.repeat(2_000_000)));
});

test('a body of no stated length is cut off at the limit, and a stranger’s is not read', async () => {
  const { broker, api } = await setUp({ maxBodySize: 2000 });
  const endless = async (password) => {
    const headers = { authorization: basic('guest', password) };
    const sending = request({
      ...broker.address('http'),
      method: 'POST',
      path: '/api/definitions',
      headers,
    });
    sending.on('error', () => {}).write(' '.repeat(3000));
    const [response] = await once(sending, 'response');
    const { reason } = await json(response);
    sending.destroy();
    return reason;
  };
  expect(await endless('guest')).toMatch(/limit of 2000 bytes/);
  expect(await endless('wrong')).toBe('Not_Authorized');
  expect(await api.status('GET', 'overview')).toBe(200);
});

test('a client that never finishes its headers is hung up on', async () => {
  const { broker } = await setUp({}, { limits: { handshakeTimeout: 1500 } });
  const socket = connect(broker.address('http')).resume();
  socket.write('GET /api/overview HTTP/1.1\r\n');
  await once(socket, 'close');
});

test('disabling the plugin leaves nothing behind, and enabling brings it back', async () => {
  const broker = await startBroker();
  const before = broker.footprint();
  for (let round = 0; round < 2; round++) {
    await broker.enable('rabbitmq_management');
    await apiOf(broker).get('overview');
    await broker.disable('management');
    expect(broker.footprint()).toEqual(before);
  }
});
