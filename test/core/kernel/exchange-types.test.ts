import { inspect } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import { Message } from 'warrenmq';
import { drain, openChannel, publish, scratchDirectory } from '../../support/broker.js';
import { startWith } from '../../support/plugins.js';
import { openSession } from '../../support/session.js';

/** A broker with an exchange `x` of a type that has this router, bound to the queue `q`. */
async function withRouter(type, config) {
  const plugin = { name: 'mine', setup: (ctx) => ctx.exchangeType('x-mine', type) };
  const broker = await startWith([plugin, ...(config?.use ?? [])], config);
  await broker.enable('mine');
  const ch = await openChannel(broker);
  await ch.assertExchange('x', 'x-mine');
  await ch.assertQueue('q');
  await ch.bindQueue('q', 'x', 'key');
  return { broker, ch, plugin };
}

const toAll = (exchange, more) => ({
  route(_, to) {
    for (const binding of exchange.bindings) to(binding);
  },
  ...more,
});

test('exchanges and bindings wait for a disabled type, across a restart too', async () => {
  const data = scratchDirectory();
  const first = await withRouter(toAll, { data });
  await first.broker.disable('mine');
  expect(await publish(first.ch, 'x', '', 'refused')).toBe('nack');
  await first.broker.close();

  const broker = await startWith([first.plugin], { data });
  await broker.enable('mine');
  const ch = await openChannel(broker);
  await publish(ch, 'x', '', 'routed');
  expect(await drain(ch, 'q')).toEqual(['routed']);
});

test.each([
  ['throws half-way', () => JSON.parse('{')],
  ['rejects', async () => JSON.parse('{')],
])('a message goes nowhere if its route %s', async (_, fail) => {
  const { ch } = await withRouter((exchange) => ({
    route(message, to) {
      toAll(exchange).route(message, to);
      return fail();
    },
  }));
  expect(await publish(ch, 'x', '', 'lost')).toBe('nack');
  expect(await drain(ch, 'q')).toEqual([]);
});

test('a type refuses a declaration or a binding with 406 and its own words', async () => {
  const { broker, ch } = await withRouter((exchange) => {
    if (exchange.arguments.bad) throw new Error('bad argument');
    return toAll(exchange, { bind: ({ key }) => key === 'key' || JSON.parse('{') });
  });
  await expect(ch.bindQueue('q', 'x', 'other')).rejects.toThrow(/406.*JSON/);
  const declaring = (await openChannel(broker)).assertExchange('y', 'x-mine', {
    arguments: { bad: true },
  });
  await expect(declaring).rejects.toThrow(/406.*bad argument/);
});

test('a binding that is refused on replay is kept for a type that takes it again', async () => {
  let strict = false;
  const { broker, ch } = await withRouter((exchange) =>
    toAll(exchange, { bind: () => strict && JSON.parse('{') }),
  );
  for (strict of [true, false]) {
    await broker.disable('mine');
    await broker.enable('mine');
    await publish(ch, 'x', '', `strict ${strict}`);
  }
  expect(await drain(ch, 'q')).toEqual(['strict false']);
});

test('the ends of a binding print as their names, and not as the broker behind them', async () => {
  const seen = [];
  await withRouter((exchange) => toAll(exchange, { bind: (binding) => seen.push(binding) }));
  const [binding] = seen;
  expect(`${binding.source} to ${binding.destination}`).toBe('x to q');
  expect(JSON.parse(JSON.stringify(binding))).toMatchObject({ key: 'key', destination: 'q' });
  expect(inspect(binding)).toContain("destination: [queue 'q' in vhost '/']");
});

describe('a new router of an exchange with many bindings', () => {
  const keys = Array.from({ length: 1000 }, (_, index) => `k${index}`);

  /** Enables the type again, and calls `meanwhile` in the first pause of the replay. */
  async function replay(meanwhile) {
    const setup = vi.fn();
    let given;
    let pause;
    const { broker, ch } = await withRouter(
      () => {
        given = [];
        return {
          bind(binding, { replayed }) {
            given.push(binding);
            if (!replayed || binding.key !== 'k300') return;
            pause = new Promise(setImmediate).then(async () => {
              const count = given.length;
              await meanwhile(binding.source.vhost, given, session);
              return count;
            });
            // This uses up the replay's share of the turn.
            for (const until = performance.now() + 10; performance.now() < until; );
          },
          route(message, to) {
            for (const binding of given) if (binding.key === message.routingKey) to(binding);
          },
        };
      },
      { use: [{ name: 'spy', setup }] },
    );
    await broker.enable('spy');
    const session = await openSession(setup.mock.calls[0][0]);
    const { vhost } = given[0].source;
    await Promise.all(keys.map((key) => vhost.bind({ source: 'x', destination: 'q', key })));
    await broker.disable('mine');
    await broker.enable('mine');
    expect(await pause).toBeLessThan(keys.length);
    return { ch, given: given.map(({ key }) => key) };
  }

  test('gets them in steps, each once and in order, while bindings come and go', async () => {
    const ends = { source: 'x', destination: 'q' };
    const { given } = await replay((vhost) =>
      Promise.all([
        vhost.bind({ ...ends, key: 'k900' }),
        vhost.bind({ ...ends, key: 'new' }),
        vhost.unbind({ ...ends, key: 'k999' }),
      ]),
    );
    expect(given).toEqual(['key', ...keys.slice(0, -1), 'new']);
  });

  test('makes a client that publishes wait, and goes on in steps', async () => {
    const message = Message.create({ exchange: 'x', routingKey: 'k999', body: 'routed' });
    const { ch } = await replay(async (_, given, session) => {
      const publishing = session.publish(message);
      // Permissions are looked up in microtasks, and the replay goes on only in a later turn.
      await new Promise(process.nextTick);
      expect(given.length).toBeLessThan(keys.length);
      await publishing;
    });
    expect(await drain(ch, 'q')).toEqual(['routed']);
  });

  test('has them all before it routes a message', async () => {
    const { ch } = await replay((vhost) =>
      vhost.publish(Message.create({ exchange: 'x', routingKey: 'k999', body: 'routed' })),
    );
    expect(await drain(ch, 'q')).toEqual(['routed']);
  });
});
