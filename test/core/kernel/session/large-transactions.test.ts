// A transaction that is sent in steps is all or nothing, whatever happens between two of them.
import { expect, test, vi } from 'vitest';
import { Message } from 'warrenmq';
import { scratchDirectory, startBroker } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

const MESSAGES = 1000;
const QUEUES = Array.from({ length: 100 }, (_, index) => `q${index}`);

async function start(data) {
  const setup = vi.fn();
  const broker = await startBroker({
    data,
    plugins: { 'delayed-message': {}, deduplication: {} },
    use: [{ name: 'spy', setup }],
  });
  const [ctx] = setup.mock.calls[0];
  const vhost = ctx.vhosts.get('/');
  const ready = async () => (await vhost.queue('q99').backend.stats()).ready;
  return { broker, ctx, vhost, ready };
}

async function uncommitted({ durable = true, exchange = 'x', gated = false } = {}) {
  const data = scratchDirectory();
  const rig = await start(data);
  const { ctx, vhost } = rig;
  await vhost.declareExchange({
    name: 'x',
    type: 'fanout',
    durable,
    arguments: { 'x-message-deduplication': gated },
  });
  await vhost.declareExchange({ name: 'entry', type: 'fanout', durable: true });
  await vhost.bind({ source: 'entry', destination: 'x', kind: 'exchange' });
  await Promise.all(QUEUES.map((name) => vhost.declareQueue({ name, durable: true })));
  await Promise.all(QUEUES.map((destination) => vhost.bind({ source: 'x', destination })));
  const session = await openSession(ctx);
  const transaction = session.transaction({ routeAtOnce: true });
  for (let count = 0; count < MESSAGES; count++) {
    await transaction.publish(Message.create({ exchange, properties: { deliveryMode: 2 } }));
  }
  return { ...rig, data, session, transaction };
}

test.each([
  ['before its first message', 0, 0],
  ['half way', MESSAGES / 2, MESSAGES],
])('a disk that fails %s', async (_, failAt, expected) => {
  const { ctx, vhost, transaction, ready } = await uncommitted();
  const { openLog } = vhost.queue('q0').opened.ledger;
  const failure = Object.assign(new Error('no space left'), { code: 'storage-failed' });
  let routed = 0;
  if (failAt === 0) openLog.failure = failure;
  ctx.on('routed', () => {
    if (++routed === failAt) queueMicrotask(() => (openLog.failure = failure));
  });
  await expect(transaction.commit()).rejects.toBe(failure);
  expect(await ready()).toBe(expected);
  expect(vhost.journal.ledger.size).toBe(0);
});

test('a stop half way, after the client has gone', async () => {
  const { broker, ctx, vhost, data, session, transaction } = await uncommitted();
  // Each step gets a turn of its own, however fast the machine is.
  const { pacer } = vhost.routing;
  const run = pacer.run.bind(pacer);
  pacer.run = (...step) => new Promise(setImmediate).then(() => run(...step));
  const committing = transaction.commit().catch(() => {});
  await new Promise((resolve) => ctx.on('routed', () => resolve(undefined)));
  // A plugin that is slow to stop leaves the log open after the queues have closed.
  ctx.defer(() => committing);
  void session.connection.close();
  await broker.close();
  await committing;
  expect(await (await start(data)).ready()).toBe(MESSAGES);
});

test.each([
  ['is published to', 'x'],
  ['is further on the way', 'entry'],
])('it is one step if a transient exchange with a gate %s', async (_, exchange) => {
  const { ctx, transaction } = await uncommitted({ durable: false, exchange, gated: true });
  let routed = 0;
  let inFirstStep = 0;
  ctx.on('routed', () => {
    if (++routed === 1) queueMicrotask(() => (inFirstStep = routed));
  });
  await transaction.commit();
  expect(inFirstStep).toBe(MESSAGES);
});

test('delayed messages go in steps too, and all follow the first when the disk fails', async () => {
  const { broker, ctx, vhost, session } = await uncommitted();
  const args = { 'x-delayed-type': 'fanout' };
  await vhost.declareExchange({
    name: 'later',
    type: 'x-delayed-message',
    durable: true,
    arguments: args,
  });
  await Promise.all(QUEUES.map((destination) => vhost.bind({ source: 'later', destination })));
  const transaction = session.transaction({ routeAtOnce: true });
  const properties = { deliveryMode: 2, headers: { 'x-delay': 3_600_000 } };
  for (let count = 0; count < MESSAGES; count++) {
    await transaction.publish(Message.create({ exchange: 'later', properties }));
  }
  const { openLog } = vhost.queue('q0').opened.ledger;
  const failure = Object.assign(new Error('no space left'), { code: 'storage-failed' });
  let routed = 0;
  let inFirstStep = 0;
  ctx.on('routed', () => {
    if (++routed > 1) return;
    queueMicrotask(() => {
      inFirstStep = routed;
      openLog.failure = failure;
    });
  });
  await expect(transaction.commit()).rejects.toBe(failure);
  expect(inFirstStep).toBeLessThan(MESSAGES / 10);
  expect(openLog.failure).toBe(failure);
  const { rows } = await broker.command('list_delayed_messages');
  expect(rows).toEqual([{ exchange: 'later', messages: MESSAGES }]);
});
