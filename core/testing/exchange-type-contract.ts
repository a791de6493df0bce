import assert from 'node:assert/strict';
import { Rig } from './rig.js';
import type { DefineTest } from './subject.js';
import {
  type ExchangeSubject,
  type TrialBinding,
  TrialExchange,
  type TrialMessage,
} from './trial.js';

export interface ExchangeTypeSubject extends ExchangeSubject {
  /** A binding that the type accepts. */
  readonly binding: TrialBinding;
  /** A message that goes to that binding at once, when the exchange has no other. */
  readonly matching: TrialMessage;
}

/** Defines the tests that every exchange type must pass. */
export function exchangeTypeContract(test: DefineTest, subject: ExchangeTypeSubject): void {
  const { type, binding, matching } = subject;
  const it = (
    claim: string,
    body: (exchange: TrialExchange, rig: Rig) => Promise<void>,
    lasting = false,
  ): unknown =>
    test(`the exchange type ${type} ${claim}`, () =>
      Rig.run(subject, { lasting }, async (rig) =>
        body(await TrialExchange.declare(rig, subject, 'first'), rig),
      ));

  it('routes nowhere while it has no binding', async (exchange) => {
    assert.deepEqual(exchange.route(matching), []);
  });

  it('routes to a binding from when it is added until it is removed', async (exchange) => {
    for (let round = 0; round < 2; round++) {
      await exchange.bind('a', binding);
      assert.deepEqual(exchange.route(matching), ['a']);
      await exchange.unbind('a', binding);
      assert.deepEqual(exchange.route(matching), []);
    }
  });

  for (const [gone, left] of [
    ['a', 'b'],
    ['b', 'a'],
  ] as const) {
    it(`keeps the binding of queue ${left} when the same of ${gone} goes`, async (exchange) => {
      await exchange.bind('a', binding);
      await exchange.bind('b', binding);
      assert.notDeepEqual(exchange.route(matching), []);
      await exchange.unbind(gone, binding);
      assert.deepEqual(exchange.route(matching), [left]);
    });
  }

  it('keeps two exchanges apart', async (first, rig) => {
    await first.bind('a', binding);
    const second = await TrialExchange.declare(rig, subject, 'second');
    await second.bind('b', binding);
    assert.deepEqual([first.route(matching), second.route(matching)], [['a'], ['b']]);
    await rig.vhost.deleteExchange(second.name);
    assert.deepEqual(first.route(matching), ['a']);
  });

  it('routes to another exchange', async (first, rig) => {
    const second = await TrialExchange.declare(rig, subject, 'second');
    await second.bind('b', binding);
    const ends = { source: first.name, destination: second.name };
    await rig.vhost.bind({ ...binding, ...ends, kind: 'exchange' });
    assert.deepEqual(first.route(matching), ['b']);
  });

  it('starts afresh when its exchange is deleted and declared again', async (first, rig) => {
    await first.bind('a', binding);
    await rig.vhost.deleteExchange(first.name);
    const again = await TrialExchange.declare(rig, subject, first.name);
    await again.bind('b', binding);
    assert.deepEqual(again.route(matching), ['b']);
  });

  it('routes again after its plugin is disabled and enabled', async (exchange, rig) => {
    await exchange.bind('a', binding);
    await rig.without(rig.node.kernel.registries.exchangeTypes.holder(type)!, () => {
      assert.throws(() => exchange.route(matching), /out of service/);
    });
    assert.deepEqual(exchange.route(matching), ['a']);
  });

  const afterRestart = async (exchange: TrialExchange, rig: Rig): Promise<void> => {
    await exchange.bind('a', binding);
    await rig.restart();
    assert.deepEqual(exchange.route(matching), ['a']);
  };
  it('routes again after a restart', afterRestart, true);
}
