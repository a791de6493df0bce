// Random work by AMQP clients on a broker that has to evict nearly every message.
import { expect, test, vi } from 'vitest';
import defs from '../../../node_modules/amqplib/lib/defs.js';
import { connect, publish, scratchDirectory, startBroker } from '../../support/broker.js';
import { fuzzing } from '../../support/fuzz.js';
import { Random } from '../../support/random.js';
import { declare, into, QUORUM } from './queues.js';

const SEEDS = fuzzing.runs(2).numRuns;
const STEPS = 300;
const QUEUES = {
  plain: {},
  priority: { 'x-max-priority': 3 },
  groups: { 'x-group-header': 'key' },
  retry: { 'x-retry-delay': 50, 'x-group-header': 'key' },
  unique: { 'x-message-deduplication': true },
  quorum: { ...QUORUM, 'x-delivery-limit': -1 },
};
const NAMES = Object.keys(QUEUES);
const STATE_AFTER = { ack: 'acked', reject: 'rejected', requeue: 'ready' };

const bodyOf = ({ id, size }) => `${id}`.padEnd(size, `-${id}`);

/** A broker, its clients, and what must have become of each message. */
class Run {
  messages = [];
  faults = [];
  clients = [];
  data = scratchDirectory();

  constructor(random) {
    this.random = random;
  }

  async start() {
    const setup = vi.fn();
    this.broker = await startBroker({
      data: this.data,
      limits: { memory: 128 * 1024 },
      use: [{ name: 'spy', setup }],
    });
    this.memory = setup.mock.calls[0][0].memory;
    for (const name of ['deduplication', 'delayed-message']) await this.broker.enable(name);
    this.connection = await connect(this.broker);
    const ch = await this.connection.createConfirmChannel();
    this.ch = ch;
    await declare(ch, 'synced');
    await declare(ch, 'grave');
    await ch.consume('grave', (one) => one && this.died(one), { noAck: true });
    const delayed = { arguments: { 'x-delayed-type': 'direct' } };
    await ch.assertExchange('later', 'x-delayed-message', delayed);
    for (const name of NAMES) {
      await declare(ch, name, { ...QUEUES[name], ...into('grave') });
      await ch.bindQueue(name, 'later', name);
    }
    this.clients = await Promise.all([false, false, true].map((tx) => this.openClient(tx)));
  }

  async openClient(transacted) {
    const ch = await this.connection.createChannel();
    ch.on('error', (error) => this.faults.push(error.message));
    if (transacted) await ch.rpc(defs.TxSelect, {}, defs.TxSelectOk);
    return { ch, transacted, held: [], uncommitted: [], lastNew: -1, closed: false };
  }

  received(client, delivery) {
    if (client.closed) return;
    // A consumer is given `null` when its queue has gone.
    if (!delivery) return;
    const message = this.messages[delivery.properties.messageId];
    const { id, queue, key, state } = message;
    const check = (holds, fault) => holds || this.faults.push(`${id} of ${queue} ${fault}`);
    check(state === 'ready', `came although it is ${state}`);
    check(`${delivery.content}` === bodyOf(message), 'has another body');
    check(delivery.fields.redelivered || !message.delivered, 'is not marked as redelivered');
    if (QUEUES[queue]['x-group-header']) {
      const rival = (one) => one.state === 'held' && one.queue === queue && one.key === key;
      check(!this.messages.some(rival), 'came while its group is locked');
    }
    if (queue === 'plain' && !message.delayed && !delivery.fields.redelivered) {
      check(id > client.lastNew, 'was overtaken');
      client.lastNew = id;
    }
    Object.assign(message, { state: 'held', delivered: true, mayBeGone: false });
    client.held.push({ delivery, message });
  }

  died({ properties }) {
    const message = this.messages[properties.messageId];
    if (message.state !== 'rejected') this.faults.push(`${message.id} died ${message.state}`);
    message.state = 'dead';
  }

  send(message) {
    const { id, queue, key, persistent, priority, delayed } = message;
    const headers = { key, ...(delayed && { 'x-delay': 30 }) };
    const options = { messageId: `${id}`, persistent, priority, headers };
    return publish(this.ch, delayed ? 'later' : '', queue, bodyOf(message), options);
  }

  async publishSome() {
    const { random, messages } = this;
    const queue = random.pick(NAMES);
    const confirms = Array.from({ length: random.pick([1, 10, 100]) }, () => {
      const message = {
        id: messages.length,
        queue,
        state: 'ready',
        key: `${random.below(40)}`,
        size: random.oneIn(20) ? 40_000 : random.pick([0, 100, 2000]),
        persistent: random.oneIn(2),
        priority: random.below(4),
        delayed: random.oneIn(10),
      };
      messages.push(message);
      return this.send(message);
    });
    expect(await Promise.all(confirms)).not.toContain('nack');
  }

  settle(client, outcome, index, multiple) {
    const { ch, held } = client;
    const { delivery } = held[index];
    const settled = multiple ? held.splice(0, index + 1) : held.splice(index, 1);
    if (outcome === 'ack') ch.ack(delivery, multiple);
    else ch.nack(delivery, multiple, outcome === 'requeue');
    for (const one of settled) {
      if (client.transacted) client.uncommitted.push({ ...one, outcome });
      else one.message.state = STATE_AFTER[outcome];
    }
  }

