import { Message } from 'warrenmq';
import { bodyOf } from './promises.js';

const BURIES = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' };

/** Messages leave the last three by themselves, or only ever come there from another. */
export const QUEUES = {
  plain: BURIES,
  quorum: { ...BURIES, 'x-queue-type': 'quorum', 'x-delivery-limit': 1000 },
  passing: BURIES,
  short: { ...BURIES, 'x-max-length': 3 },
  expiring: { ...BURIES, 'x-message-ttl': 10 },
  dead: {},
};

const declare = ({ topology }, name) =>
  topology.declareQueue({ name, durable: true, arguments: QUEUES[name] });

export async function declareAll(session) {
  const delayed = { type: 'x-delayed-message', arguments: { 'x-delayed-type': 'direct' } };
  await Promise.all([
    ...Object.keys(QUEUES).map((name) => declare(session, name)),
    session.topology.declareExchange({ name: 'later', durable: true, ...delayed }),
  ]);
  await session.topology.bind({ source: 'later', destination: 'quorum', key: 'quorum' });
}

const persistent = (number, exchange, routingKey, headers) =>
  Message.create({
    exchange,
    routingKey,
    body: bodyOf(number),
    properties: { deliveryMode: 2, headers },
  });

/** Does at random what clients do to a broker, and notes what the broker promises them. */
export class Clients {
  /** The deliveries that are not settled. */
  held = [];
  delivered = new Set();
  /** The queues that are being purged or deleted. */
  emptying = new Set();

  constructor(session, promises, random, disk) {
    Object.assign(this, { session, promises, random, disk });
  }

  async step() {
    const { random } = this;
    const rare = random.pick([this.purge, this.redeclare, this.consume, this.publishTransient]);
    const often = [this.publish, this.publish, this.get, this.get, this.settle, this.settle];
    const action = random.pick([...often, this.delay, this.transact]);
    await (random.oneIn(15) ? rare : action).call(this);
  }

  /** Goes on with an answer, unless it is a refusal or comes from a broker that has crashed. */
  upon(answer, then = () => {}) {
    return answer.then(
      (result) => this.disk.dead || then(result),
      () => {},
    );
  }

  send(message, copies) {
    for (const copy of copies) if (this.emptying.has(copy.queue)) copy.claims++;
    return this.session.publish(message, {
      returned: () => copies[0].claims++,
      confirm: (error) => {
        for (const copy of copies) copy.confirmed = !error && !this.disk.dead;
      },
    });
  }

  publish() {
    const { promises, random } = this;
    const number = ++promises.published;
    const queues = random.pick([
      ['passing'],
      ['plain', 'quorum'],
      ['short'],
      ['expiring', 'plain'],
    ]);
    const moves = (queue) => queue === 'short' || queue === 'expiring';
    const copies = queues.map((queue) => promises.add(number, queue, moves(queue)));
    // This broker has no AMQP plugin to read `CC`, so the other keys are given as it would give them.
    const annotations = { keys: queues.slice(1) };
    return this.send(persistent(number, '', queues[0]).with({ annotations }), copies);
  }

  publishTransient() {
    return this.session.publish(Message.create({ routingKey: 'plain', body: bodyOf(0) }));
  }

  delay() {
    const number = ++this.promises.published;
    const message = persistent(number, 'later', 'quorum', { 'x-delay': 1 + this.random.below(30) });
    return this.send(message, [this.promises.add(number, 'quorum', true)]);
  }

  get() {
    const answer = this.session.get(this.random.pick([...Object.keys(QUEUES), 'dead']), false);
    this.upon(answer, (delivery) => delivery && this.hold(delivery));
  }

  consume() {
    const queue = this.random.pick(Object.keys(QUEUES));
    this.upon(this.session.consume(queue, { prefetch: 2, deliver: (one) => this.hold(one) }));
  }

  hold(delivery) {
    this.held.push(delivery);
    this.delivered.add(this.promises.copyOf(delivery));
  }

  /** Settles a delivery, and returns its copy. */
  settle(work = this.session, outcome = this.random.pick(['ack', 'ack', 'reject', 'requeue'])) {
    const [delivery] = this.held.splice(this.random.below(this.held.length), 1);
    if (!delivery) return undefined;
    const copy = this.promises.copyOf(delivery);
    if (copy && outcome === 'reject' && delivery.queue.name !== 'dead') copy.moves = true;
    else if (copy && outcome !== 'requeue') copy.claims++;
    work.settle(delivery.tag, outcome);
    return copy;
  }

  async transact() {
    const { promises } = this;
    const transaction = this.session.transaction({ routeAtOnce: this.random.oneIn(2) });
    const publishes = [];
    for (const queue of ['plain', 'quorum', 'plain']) {
      const number = ++promises.published;
      publishes.push(promises.add(number, queue, false));
      await transaction.publish(persistent(number, '', queue));
    }
    for (const copy of publishes) if (this.emptying.has(copy.queue)) copy.claims++;
    const acks = [0, 1].flatMap(() => this.settle(transaction, 'ack') ?? []);
    promises.transactions.push({ publishes, acks });
    this.upon(transaction.commit(), () => {
      for (const copy of publishes) copy.confirmed = true;
      for (const copy of acks) copy.gone = true;
    });
  }

  purge() {
    this.empty('plain', () => this.session.topology.purgeQueue('plain'));
  }

  redeclare() {
    const { session } = this;
    this.empty('passing', () => session.topology.deleteQueue('passing')).then(() =>
      this.upon(declare(session, 'passing')),
    );
  }

  async empty(queue, remove) {
    if (this.emptying.has(queue)) return;
    const copies = this.promises.in(queue);
    const unclaimed = copies.filter(({ claims }) => claims === 0);
    for (const copy of copies) copy.claims++;
    this.emptying.add(queue);
    await this.upon(remove(), () => {
      for (const copy of unclaimed) if (!this.delivered.has(copy)) copy.gone = true;
    });
    this.emptying.delete(queue);
  }
}
