import { expect, test } from 'vitest';
import { authContract } from 'warrenmq/testing';
import { logIn as logInOverMqtt } from '../../protocols/mqtt/client.js';
import { connect, failureOf, openChannel, publish, startBroker } from '../../support/broker.js';
import { PASSWORD, startAuthServer } from './auth-server.js';

const ada = { user: 'ada', password: PASSWORD };
const tags = 'management monitoring';

async function setUp(options = {}, plugins = {}) {
  const auth = await startAuthServer();
  const broker = await startBroker({
    plugins: { ...plugins, 'auth-http': { ...auth.options, ...options } },
  });
  return { auth, broker };
}

authContract(test, {
  plugin: 'auth-http',
  config: async () => ({ plugins: { 'auth-http': (await startAuthServer()).options } }),
  username: 'ada',
  password: PASSWORD,
  allowed: [{ vhost: '/' }, { vhost: '/', kind: 'queue', name: 'q', permission: 'read' }],
  refused: [{ vhost: 'v' }, { vhost: '/', kind: 'exchange', name: 'secret', permission: 'write' }],
});

test.for(['GET', 'post'])("by %s it asks RabbitMQ's four questions, each once", async (method) => {
  const { auth, broker } = await setUp({ method });
  for (const ch of [await openChannel(broker, ada), await openChannel(broker, ada)]) {
    for (const body of 'ab') await publish(ch, 'amq.topic', 'a.b', body);
  }
  const who = { username: 'ada', tags, vhost: '/' };
  const what = { ...who, name: 'amq.topic', permission: 'write' };
  const variables = { 'variable_map.username': 'ada', 'variable_map.vhost': '/' };
  expect(auth.asked).toEqual([
    ['user', { username: 'ada', password: PASSWORD }],
    ['vhost', { ...who, ip: '127.0.0.1' }],
    ['resource', { ...what, resource: 'exchange' }],
    ['topic', { ...what, resource: 'topic', routing_key: 'a.b', ...variables }],
  ]);
});

test('an MQTT client is asked about with its id, and the HTTP API honours the tags', async () => {
  const { auth, broker } = await setUp({}, { mqtt: {}, management: {} });
  await logInOverMqtt(broker, { clientId: 'pump', username: 'ada', password: PASSWORD });
  expect(auth.asked.slice(0, 2)).toMatchObject([
    ['user', { client_id: 'pump', vhost: '/' }],
    ['vhost', { client_id: 'pump' }],
  ]);
  const headers = { authorization: `Basic ${Buffer.from(`ada:${PASSWORD}`).toString('base64')}` };
  const api = `http://127.0.0.1:${broker.address('http').port}/api`;
  expect((await fetch(`${api}/nodes`, { headers })).status).toBe(200);
  expect((await fetch(`${api}/users`, { headers })).status).toBe(401);
});

test('what the server denies is refused', async () => {
  const { broker } = await setUp();
  await broker.command('add_vhost', 'v');
  await expect(connect(broker, { user: 'ada' })).rejects.toThrow('403');
  await expect(connect(broker, { ...ada, vhost: 'v' })).rejects.toThrow();
  await expect((await openChannel(broker, ada)).assertQueue('secret')).rejects.toThrow('403');
  const ch = await openChannel(broker, ada);
  ch.publish('amq.topic', 'secret.plan', Buffer.of());
  expect((await failureOf(ch)).message).toContain("topic 'secret.plan'");
});

test.for([
  ['another status', (response) => response.writeHead(500).end('allow')],
  ['a redirection', (response) => response.writeHead(302, { location: '/user' }).end('allow')],
  ['another word', (response) => response.end('allowance exceeded')],
  ['nothing', (response) => response.end()],
  ['too much', (response) => response.end('allow '.repeat(100_000))],
  ['a broken connection', (response) => response.destroy()],
  ['half an answer', (response) => response.write('allow') || true],
  ['silence', () => true],
])('%s from the server lets nobody in, and is not remembered', async ([, answer]) => {
  const { auth, broker } = await setUp({ timeout: 1000 });
  auth.intercept = answer;
  await expect(connect(broker, ada)).rejects.toThrow('403');
  auth.intercept = (response) => response.end('\ufeffAllow\r\n');
  await expect.poll(() => connect(broker, ada).then(Boolean)).toBe(true);
});

test('a connection that the server has dropped while idle is replaced', async () => {
  const { auth, broker } = await setUp();
  const ch = await openChannel(broker, ada);
  auth.intercept = (response) => {
    auth.intercept = undefined;
    return response.destroy();
  };
  expect(await ch.assertQueue('q')).toMatchObject({ queue: 'q' });
});

test('a slow answer delays only the client that waits for it', async () => {
  const { auth, broker } = await setUp({ timeout: 60_000 });
  const waiting = [];
  auth.intercept = (response, _, { name }) => name === 'slow' && waiting.push(response);
  const slow = (await openChannel(broker, ada)).assertQueue('slow');
  await expect.poll(() => waiting.length).toBe(1);
  await (await openChannel(broker, ada)).assertQueue('quick');
  waiting[0].end('allow');
  expect(await slow).toMatchObject({ queue: 'slow' });
});

test("the broker's own users need no server", async () => {
  const { auth, broker } = await setUp();
  auth.stop();
  await (await openChannel(broker)).assertQueue('secret');
  await expect(connect(broker, ada)).rejects.toThrow('403');
});

test('a right that is withdrawn ends with the cache, also for a connected publisher', async () => {
  const { auth, broker } = await setUp({ cacheTtl: 600_000 });
  const ch = await openChannel(broker, ada);
  await publish(ch, 'amq.direct', '', 'a');
  auth.intercept = (response) => response.end('deny');
  expect(await publish(await openChannel(broker, ada), 'amq.direct', '', 'b')).toBe('ack');
  await broker.clock.advance(600_000);
  await expect(connect(broker, ada)).rejects.toThrow('403');
  ch.publish('amq.direct', '', Buffer.of());
  expect((await failureOf(ch)).code).toBe(403);
});

test('it does not start without the addresses', async () => {
  const plugins = { 'auth-http': { userPath: 'auth.internal/user' } };
  await expect(startBroker({ plugins })).rejects.toThrow(/userPath.*http or https URL/);
});
