import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { GetLimiter } from 'warrenmq';
import { PeerServer } from '../../../plugins/cluster/forwarding/peer-server.js';
import { collect, drain, openChannel, publish, put, texts } from '../../support/broker.js';
import { declareOn, holderOf, numbers, TestCluster } from './cluster.js';

/** Three nodes, of which the second holds the queue 'jobs'. */
async function setUp(options) {
  const nodes = await new TestCluster().start('abc');
  await declareOn(nodes[1], 'jobs', options);
  return nodes;
}

test('messages keep their order and their bytes from one node, through the holder, to a third', async () => {
  const [a, , c] = await setUp();
  const received = await collect(c.ch, 'jobs');
  expect(new Set(await put(a.ch, 'jobs', numbers(500)))).toEqual(new Set(['ack']));
  await expect.poll(() => texts(received)).toEqual(numbers(500));
  const large = randomBytes(5_000_000);
  await put(a.ch, 'jobs', [large]);
  await expect.poll(() => received[500]?.content.equals(large)).toBe(true);
});

test("the holder's refusal reaches the publisher as a nack", async () => {
  const [a] = await setUp({ maxLength: 2, arguments: { 'x-overflow': 'reject-publish' } });
  expect(await put(a.ch, 'jobs', 'xyz')).toEqual(['ack', 'ack', 'nack']);
});

test('each message of a forwarded fan-out has its own outcome', async () => {
  const [a, b] = await setUp({ maxLength: 2, arguments: { 'x-overflow': 'reject-publish' } });
  const others = numbers(8);
  for (const queue of others) await declareOn(b, queue);
  expect(await put(a.ch, 'jobs', 'xyz', { CC: others })).toEqual(['ack', 'ack', 'nack']);
  expect(await put(a.ch, others[0], '!', { CC: others })).toEqual(['ack']);
  for (const queue of others) expect((await drain(a.ch, queue)).join('')).toBe('xyz!');
});

test('a message is confirmed before its commit only once every queue has its ack', async () => {
  const cluster = new TestCluster({ lease: 60_000 });
  const [a, b] = await cluster.start('ab');
  for (const queue of ['jobs', 'audit']) await declareOn(b, queue);
  await put(a.ch, 'jobs', ['job']);
  await put(a.ch, 'audit', ['record']);
  const commits = cluster.gate();
  for (const body of ['job', 'record']) {
    cluster.database.logWith(body).writesAllowed = commits.promise;
  }
  const consumer = await openChannel(a);
  const received = await collect(consumer, 'jobs', { noAck: false });
  const confirmed = [];
  const sent = [];
  for (const body of ['kept', 'rejected', 'copied', 'acked']) {
    const options = body === 'copied' ? { CC: 'audit' } : {};
    const outcome = publish(await openChannel(a), '', 'jobs', body, options);
    sent.push(outcome.then((answer) => confirmed.push(`${body} ${answer}`)));
    await expect.poll(() => texts(received)).toContain(body);
  }
  consumer.reject(received[2], false);
  consumer.ack(received[3]);
  consumer.ack(received[4]);
  await sent[3];
  await a.ch.checkQueue('jobs');
  expect(confirmed).toEqual(['acked ack']);
  commits.resolve();
  await Promise.all(sent);
  expect(confirmed.sort()).toEqual(['acked ack', 'copied ack', 'kept ack', 'rejected ack']);
});

test('that holds for several queues of one shard too', async () => {
  const cluster = new TestCluster({ lease: 60_000, shards: 1 });
  const a = await cluster.startNode('a');
  for (const queue of ['jobs', 'audit']) await a.ch.assertQueue(queue);
  await put(a.ch, 'jobs', ['job']);
  cluster.database.logWith('job').writesAllowed = cluster.gate().promise;
  const consumer = await openChannel(a);
  for (const queue of ['jobs', 'audit']) await consumer.consume(queue, (it) => consumer.ack(it));
  expect(await publish(a.ch, '', 'jobs', 'copied', { CC: 'audit' })).toBe('ack');
});

