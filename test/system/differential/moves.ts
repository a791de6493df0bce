// The random operations. Three queues, three exchanges, and two connections with a channel for
// each queue. A queue is read only on its own channels, and its consumers differ in priority, so
// that delivery tags and turns do not depend on timing.

import { methods } from '../../support/amqp-frames.js';
import { Subjects } from './subjects.js';

export class Moves {
  #last;

  constructor(random) {
    this.random = random;
    this.queues = [1, 2, 3].map((number) => `q${number}`);
    /** In half of the games, the last queue is declared as a quorum queue. */
    this.quorum = random.oneIn(2) ? this.queues[2] : undefined;
    this.exchanges = [1, 2, 3].map((number) => `x${number}`);
    this.subjects = new Subjects(random, this);
  }

  /** What a game starts with, so that most later moves have something to work on. */
  opening() {
    const { subjects } = this;
    const queues = this.queues.map((queue) => ['queue.declare', subjects.queue(queue, false)]);
    const exchanges = this.exchanges.map((name) => ['exchange.declare', subjects.exchange(name)]);
    const bindings = Array.from({ length: 6 }, () => ['queue.bind', subjects.binding()]);
    return [...queues, ...exchanges, ...bindings];
  }

  /** Who sends what. `sides` tells each channel's `mode`, and the deliveries that it has `held`. */
  next(sides) {
    const { random } = this;
    const stateOf = ([side, channel]) => sides[side].channels.get(channel);
    // A transaction mostly goes on for a few moves, and sometimes others come in between.
    const stays = this.#last && stateOf(this.#last).mode === 'tx' && random.oneIn(2);
    const where = stays ? this.#last : [random.oneIn(4) ? 1 : 0, 1 + random.below(3)];
    let move;
    // RabbitMQ's quorum queue keeps returns in the order of returning, so only one is ever out.
    const out = where[1] === 3 && sides.some((_, side) => stateOf([side, 3]).held.length > 0);
    do move = this.#method(...where, { ...stateOf(where), out });
    while (!move);
    this.#last = where;
    return [...where, move];
  }

  #method(side, channel, { held, mode, out }) {
    const { random, subjects } = this;
    const queue = this.queues[channel - 1];
    const flags = (...names) => Object.fromEntries(names.map((name) => [name, random.oneIn(3)]));
    const tag = random.oneIn(15) ? random.below(4) : random.pick(held);
    const settle = (...names) => tag !== undefined && { tag, ...flags(...names) };
    const quorum = queue === this.quorum;
    const exchange = random.pick(this.exchanges);
    const consumer = { queue, tag: 'c', arguments: { 'x-priority': side } };
    // A quorum queue of RabbitMQ ignores the one flag and refuses the others; ours obeys them.
    const exclusive = !quorum && random.oneIn(8);
    const conditions = quorum ? {} : flags('ifUnused', 'ifEmpty');
    const again = subjects.again.bind(subjects);
    const reserved = random.pick(['', 'amq.direct', 'amq.new']);
    const rarelyUnless = (fitting) => () => (fitting || random.oneIn(20)) && {};
    const choices = [
      [30, 'basic.publish', () => subjects.message()],
      [10, 'basic.get', () => ({ queue, noAck: (quorum && out) || random.oneIn(3) })],
      [4, 'basic.consume', () => ({ ...consumer, noAck: quorum || random.oneIn(3), exclusive })],
      [3, 'basic.cancel', () => ({ tag: 'c' })],
      [12, 'basic.ack', () => settle('multiple')],
      [14, 'basic.nack', () => settle('multiple', 'requeue')],
      [14, 'basic.reject', () => settle('requeue')],
      [1, 'basic.recover', () => ({ requeue: true })],
      [3, 'basic.qos', () => ({ count: random.below(3) })],
      [2, 'confirm.select', rarelyUnless(mode !== 'tx')],
      [1, 'tx.select', rarelyUnless(mode !== 'confirm')],
      [12, 'tx.commit', rarelyUnless(mode === 'tx')],
      [3, 'tx.rollback', rarelyUnless(mode === 'tx')],
      [1, 'channel.close', () => ({})],
      [6, 'queue.declare', () => again(queue, () => subjects.queue(queue, random.oneIn(3)))],
      [1, 'connection.close', rarelyUnless(side === 1)],
      [1, 'queue.declare', () => ({ queue, passive: true })],
      [1, 'exchange.declare', () => ({ exchange, passive: true })],
      [1, 'queue.purge', () => ({ queue })],
      [1, 'queue.delete', () => ({ queue, ...conditions })],
      [4, 'queue.bind', () => subjects.binding()],
      [2, 'queue.unbind', () => subjects.oldBinding()],
      [3, 'exchange.declare', () => again(exchange, () => subjects.exchange(exchange))],
      [1, 'exchange.delete', () => ({ exchange, ...flags('ifUnused') })],
      [2, 'exchange.bind', () => subjects.exchangeBinding()],
      [1, 'exchange.unbind', () => again('link', () => subjects.exchangeBinding())],
      [2, 'policy', () => subjects.policy()],
      [1, 'basic.get', () => ({ queue: 'missing' })],
      [
        1,
        'exchange.declare',
        () => ({ exchange: reserved, type: 'direct', ...flags('durable', 'passive') }),
      ],
      [1, 'exchange.delete', () => ({ exchange: reserved })],
      [
        1,
        'exchange.bind',
        () => ({
          ...subjects.exchangeBinding(),
          [random.pick(['source', 'destination'])]: reserved,
        }),
      ],
    ];
    const [, name, make] = random.pick(choices.flatMap((one) => Array(one[0]).fill(one)));
    const fields = make();
    if (fields && methods[name]?.[2].nowait && random.oneIn(8)) {
      return [name, { ...fields, nowait: true }];
    }
    return fields && [name, fields];
  }
}
