// A transaction that takes several turns is all or nothing, its acks included, wherever a crash comes.
import { cpSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { expect, test, vi } from 'vitest';
import { BrokerError, Deferred, Message } from 'warrenmq';
import { scratchDirectory, startBroker } from '../../../support/broker.js';
import { openSession } from '../../../support/session.js';

const persistent = (fields) => Message.create({ ...fields, properties: { deliveryMode: 2 } });

async function start(data, setup = () => {}) {
  const spy = vi.fn(setup);
  const broker = await startBroker({ data, use: [{ name: 'spy', setup: spy }] });
  const [ctx] = spy.mock.calls[0];
  const vhost = ctx.vhosts.get('/');
  const ready = (...names) =>
    Promise.all(names.map(async (name) => (await vhost.queue(name).backend.stats()).ready));
  return { broker, ctx, vhost, ready };
}

/** A data directory as a crash would leave it after the next sync. */
async function crashOf(vhost, data) {
  const copy = scratchDirectory();
  await vhost.queue('source').opened.ledger.sync();
  // A start would wait to see whether the lock's owner lives.
  const filter = (path) => !basename(path).startsWith('lock-') && !statSync(path).isSocket();
  cpSync(data, copy, { recursive: true, filter });
  return copy;
}

/** An open transaction that acks all of the queue `source`. The exchange `x` leads to `q0` and on. */
async function acking(deliveries, options = {}) {
  const { queues = 1, type = 'fanout', args = {}, source, setup } = options;
  const { durable = true, routeAtOnce = true } = options;
  const data = scratchDirectory();
  const rig = await start(data, setup);
  const { ctx, vhost } = rig;
  const names = Array.from({ length: queues }, (_, index) => `q${index}`);
  await vhost.declareExchange({ name: 'x', type, durable });
  await vhost.declareQueue({ name: 'source', durable: true, ...source });
  await Promise.all(names.map((name) => vhost.declareQueue({ name, durable: true, ...args })));
  await Promise.all(names.map((destination) => vhost.bind({ source: 'x', destination })));
  const session = await openSession(ctx);
  await session.consume('source', { deliver() {} });
  for (let left = deliveries; left > 0; left--) vhost.publish(persistent({ routingKey: 'source' }));
  await expect.poll(() => session.unsettled).toBe(deliveries);
  const transaction = session.transaction({ routeAtOnce });
  transaction.settle(0, 'ack', true);
  const publish = async (count, fields = { exchange: 'x' }) => {
    for (let left = count; left > 0; left--) await transaction.publish(persistent(fields));
  };
  return { ...rig, session, transaction, publish, crash: () => crashOf(vhost, data) };
}

/** Has a crash before each step of a commit, and gives the list of their directories. */
function crashesOf({ vhost, crash }) {
  const crashes = [];
  const { pacer } = vhost.routing;
  const run = pacer.run.bind(pacer);
  pacer.run = async (...step) => {
    crashes.push(await crash());
    return run(...step);
  };
  return crashes;
}

/** The distinct lengths of some queues after the crashes, in order. */
async function outcomesOf(crashes, queues, setup) {
  const outcomes = new Set();
  for (const data of crashes) {
    const { broker, vhost, ready } = await start(data, setup);
    outcomes.add((await ready(...queues)).join());
    expect(vhost.journal.ackLedger.size).toBe(0);
    await broker.close();
  }
  return [...outcomes];
}

/** A router that answers once `answer` has resolved, or rejects if that does. */
const asyncRouter = (answer) => (ctx) =>
  ctx.exchangeType('x-mine', (exchange) => ({
    async route(_, to) {
      await answer();
      for (const binding of exchange.bindings) to(binding);
    },
  }));

test('a large one that acks', async () => {
  const rig = await acking(3000, { queues: 16 });
  await rig.publish(1000);
  const crashes = crashesOf(rig);
  await rig.transaction.commit();
  expect(await rig.vhost.queue('source').backend.stats()).toMatchObject({ ready: 0, unacked: 0 });
  expect(rig.vhost.journal.ackLedger.size).toBe(0);
  expect(crashes.length).toBeGreaterThan(10);
  expect(await outcomesOf(crashes, ['source', 'q15'])).toEqual(['3000,0', '0,1000']);
});

test('a large one keeps its deliveries if a queue refuses a message', async () => {
  const args = { arguments: { 'x-max-length': 500, 'x-overflow': 'reject-publish' } };
  const rig = await acking(10, { queues: 16, args });
  await rig.publish(1000);
  const crashes = crashesOf(rig);
  await expect(rig.transaction.commit()).rejects.toMatchObject({ code: 'queue-full' });
  expect(rig.session.unsettled).toBe(10);
  // One before the first refusal, and one after it.
  expect(await outcomesOf([crashes[3], crashes.at(-1)], ['source', 'q0'])).toEqual(['10,500']);
});

test('a start dead-letters no message that it has acked', async () => {
  const limited = { 'x-max-length': 10, 'x-dead-letter-exchange': 'amq.fanout' };
  const rig = await acking(100, { queues: 16, source: { arguments: limited } });
  await rig.vhost.declareQueue({ name: 'dead', durable: true });
  await rig.vhost.bind({ source: 'amq.fanout', destination: 'dead' });
  await rig.publish(1000);
  const crashes = crashesOf(rig);
  await rig.transaction.commit();
  expect(await outcomesOf([crashes[3]], ['source', 'dead', 'q15'])).toEqual(['0,0,1000']);
});

test('a start routes the rest of the messages even if the storage fails', async () => {
  const rig = await acking(10, { queues: 16 });
  await rig.publish(1000);
  const crashes = crashesOf(rig);
  await rig.transaction.commit();
  const failing = (ctx) => {
    const { openLog } = ctx.vhosts.get('/').journal.ledger;
    openLog.failure = new BrokerError('storage-failed', 'the disk is full');
  };
  expect(await outcomesOf([crashes[3]], ['source', 'q15'], failing)).toEqual(['10,1000']);
});

/** A router for `x` that sends to every queue, unless `hold` takes the message. */
const holdingRouter = (hold) => (ctx) =>
  ctx.exchangeType('x-mine', (exchange) => ({
    route: (_, to) => [...exchange.bindings].forEach(to),
    ...(hold && { hold }),
  }));

test.for([
  ['a queue refuses', 999, false, '10,1000'],
  ['a router holds in memory', 1000, true, '0,1000'],
])('a second crash loses nothing if %s the last message', async ([, room, holds, outcome]) => {
  const rig = await acking(10, { queues: 16, type: 'x-mine', setup: holdingRouter() });
  const limit = { 'x-max-length': room, 'x-overflow': 'reject-publish' };
  await rig.vhost.declareQueue({ name: 'short', durable: true, arguments: limit });
  await rig.vhost.bind({ source: 'x', destination: 'short' });
  await rig.publish(999);
  await rig.publish(1, { exchange: 'x', routingKey: 'last' });
  const crashes = crashesOf(rig);
  await rig.transaction.commit().catch(() => {});
  let second;
  const { broker } = await start(crashes[3], (ctx) =>
    holdingRouter(({ routingKey }, receipt) => {
      if (routingKey !== 'last') return false;
      second = Promise.resolve().then(() => crashOf(ctx.vhosts.get('/'), crashes[3]));
      if (!holds) return false;
      receipt.hold();
      second.then(() => receipt.release());
      return true;
    })(ctx),
  );
  await second;
  await broker.close();
  expect(await outcomesOf([await second], ['source', 'q15'], holdingRouter())).toEqual([outcome]);
});

test('a second crash loses nothing that waits for the gate of its queue to load', async () => {
  const rig = await acking(10, { queues: 16 });
  await rig.publish(999);
  await rig.publish(1, { exchange: 'x', routingKey: 'last' });
  const crashes = crashesOf(rig);
  await rig.transaction.commit();
  const [routed, loaded] = [new Deferred(), new Deferred()];
  const starting = start(crashes[3], (ctx) => {
    ctx.gate(({ name }) =>
      name === 'q15' ? { check: () => true, ready: loaded.promise } : undefined,
    );
    ctx.on(
      'routed',
      ({ routingKey }) => routingKey === 'last' && routed.resolve(ctx.vhosts.get('/')),
    );
  });
  const second = await crashOf(await routed.promise, crashes[3]);
  loaded.resolve();
  await (await starting).broker.close();
  expect(await outcomesOf([second], ['source', 'q15'])).toEqual(['0,1000']);
});

test('a start keeps the order of messages that had begun to wait for their router', async () => {
  const served = new Deferred();
  const setup = (ctx) =>
    ctx.exchangeType('x-mine', (exchange) => ({
      route: (_, to) => [...exchange.bindings].forEach(to),
      hold: () => false,
      bound: ({ key }) => (key === 'slow' ? served.promise : undefined),
    }));
  const rig = await acking(1, { queues: 16, type: 'x-mine', setup });
  const keys = Array.from({ length: 1000 }, (_, index) => `${index}`);
  for (const routingKey of keys) await rig.publish(1, { exchange: 'x', routingKey });
  const bound = rig.vhost.bind({ source: 'x', destination: 'q0', key: 'slow' });
  await expect.poll(() => rig.vhost.exchange('x').serving !== undefined).toBe(true);
  const crashes = crashesOf(rig);
  const committed = rig.transaction.commit();
  await expect.poll(() => crashes.length).toBeGreaterThan(4);
  served.resolve();
  await Promise.all([bound, committed]);
  const { vhost } = await start(crashes[4], setup);
  const { messages } = await vhost.queue('q15').backend.browse(0, 1000);
  expect(messages.map(({ message }) => message.routingKey)).toEqual(keys);
});

test.each([
  ['a transient exchange', { durable: false }],
  ['a transient exchange, with routing at the commit', { durable: false, routeAtOnce: false }],
  ['an async router that is gone at the start', { type: 'x-mine', setup: asyncRouter(() => {}) }],
])('a large one through %s', async (_, options) => {
  const rig = await acking(10, { queues: 16, ...options });
  await rig.publish(1000);
  const crashes = crashesOf(rig);
  await rig.transaction.commit();
  expect(crashes.length).toBeGreaterThan(15);
  const halfWay = crashes.at(-6);
  expect(await outcomesOf([crashes[3], halfWay], ['source', 'q15'])).toEqual(['10,0', '0,1000']);
  const { vhost } = await start(halfWay);
  const { messages } = await vhost.queue('q15').backend.browse(999, 1);
  expect([messages[0].message.exchange, messages[0].message.annotations]).toEqual(['x', {}]);
});

test('a start gives the rest to a router with a ledger, even if the storage fails', async () => {
  let ledger;
  const setup = (ctx) =>
    ctx.exchangeType('x-mine', (_, services) => {
      const own = services.ledger(() => {});
      ledger = own;
      const hold = (message) => {
        if (own.failure) throw own.failure;
        return own.append(message, true) >= 0;
      };
      return { route() {}, hold };
    });
  const rig = await acking(10, { queues: 16, type: 'x-mine', setup });
  await rig.publish(1000);
  const crashes = crashesOf(rig);
  await rig.transaction.commit();
  await start(crashes[3], (ctx) => {
    setup(ctx);
    ctx.vhosts.get('/').journal.ledger.openLog.failure = new BrokerError('storage-failed', 'full');
  });
  expect(ledger.size).toBe(1000);
});

test('many acks are applied in steps', async () => {
  const rig = await acking(17_000);
  await rig.publish(1);
  const crashes = crashesOf(rig);
  const steps = new Set();
  rig.ctx.on('settle', () => steps.add(crashes.length));
  await rig.transaction.commit();
  expect(steps.size).toBeGreaterThan(5);
  const halfWay = crashes[[...steps][4]];
  expect(await outcomesOf([crashes[3], halfWay], ['source', 'q0'])).toEqual(['17000,0', '0,1']);
});

/** A gate before an async router. */
const gatedRouter = (answer) => (ctx) => {
  ctx.gate(({ name }) => (name === 'x' ? { check: () => true } : undefined));
  asyncRouter(answer)(ctx);
};

test('one that waits for an async router behind a gate', async () => {
  const answer = new Deferred();
  const asked = vi.fn(() => answer.promise);
  const rig = await acking(2, { type: 'x-mine', setup: gatedRouter(asked) });
  await rig.publish(1, { routingKey: 'q0' });
  await rig.publish(2);
  const committing = rig.transaction.commit();
  await expect.poll(() => asked).toHaveBeenCalled();
  const waiting = await rig.crash();
  const waitingToo = await rig.crash();
  answer.resolve();
  await committing;
  const crashes = [waiting, await rig.crash()];
  const queues = ['source', 'q0'];
  const accepting = gatedRouter(() => {});
  expect(await outcomesOf(crashes, queues, accepting)).toEqual(['0,3']);
  const refusing = gatedRouter(() => Promise.reject(new Error('no')));
  expect(await outcomesOf([waitingToo], queues, refusing)).toEqual(['2,1']);
});

test('its deliveries stay unsettled if that router refuses a message', async () => {
  const setup = gatedRouter(() => Promise.reject(new Error('not this one')));
  const rig = await acking(2, { type: 'x-mine', setup });
  await rig.publish(1);
  await expect(rig.transaction.commit()).rejects.toThrow('not this one');
  expect(rig.session.unsettled).toBe(2);
  const accepting = gatedRouter(() => {});
  expect(await outcomesOf([await rig.crash()], ['source', 'q0'], accepting)).toEqual(['2,0']);
});

test('its acks are in the step of a message that a router holds in its ledger', async () => {
  const setup = (ctx) =>
    ctx.exchangeType('x-mine', (exchange) => {
      const ledger = ctx.ledger(exchange, () => {});
      return { route() {}, hold: (message) => ledger.append(message, true) >= 0 };
    });
  const rig = await acking(1, { type: 'x-mine', setup });
  await rig.publish(1);
  const inStep = new Deferred();
  const settled = vi.fn();
  rig.ctx.on('settle', settled);
  rig.ctx.on('routed', () => queueMicrotask(() => inStep.resolve(settled.mock.calls.length)));
  await rig.transaction.commit();
  expect(await inStep.promise).toBe(1);
});

test('its acks wait for a message that a router holds in memory', async () => {
  const held = new Deferred();
  const setup = (ctx) =>
    ctx.exchangeType('x-mine', (exchange) => ({
      route: (_, to) => [...exchange.bindings].forEach(to),
      hold(message, receipt) {
        receipt.hold();
        held.resolve(() => {
          exchange.forward(message, receipt);
          receipt.release();
        });
        return true;
      },
    }));
  const rig = await acking(1, { type: 'x-mine', setup });
  await rig.publish(1);
  const committing = rig.transaction.commit();
  const forward = await held.promise;
  const holding = await rig.crash();
  forward();
  await committing;
  const crashes = [holding, await rig.crash()];
  expect(await outcomesOf(crashes, ['source', 'q0'], setup)).toEqual(['1,0', '0,1']);
});