  async endTransaction(client, commit) {
    const uncommitted = client.uncommitted.splice(0);
    if (commit) {
      for (const { message, outcome } of uncommitted) message.state = STATE_AFTER[outcome];
      await client.ch.rpc(defs.TxCommit, {}, defs.TxCommitOk);
      return;
    }
    client.held.push(...uncommitted);
    client.held.sort((a, b) => a.delivery.fields.deliveryTag - b.delivery.fields.deliveryTag);
    await client.ch.rpc(defs.TxRollback, {}, defs.TxRollbackOk);
  }

  async close(client) {
    client.closed = true;
    for (const { message } of [...client.held, ...client.uncommitted]) message.state = 'ready';
    await client.ch.close();
  }

  async step() {
    const { random, clients, messages } = this;
    const index = random.below(clients.length);
    const client = clients[index];
    const queue = random.pick(NAMES);
    const choice = random.below(100);
    if (choice < 20) await this.publishSome();
    else if (choice < 32) {
      await client.ch.prefetch(random.pick([0, 0, 5]));
      await client.ch.consume(queue, (delivery) => this.received(client, delivery));
    } else if (choice < 38) {
      const delivery = await client.ch.get(queue);
      // A consumer may have been given later messages before this resumes.
      if (delivery) this.received({ ...client, lastNew: -1 }, delivery);
      client.held.sort((a, b) => a.delivery.fields.deliveryTag - b.delivery.fields.deliveryTag);
    } else if (choice < 72) {
      if (client.held.length === 0) return;
      const outcome = random.pick(Object.keys(STATE_AFTER));
      this.settle(client, outcome, random.below(client.held.length), random.oneIn(2));
    } else if (choice < 82) await this.endTransaction(clients[2], !random.oneIn(3));
    else if (choice < 87) {
      await this.close(client);
      clients[index] = await this.openClient(client.transacted);
    } else if (choice < 93) await this.broker.clock.advance(40);
    else if (choice < 97) {
      const held = messages.filter((one) => one.queue === 'unique' && one.state === 'held');
      if (held.length > 0) await this.send({ ...random.pick(held), delayed: false });
    } else if (choice < 99) {
      await this.ch.purgeQueue(queue);
      for (const one of messages) one.mayBeGone ||= one.queue === queue && one.state === 'ready';
    } else await this.restart();
  }

  async restart() {
    await Promise.all(this.clients.map((client) => this.close(client)));
    // A dead letter that is still on its way at a stop stays in its source.
    await expect.poll(() => this.messages.some(({ state }) => state === 'rejected')).toBe(false);
    await publish(this.ch, '', 'synced', '', { persistent: true });
    await this.ch.purgeQueue('synced');
    await this.broker.close();
    await expect.poll(() => this.memory.used).toBe(0);
    for (const one of this.messages) one.mayBeGone ||= !one.persistent;
    await this.start();
  }

  /** Acks all that is left. */
  async finish() {
    await Promise.all(this.clients.map((client) => this.close(client)));
    const client = await this.openClient(false);
    for (const queue of NAMES) {
      await client.ch.consume(queue, (delivery) => {
        this.received(client, delivery);
        this.settle(client, 'ack', 0, false);
      });
    }
    const isMissing = ({ state, mayBeGone }) => !mayBeGone && state !== 'acked' && state !== 'dead';
    const left = async () => {
      await this.broker.clock.advance(1000);
      return this.messages.filter(isMissing).slice(0, 5);
    };
    await expect.poll(left).toEqual([]);
    await expect.poll(() => this.memory.used).toBe(0);
  }
}

test.each(Array.from({ length: SEEDS }, (_, seed) => seed))(
  'no message is lost, repeated or overtaken, and all memory is given back (seed %i)',
  async (seed) => {
    const run = new Run(new Random(seed));
    await run.start();
    for (let step = 0; step < STEPS; step++) await run.step();
    await run.finish();
    expect(run.faults).toEqual([]);
  },
);

const endings = {
  async 'the queues are deleted'({ ch }) {
    await ch.deleteExchange('later');
    for (const name of NAMES) await ch.deleteQueue(name);
  },
  async 'plugins are disabled and the queues purged'(run) {
    for (const name of ['delayed-message', 'deduplication']) await run.broker.disable(name);
    await Promise.all(run.clients.map((client) => run.close(client)));
    for (const name of NAMES) await run.ch.purgeQueue(name);
  },
  'the vhost is deleted': ({ broker }) => broker.command('delete_vhost', '/'),
};

test.each(Object.keys(endings))('all memory is given back when %s', async (ending) => {
  const run = new Run(new Random(7));
  await run.start();
  for (let step = 0; step < STEPS / 2; step++) await run.step();
  await endings[ending](run);
  await run.connection.close().catch(() => {});
  await expect.poll(() => run.memory.used).toBe(0);
});
