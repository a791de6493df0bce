// The random operations. Three queues, three exchanges, and two connections with a channel for
// each queue. A queue is read only on its own channels, and its consumers differ in priority, so
// that delivery tags and turns do not depend on timing.

import { methods } from '../../support/amqp-frames.js';

const KEYS = ['', 'a', 'b', 'a.b', 'a.b.c', 'b.', '.'];
const PATTERNS = [...KEYS, '#', '*', 'a.*', 'a.#', '#.c', '*.#.*', '#.#'];
const TYPES = ['direct', 'fanout', 'topic', 'headers'];
const ODD = [-1, 0, 1.5, 'text', true, null, [1], 2 ** 40];

const some = (random, choices, odds) =>
  Object.fromEntries(
    Object.entries(choices)
      .filter(() => random.oneIn(odds))
      .map(([name, values]) => [name, random.pick(values)]),
  );

export class Moves {
  #sent = 0;
  #uncommitted;
  #declared = new Map();

  constructor(random) {
    this.random = random;
    this.queues = [1, 2, 3].map((number) => `q${number}`);
    /** In half of the games, the last queue is declared as a quorum queue. */
    this.quorum = random.oneIn(2) ? this.queues[2] : undefined;
    this.exchanges = [1, 2, 3].map((number) => `x${number}`);
  }