test('one message reaches queues on every node', async () => {
  const [a, b, c] = await setUp();
  for (const node of [a, b, c]) await declareOn(node, node.name);
  const queues = ['a', 'b', 'c', 'jobs'];
  for (const queue of queues) await a.ch.bindQueue(queue, 'amq.fanout', '');
  expect(await publish(a.ch, 'amq.fanout', '', 'x')).toBe('ack');
  for (const queue of queues) expect(await drain(c.ch, queue)).toEqual(['x']);
});

test('a consumer on another node keeps to its prefetch, and its messages return when it goes', async () => {
  const [a, , c] = await setUp();
  await put(a.ch, 'jobs', 'wxyz');
  await c.ch.prefetch(2);
  const received = await collect(c.ch, 'jobs', {});
  await expect.poll(() => texts(received)).toEqual(['w', 'x']);
  expect(await a.ch.checkQueue('jobs')).toMatchObject({ messageCount: 2, consumerCount: 1 });
  c.ch.ack(received[0]);
  await expect.poll(() => texts(received)).toEqual(['w', 'x', 'y']);
  await c.ch.close();
  await expect.poll(async () => (await a.ch.checkQueue('jobs')).messageCount).toBe(3);
  expect(await drain(a.ch, 'jobs')).toEqual(['x', 'y', 'z']);
});

test('get, requeue, purge and delete work from another node', async () => {
  const [a, , c] = await setUp();
  await put(a.ch, 'jobs', 'xyz');
  a.ch.nack(await a.ch.get('jobs'));
  const again = await a.ch.get('jobs');
  expect([texts([again]), again.fields.redelivered]).toEqual([['x'], true]);
  a.ch.ack(again);
  await expect((await openChannel(c)).deleteQueue('jobs', { ifEmpty: true })).rejects.toThrow(
    'not empty',
  );
  expect(await c.ch.purgeQueue('jobs')).toEqual({ messageCount: 2 });
  const received = await collect(a.ch, 'jobs');
  await c.ch.deleteQueue('jobs');
  await expect.poll(() => received).toEqual([null]);
});

test("the holder runs few of another node's gets at once, and answers them all", async () => {
  const cluster = new TestCluster();
  const [a, b] = await cluster.start('ab');
  await declareOn(b, 'jobs');
  await put(a.ch, 'jobs', numbers(20));
  const gate = cluster.gate();
  const { get } = PeerServer.prototype;
  const running = vi.spyOn(PeerServer.prototype, 'get').mockImplementation(async function (
    ...args
  ) {
    await gate.promise;
    return get.apply(this, args);
  });
  const asked = vi.spyOn(GetLimiter.prototype, 'run');
  onTestFinished(() => void vi.restoreAllMocks());
  const gets = numbers(20).map(async () => (await openChannel(a)).get('jobs'));
  // Each passes the limiter of its client, and then that of the holder.
  await expect.poll(() => asked.mock.calls.length).toBe(40);
  expect(running).toHaveBeenCalledTimes(8);
  gate.resolve();
  expect(texts(await Promise.all(gets)).sort()).toEqual(numbers(20).sort());
});

test('while a queue moves, no publish is refused and its consumer misses nothing', async () => {
  const [a, b, c] = await setUp();
  const received = new Set();
  await c.ch.consume('jobs', (message) => {
    received.add(message.content.toString());
    c.ch.ack(message);
  });
  let moved = false;
  const moving = b.command('drain').finally(() => {
    moved = true;
  });
  let sent = 0;
  while (!moved) expect(await put(a.ch, 'jobs', [`${sent++}`])).toEqual(['ack']);
  await moving;
  await put(a.ch, 'jobs', [`${sent++}`]);
  expect(await holderOf(a, 'jobs')).not.toBe('b');
  await expect.poll(() => [...received]).toEqual(numbers(sent));
});
