import { expect, test } from 'vitest';
import { drain, put } from '../../support/broker.js';
import { bodies, connectStomp, setUpStomp } from '../../support/stomp.js';

test.each([
  ['auto', []],
  ['client', ['3']],
  ['client-individual', ['1', '3']],
])('with ack:%s, acknowledging the second of three leaves %j', async (ack, left) => {
  const { client, ch } = await setUpStomp();
  await client.send('/queue/q', '123');
  await client.subscribe('/queue/q', { ack });
  const [, second] = await client.messages(3);
  if (second.headers.ack) await client.request('ACK', { id: second.headers.ack });
  await client.request('DISCONNECT');
  expect(await drain(ch, 'q')).toEqual(left);
});

test("a cumulative ack leaves the connection's other subscriptions alone", async () => {
  const { client, ch } = await setUpStomp();
  for (const id of 'ab') {
    await client.subscribe(`/queue/${id}`, { id, ack: 'client' });
    await client.send(`/queue/${id}`, [id]);
  }
  await client.request('ACK', { id: (await client.messages(2))[1].headers.ack });
  await client.request('DISCONNECT');
  expect([await drain(ch, 'a'), await drain(ch, 'b')]).toEqual([['a'], []]);
});

test('a message can be acknowledged after UNSUBSCRIBE, but not twice', async () => {
  const { client, ch } = await setUpStomp();
  await client.send('/queue/q', '12');
  await client.subscribe('/queue/q', { ack: 'client' });
  const id = (await client.messages(2))[1].headers.ack;
  await client.request('UNSUBSCRIBE', { id: 's' });
  await client.request('ACK', { id });
  expect((await client.ask('ACK', { id })).body).toMatch(/unknown delivery tag 2/);
  await client.hungUp();
  expect(await drain(ch, 'q')).toEqual([]);
});

test('NACK requeues, and with requeue:false dead-letters', async () => {
  const { client, ch } = await setUpStomp();
  await ch.assertQueue('dead');
  const route = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' };
  await client.subscribe('/queue/q', { ack: 'client-individual', ...route });
  await client.send('/queue/q', 'x');
  await client.request('NACK', { id: (await client.next('MESSAGE')).headers.ack });
  const { headers } = await client.next('MESSAGE');
  expect(headers.redelivered).toBe('true');
  await client.request('NACK', { id: headers.ack, requeue: false });
  await expect.poll(() => drain(ch, 'dead')).toEqual(['x']);
});

test.each(['1.0', '1.1'])(
  'in %s an ack by message-id makes room under prefetch-count',
  async (version) => {
    const { broker, ch } = await setUpStomp();
    const client = await connectStomp(broker, { 'accept-version': version });
    await client.send('/queue/q', '123');
    await client.subscribe('/queue/q', { ack: 'client', 'prefetch-count': 2 });
    const [first] = await client.messages(2);
    expect((await ch.checkQueue('q')).messageCount).toBe(1);
    client.write('ACK', { 'message-id': first.headers['message-id'] });
    expect(bodies(await client.messages(1))).toEqual(['3']);
  },
);

test.each([
  ['COMMIT', [], ['out']],
  ['ABORT', ['1', '2'], []],
])('%s decides the sends and the acks of a transaction together', async (end, left, sent) => {
  const { client, ch } = await setUpStomp();
  await client.send('/queue/in', '12');
  await client.subscribe('/queue/in', { ack: 'client' });
  await client.request('BEGIN', { transaction: 't' });
  client.write('SEND', { destination: '/queue/out', transaction: 't', receipt: 'sent' }, 'out');
  await client.request('ACK', { id: (await client.messages(2))[1].headers.ack, transaction: 't' });
  expect([client.frames, await drain(ch, 'out')]).toEqual([[], []]);
  await client.request(end, { transaction: 't' });
  await client.request('DISCONNECT');
  expect([await drain(ch, 'in'), await drain(ch, 'out')]).toEqual([left, sent]);
  expect(client.frames).toHaveLength(sent.length);
});

test('a SEND in a transaction is routed at the COMMIT, unlike an AMQP publish', async () => {
  const { client } = await setUpStomp();
  await client.request('BEGIN', { transaction: 't' });
  client.write('SEND', { destination: '/topic/t', transaction: 't' }, 'late');
  await client.subscribe('/topic/t');
  await client.request('COMMIT', { transaction: 't' });
  expect(await client.messages(1)).toHaveLength(1);
});

test('receipts come in the order of their frames, and before the error of a later one', async () => {
  const { client } = await setUpStomp();
  client.write('SEND', { destination: '/queue/q', persistent: true, receipt: 1 });
  client.write('BEGIN', { transaction: 't', receipt: 2 });
  client.write('SEND', { destination: '/queue/q', receipt: 3 });
  client.write('SEND', { destination: '/exchange/missing', receipt: 4 });
  await client.hungUp();
  const replies = client.frames.map(({ command, headers }) => command + headers['receipt-id']);
  expect(replies).toEqual(['RECEIPT1', 'RECEIPT2', 'RECEIPT3', 'ERROR4']);
});

test('a message that its queue refuses gets an ERROR in place of its receipt', async () => {
  const { client } = await setUpStomp();
  await client.send('/queue/q', '1', { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
  expect((await client.ask('SEND', { destination: '/queue/q' })).headers.message).toBe(
    'queue_full',
  );
  await client.hungUp();
});

test('a subscriber that stops reading leaves messages in the queue, and gets them later', async () => {
  const { client, ch } = await setUpStomp();
  await client.subscribe('/queue/q');
  client.socket.pause();
  await put(ch, 'q', Array(400).fill(Buffer.alloc(100_000)));
  expect((await ch.checkQueue('q')).messageCount).toBeGreaterThan(0);
  client.socket.resume();
  await expect.poll(() => client.frames.length).toBe(400);
});
