import { expect, test, vi } from 'vitest';
import { MemoryBudget, Message } from 'warrenmq';
import { PeerClient } from '../../../plugins/cluster/forwarding/peer-client.js';
import { PeerServer } from '../../../plugins/cluster/forwarding/peer-server.js';
import { PendingRequests } from '../../../plugins/cluster/forwarding/pending-requests.js';
import { MetadataReplica } from '../../../plugins/cluster/membership/metadata-replica.js';
import { FrameType } from '../../../plugins/cluster/transport/frames.js';
import { numbers } from './cluster.js';
import { FakeDatabase, FakeStore } from './fake-database.js';

async function openReplica(database, apply = async (_changes) => {}) {
  const replica = new MetadataReplica(new FakeStore(database), { apply }, () => {});
  await replica.load();
  await replica.follow();
  return replica;
}

test('a commit that another node always overtakes gets its turn', async () => {
  const database = new FakeDatabase();
  const replica = await openReplica(database);
  const rival = new FakeStore(database);
  const outcomes = [];
  while (!outcomes.at(-1) && outcomes.length < 10) {
    await rival.commitCatalog(database.version, [['reply', `${outcomes.length}`]]);
    outcomes.push(await replica.commit([['import', 'large']]));
  }
  expect(outcomes).toEqual([false, false, true]);
  expect(await rival.commitCatalog(database.version, [['reply', null]])).toBe(true);
});

test('a large commit of another node is applied in steps, and counts only with the last', async () => {
  const database = new FakeDatabase();
  const steps = [];
  const replica = await openReplica(database, async (changes) => {
    steps.push({ changes, version: replica.version });
  });
  const rows = numbers(1000).map((key) => [key, 'value']);
  await new FakeStore(database).commitCatalog(0, [...rows, ['gone', null]]);
  await replica.refresh();
  expect(steps.map(({ version }) => version)).toEqual([0, 0, 0, 0, 1]);
  expect(steps.flatMap(({ changes }) => changes)).toEqual([['gone', null], ...rows]);
});

test('requests that wait for a holder count against the budget, and run in order', async () => {
  const memory = new MemoryBudget(2 * 1024 * 1024);
  const pending = new PendingRequests(60_000, memory);
  const destination = { resource: {}, locate: vi.fn() };
  const ran = [];
  for (const id of numbers(1000)) {
    const request = { run: () => ran.push(id), fail() {}, bytes: 4096, deadline: Infinity };
    pending.submit(destination, request);
  }
  const backPressure = pending.backPressureOn(destination);
  expect(backPressure).toBeDefined();
  destination.locate.mockReturnValue({});
  pending.dispatchAll();
  await backPressure;
  await expect.poll(() => ran).toEqual(numbers(1000));
  expect(memory.used).toBe(0);
});

test('the holder has one receipt for the queues of a fan-out, and confirms all of its ids', () => {
  const [receipts, confirms] = [[], []];
  const connection = {
    outbox: { schedule() {} },
    answer() {},
    send: (_type, id, count) => confirms.push([id, count]),
  };
  const member = { resource: () => ({}), backPressureOf: (enqueue) => enqueue() };
  const host = { target: () => ({ enqueue: (_, receipt) => void receipts.push(receipt) }) };
  const logs = { get: () => host };
  const server = new PeerServer(connection, member, logs, { generation: 0 }, {}, { join() {} });
  const frame = { type: FrameType.enqueue, b: 0, start: 0, end: 0 };
  for (const [at, c] of [0, 1, 1, 0, 1].entries()) server.receive({ ...frame, a: at + 1, c });
  server.beforeFlush();
  server.receive({ ...frame, a: 6, c: 1 });
  server.beforeFlush();
  expect(receipts.map((one) => receipts.indexOf(one))).toEqual([0, 0, 0, 3, 3, 5]);
  expect(confirms).toEqual([
    [1, 5],
    [6, 1],
  ]);
});

test('when memory is short, remote consumers that do not read lose their credit', () => {
  const memory = new MemoryBudget(1024 * 1024);
  const grantedBytes = new Map();
  const connection = {
    node: { name: 'holder' },
    outbox: { schedule() {} },
    answer() {},
    call: async () => {},
    send: (type, id, _messages, bytes) => type === FrameType.credit && grantedBytes.set(id, bytes),
  };
  const client = new PeerClient(connection, {}, {}, { hops: 0 }, memory);
  const target = client.target({ id: 'queue' }, 'log');
  const consumers = numbers(3).map(() => ({ credit: 100, arguments: {}, deliver: vi.fn() }));
  const subscriptions = consumers.map((consumer) => target.subscribe(consumer));
  for (const subscription of subscriptions) subscription.wake();
  client.beforeFlush();
  expect([...grantedBytes.values()]).toEqual(Array(3).fill(2 * 1024 * 1024));

  consumers[0].credit = consumers[1].credit = 0;
  const { data, start, end } = Message.create({ body: Buffer.alloc(1024 * 1024) });
  client.receive({ type: FrameType.deliver, a: 1, b: 1, c: 0, data, start, end });
  client.beforeFlush();
  expect([...grantedBytes.values()]).toEqual([0, 0, 32 * 1024]);

  for (const [at, consumer] of consumers.entries()) {
    consumer.credit = 100;
    subscriptions[at].wake();
  }
  client.beforeFlush();
  expect(consumers[0].deliver).toHaveBeenCalledOnce();
  expect(memory.used).toBe(0);
  expect(grantedBytes.get(2)).toBe(2 * 1024 * 1024);
});
