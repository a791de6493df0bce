import { once } from 'node:events';
import { expect, test } from 'vitest';
import { drain, openChannel, publish, put, startBroker } from '../../support/broker.js';
import { connectRhea, openReceiver } from './clients.js';

/** Opens the link pair. `request` resolves with the status and the body of the response. */
async function manage(broker, login) {
  const connection = await connectRhea(broker, login);
  const node = { address: '/management' };
  const pair = {
    name: 'pair',
    source: node,
    target: node,
    snd_settle_mode: 1,
    properties: { paired: true },
  };
  const sender = connection.open_sender(pair);
  // rhea finds links by name, so the first must be open before the second takes that name.
  await once(sender, 'sendable');
  const replies = await openReceiver(connection, pair);
  const post = (subject, to, body = null) =>
    sender.send({ message_id: to, subject, to, reply_to: '$me', body });
  async function request(method, path, body) {
    post(method, path, body);
    const [{ message }] = await once(replies, 'message');
    expect(message.correlation_id).toBe(path);
    return [Number(message.subject), message.body];
  }
  return { connection, session: sender.session, post, request };
}

test('a queue is declared, inspected, purged and deleted', async () => {
  const broker = await startBroker();
  const { request } = await manage(broker);
  const wanted = { arguments: { 'x-queue-type': 'quorum', 'x-max-length': 5 } };
  expect((await request('GET', '/queues/a%2Fb'))[0]).toBe(404);
  expect(await request('PUT', '/queues/a%2Fb', wanted)).toMatchObject([
    201,
    { name: 'a/b', type: 'quorum', durable: true, ...wanted },
  ]);
  await put(await openChannel(broker), 'a/b', 'xy');
  expect(await request('PUT', '/queues/a%2Fb', wanted)).toMatchObject([200, { message_count: 2 }]);
  expect(await request('DELETE', '/queues/a%2Fb/messages')).toEqual([200, { message_count: 2 }]);
  expect(await request('DELETE', '/queues/a%2Fb')).toEqual([200, { message_count: 0 }]);
});

test('bindings that differ only in their arguments are deleted one by one', async () => {
  const broker = await startBroker();
  const { request } = await manage(broker);
  const ch = await openChannel(broker);
  await request('PUT', '/exchanges/e%3B1', { type: 'headers' });
  await request('PUT', '/queues/q', {});
  await request('POST', '/bindings', { source: 'amq.fanout', destination_queue: 'q' });
  for (const colour of ['red', 'blue']) {
    const binding = { source: 'e;1', destination_exchange: 'amq.fanout', arguments: { colour } };
    expect((await request('POST', '/bindings', binding))[0]).toBe(204);
  }
  const [, found] = await request('GET', '/bindings?src=e%3B1&dste=amq.fanout&key=');
  await request('DELETE', found.find((one) => one.arguments.colour === 'red').location);
  for (const colour of ['red', 'blue'])
    await publish(ch, 'e;1', '', colour, { headers: { colour } });
  expect(await drain(ch, 'q')).toEqual(['blue']);
});

test('a bad request gets a status and a reason, and the links stay usable', async () => {
  const broker = await startBroker();
  const { request } = await manage(broker);
  const quorum = { 'x-queue-type': 'quorum' };
  const misleading = `/queues/${encodeURIComponent('queue limit in vhost')}`;
  await request('PUT', misleading, {});
  for (const [status, reason, ...bad] of [
    [400, /must be a map/, 'PUT', '/queues/q', 'text'],
    [400, /must be a boolean/, 'PUT', '/queues/q', { durable: 'yes' }],
    [400, /percent-encoded/, 'GET', '/queues/%ff'],
    [400, /255 bytes/, 'PUT', `/exchanges/${'e'.repeat(256)}`, {}],
    [400, /unknown exchange type/, 'PUT', '/exchanges/e', { type: 'none' }],
    [400, /invalid property/, 'PUT', '/queues/q', { exclusive: true, arguments: quorum }],
    [400, /bad binding path/, 'DELETE', '/bindings/src=e'],
    [403, /reserved prefix/, 'PUT', '/queues/amq.q', {}],
    [404, /no operation/, 'GET', '/users'],
    [409, /inequivalent/, 'PUT', '/exchanges/amq.topic', { type: 'fanout' }],
    [409, /inequivalent/, 'PUT', misleading, { auto_delete: true }],
  ]) {
    expect(await request(...bad)).toEqual([status, expect.stringMatching(reason)]);
  }
  await broker.command('set_vhost_limits', '{"max-queues": 1}');
  expect(await request('PUT', '/queues/q', {})).toEqual([403, expect.stringMatching(/limit/)]);
});

test('a renewed token brings its rights, and a refused one closes the connection', async () => {
  const userOf = (token) =>
    /^may-/.test(token)
      ? { name: 'ann', tags: [], configures: token === 'may-configure' }
      : undefined;
  const tokens = {
    name: 'tokens',
    setup(ctx) {
      ctx.auth({
        authenticate: ({ password }) => userOf(password),
        refresh: (_user, token) => userOf(token),
        authorize: (user, { permission }) => permission !== 'configure' || user.configures,
      });
    },
  };
  const broker = await startBroker({ use: [tokens] });
  const login = { username: 'ann', password: 'may-enter' };
  const refused = await manage(broker, login);
  refused.post('PUT', '/queues/q', {});
  await once(refused.session, 'session_error');
  expect(refused.session.error.condition).toBe('amqp:unauthorized-access');

  const { connection, post, request } = await manage(broker, login);
  expect((await request('PUT', '/auth/tokens', Buffer.from('may-configure')))[0]).toBe(204);
  expect((await request('PUT', '/queues/q', {}))[0]).toBe(201);
  post('PUT', '/auth/tokens', Buffer.from('forged'));
  await once(connection, 'connection_error');
  expect(connection.error.description).not.toContain('forged');
});