  /** What a game starts with, so that most later moves have something to work on. */
  opening() {
    const queues = this.queues.map((queue) => ['queue.declare', this.#queue(queue, false)]);
    const exchanges = this.exchanges.map((name) => ['exchange.declare', this.#exchange(name)]);
    const bindings = Array.from({ length: 6 }, () => ['queue.bind', this.#binding()]);
    return [...queues, ...exchanges, ...bindings];
  }

  /** Who sends what. `sides` tells each channel's `mode`, and the deliveries that it has `held`. */
  next(sides) {
    const { random } = this;
    const stateOf = ([side, channel]) => sides[side].channels.get(channel);
    // RabbitMQ routes at the publish and we at the commit, so the topology rests in between.
    const pinned = this.#uncommitted && stateOf(this.#uncommitted).mode === 'tx';
    const where = pinned ? this.#uncommitted : [random.oneIn(4) ? 1 : 0, 1 + random.below(3)];
    let move;
    // RabbitMQ's quorum queue keeps returns in the order of returning, so only one is ever out.
    const out = where[1] === 3 && sides.some((_, side) => stateOf([side, 3]).held.length > 0);
    do move = this.#method(...where, { ...stateOf(where), out });
    while (!move || (pinned && !/publish|ack|reject|commit|rollback/.test(move[0])));
    if (move[0] === 'basic.publish') this.#uncommitted = where;
    else if (!pinned || move[0].startsWith('tx')) this.#uncommitted = undefined;
    return [...where, move];
  }

  #method(side, channel, { held, mode, out }) {
    const { random } = this;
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
    const again = (name, fresh) => (!random.oneIn(4) && this.#declared.get(name)) || fresh();
    const rarelyUnless = (fitting) => () => (fitting || random.oneIn(20)) && {};
    const choices = [
      [30, 'basic.publish', () => this.#message()],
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
      [6, 'queue.declare', () => again(queue, () => this.#queue(queue, random.oneIn(3)))],
      [1, 'connection.close', rarelyUnless(side === 1)],
      [1, 'queue.declare', () => ({ queue, passive: true })],
      [1, 'exchange.declare', () => ({ exchange, passive: true })],
      [1, 'queue.purge', () => ({ queue })],
      [1, 'queue.delete', () => ({ queue, ...conditions })],
      [4, 'queue.bind', () => this.#binding()],
      [2, 'queue.unbind', () => this.#oldBinding()],
      [3, 'exchange.declare', () => again(exchange, () => this.#exchange(exchange))],
      [1, 'exchange.delete', () => ({ exchange, ...flags('ifUnused') })],
      [2, 'exchange.bind', () => this.#exchangeBinding()],
      [1, 'exchange.unbind', () => again('link', () => this.#exchangeBinding())],
    ];
    const [, name, make] = random.pick(choices.flatMap((one) => Array(one[0]).fill(one)));
    const fields = make();
    if (fields && 'nowait' in methods[name][2] && random.oneIn(8)) {
      return [name, { ...fields, nowait: true }];
    }
    return fields && [name, fields];
  }

  #queue(queue, wrong) {
    const { random, exchanges, queues } = this;
    const quorum = queue === this.quorum;
    const choices = {
      'x-max-length': [0, 1, 2, 5],
      'x-max-length-bytes': [4, 12],
      // A quorum queue of RabbitMQ lets messages pass its limit before it rejects any.
      'x-overflow': ['drop-head', ...(quorum ? [] : ['reject-publish', 'reject-publish-dlx'])],
      'x-message-ttl': [0, 600_000],
      'x-expires': [600_000],
      'x-single-active-consumer': [true, false],
      'x-own': [1, 'text'],
      ...(quorum
        ? { 'x-delivery-limit': [0, 1, 2] }
        : { 'x-max-priority': [0, 1, 5], 'x-queue-mode': ['lazy'] }),
    };
    const args = some(random, choices, 5);
    if (quorum) args['x-queue-type'] = 'quorum';
    if (random.oneIn(2)) {
      args['x-dead-letter-exchange'] = random.pick(['', '', ...exchanges]);
      if (!random.oneIn(3)) args['x-dead-letter-routing-key'] = random.pick([...queues, 'a']);
    }
    // RabbitMQ does not check the type of this one.
    const checked = Object.keys({ ...choices, ...args }).filter(
      (one) => one !== 'x-delivery-limit',
    );
    if (wrong) args[random.pick(checked)] = random.pick(ODD);
    const fields = {
      queue,
      durable: quorum ? !random.oneIn(20) : random.oneIn(2),
      exclusive: random.oneIn(12),
      autoDelete: random.oneIn(10),
      arguments: args,
    };
    if (!wrong) this.#declared.set(queue, fields);
    return fields;
  }

  #exchange(exchange) {
    const { random } = this;
    const fields = {
      exchange,
      type: random.pick(TYPES),
      durable: random.oneIn(2),
      autoDelete: random.oneIn(5),
      internal: random.oneIn(12),
      arguments: some(random, { 'alternate-exchange': [...this.exchanges, ''] }, 3),
    };
    this.#declared.set(exchange, fields);
    return fields;
  }

  #rule() {
    const { random } = this;
    const modes = ['all', 'any', 'all-with-x', 'any-with-x'];
    const choices = { 'x-match': modes, h: [1, '1', null], i: [true, 2], 'x-j': ['j'] };
    return { key: random.pick(PATTERNS), arguments: some(random, choices, 3) };
  }

  #binding() {
    const { random, queues, exchanges } = this;
    const fields = {
      queue: random.pick(queues),
      exchange: random.pick(exchanges),
      ...this.#rule(),
    };
    this.#declared.set(random.below(4), fields);
    return fields;
  }

  #oldBinding() {
    return this.#declared.get(this.random.below(5)) ?? this.#binding();
  }

  #exchangeBinding() {
    const [source, destination] = [0, 1].map(() => this.random.pick(this.exchanges));
    return this.#declared.set('link', { source, destination, ...this.#rule() }).get('link');
  }

  #message() {
    const { random, queues } = this;
    const exchange = random.pick(['', '', '', ...this.exchanges]);
    const keys = exchange === '' ? queues : KEYS;
    const copies = [[random.pick(keys)], [random.pick(keys), random.pick(queues)]];
    const headers = {
      ...some(random, { h: [1, '1', 2], i: [true, 2], 'x-j': ['j'] }, 3),
      ...some(random, { CC: copies, BCC: copies }, 10),
    };
    // Which delivery of a quorum queue goes to the lower priority is not defined exactly.
    const priority = this.quorum ? [0, 1, 4] : [0, 1, 5, 9];
    const choices = { deliveryMode: [1, 2], priority, expiration: ['600000'] };
    const rare = { userId: ['guest', 'guest', 'other'], replyTo: ['r'], expiration: ['x'] };
    const properties = {
      ...some(random, choices, 2),
      ...some(random, rare, 30),
      ...(random.oneIn(3) || { headers }),
    };
    const body = `m${++this.#sent}`;
    return { exchange, key: random.pick(keys), mandatory: random.oneIn(2), properties, body };
  }
}
