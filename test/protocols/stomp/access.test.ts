import { expect, test } from 'vitest';
import { drain, put } from '../../support/broker.js';
import { connectStomp, setUpStomp } from '../../support/stomp.js';

const all = { configure: '.*', write: '.*', read: '.*' };

/** A queue `q` with one message, and a client whose user has all rights but the given ones. */
async function setUpWith(rights) {
  const users = { ann: { password: 'secret', permissions: { '/': { ...all, ...rights } } } };
  const { broker, ctx, ch } = await setUpStomp({ plugins: { 'auth-internal': { users } } });
  await ch.assertQueue('q');
  for (const exchange of ['amq.topic', 'amq.direct']) await ch.bindQueue('q', exchange, 'k');
  await put(ch, 'q', ['secret']);
  const client = await connectStomp(broker, { login: 'ann', passcode: 'secret' });
  const queues = () => [...ctx.vhosts.get('/').queues.keys()];
  return { client, ch, queues };
}

async function expectRefusal({ client, ch, queues }) {
  await client.hungUp();
  expect(client.frames).toMatchObject([{ headers: { message: 'access_refused' } }]);
  await expect.poll(queues).toEqual(['q']);
  expect(await drain(ch, 'q')).toEqual(['secret']);
}

test.each([
  ['SEND', 'configure', { destination: '/queue/new' }],
  ['SEND', 'write', { destination: '/queue/q' }],
  ['SEND', 'write', { destination: '/amq/queue/q' }],
  ['SEND', 'write', { destination: '/reply-queue/q' }],
  ['SEND', 'write', { destination: '/topic/k' }],
  ['SEND', 'write', { destination: '/exchange/amq.direct/k' }],
  ['SEND', 'configure', { destination: '/amq/queue/q', 'reply-to': '/temp-queue/r' }],
  ['SEND', 'read', { destination: '/amq/queue/q', 'reply-to': '/temp-queue/r' }],
  ['SUBSCRIBE', 'configure', { destination: '/queue/new' }],
  ['SUBSCRIBE', 'write', { destination: '/queue/new', 'x-dead-letter-exchange': 'amq.direct' }],
  ['SUBSCRIBE', 'read', { destination: '/queue/q' }],
  ['SUBSCRIBE', 'read', { destination: '/amq/queue/q' }],
  ['SUBSCRIBE', 'read', { destination: '/reply-queue/q' }],
  ['SUBSCRIBE', 'configure', { destination: '/topic/k' }],
  ['SUBSCRIBE', 'write', { destination: '/topic/k' }],
  ['SUBSCRIBE', 'read', { destination: '/topic/k', durable: true, 'auto-delete': false }],
  ['SUBSCRIBE', 'read', { destination: '/exchange/amq.direct/k' }],
])('%s without the right to %s is refused: %j', async (command, right, headers) => {
  const setting = await setUpWith({ [right]: '' });
  setting.client.write(command, { id: 's', receipt: 'r', ...headers });
  await expectRefusal(setting);
});

test('a subscription cannot read a queue by naming it as its own', async () => {
  const setting = await setUpWith({ read: '^amq' });
  const own = { 'x-queue-name': 'q', durable: true, 'auto-delete': false };
  setting.client.write('SUBSCRIBE', { id: 's', destination: '/topic/k', ...own });
  await expectRefusal(setting);
});

test('a transaction with a forbidden SEND commits nothing', async () => {
  const setting = await setUpWith({ write: '^amq\\.default$' });
  const transaction = 't';
  setting.client.write('BEGIN', { transaction });
  setting.client.write('SEND', { destination: '/amq/queue/q', transaction }, 'allowed');
  setting.client.write('SEND', { destination: '/topic/k', transaction }, 'forbidden');
  setting.client.write('COMMIT', { transaction, receipt: 'r' });
  await expectRefusal(setting);
});

test.each(['ACK', 'NACK'])("%s cannot settle another connection's message", async (command) => {
  const { broker, client: holder, ch } = await setUpStomp();
  await holder.subscribe('/queue/q', { ack: 'client' });
  await put(ch, 'q', ['held']);
  const { headers } = await holder.next('MESSAGE');
  const other = await connectStomp(broker);
  const answer = await other.ask(command, { id: headers.ack, requeue: false });
  expect(answer.headers.message).toBe('Subscription not found');
  await holder.request('DISCONNECT');
  expect(await drain(ch, 'q')).toEqual(['held']);
});

test("a SEND cannot bear another user's name", async () => {
  const { client, ch } = await setUpWith({});
  const answer = await client.ask('SEND', { destination: '/queue/q', 'user-id': 'guest' });
  expect([answer.headers.message, await drain(ch, 'q')]).toEqual([
    'precondition_failed',
    ['secret'],
  ]);
});
