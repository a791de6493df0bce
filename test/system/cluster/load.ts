import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { connect, openChannel, scratchDirectory } from '../../support/broker.js';
import { History } from './history.js';

/** One for each shard. */
const QUEUES = Array.from({ length: 12 }, (_, index) => `queue-${index}`);
const WINDOW = 600;
export const PATIENTLY = { interval: 100, timeout: 90_000 };

/** Clients on every node that publish with confirms to every queue, and consume from every queue. */
export class Load {
  history = new History(scratchDirectory());
  /** The plugins that the nodes need for it. */
  plugins = {
    'delayed-message': {},
    [fileURLToPath(new URL('witness.mjs', import.meta.url))]: { directory: this.history.directory },
  };
  /** The node of each connection that was lost, or whose consumer was cancelled. */
  interruptions = [];
  publishing = true;
  over = false;
  clients = 0;

  constructor() {
    onTestFinished(() => {
      this.over = true;
    });
  }

  /** A client connects again, to whatever is at its place in `nodes` by then. */
  async start(nodes) {
    const ch = await openChannel(nodes[0]);
    const delayed = { arguments: { 'x-delayed-type': 'direct' } };
    for (const queue of QUEUES) await ch.assertQueue(queue);
    for (const queue of QUEUES) {
      await ch.assertExchange(`later-${queue}`, 'x-delayed-message', delayed);
      await ch.bindQueue(queue, `later-${queue}`, queue);
    }
    for (const index of nodes.keys()) this.attend(() => nodes[index]);
    await this.served();
  }

  async attend(nodeOf) {
    for (; !this.over; await sleep(200)) {
      const node = nodeOf();
      try {
        const connection = await connect(node);
        const closed = new Promise((resolve) => connection.once('close', resolve));
        await this.work(connection, node).catch(() => connection.close().catch(() => {}));
        await closed;
        this.interruptions.push(node.name);
      } catch {}
    }
  }

  async work(connection, node) {
    const { published, deliveries } = this.history;
    const client = `${node.name}${++this.clients}`;
    const ch = (await connection.createConfirmChannel()).on('error', () => {});
    await ch.prefetch(20);
    for (const queue of QUEUES) {
      await ch.consume(queue, (message) => {
        if (!message) return void this.interruptions.push(node.name);
        const { redelivered } = message.fields;
        const body = message.content.toString();
        deliveries.push({ body, queue, consumer: client, redelivered, at: performance.now() });
        ch.ack(message);
      });
    }
    let unconfirmed = 0;
    for (let number = 0; this.publishing && !this.over; await sleep(20)) {
      for (const queue of unconfirmed < WINDOW ? QUEUES : []) {
        const delayed = ++number % 7 === 0;
        const entry = { queue, publisher: client, number, delayed, at: performance.now() };
        const body = `${client}:${number}`;
        const options = { persistent: true, headers: delayed ? { 'x-delay': 1000 } : {} };
        ch.publish(delayed ? `later-${queue}` : '', queue, Buffer.from(body), options, (error) => {
          entry.outcome = !error ? 'ack' : /nacked/.test(error.message) ? 'nack' : 'unknown';
          unconfirmed--;
        });
        published.set(body, entry);
        unconfirmed++;
      }
    }
  }

  /** Waits for every queue to confirm and deliver a new message, and says how long that took. */
  async served(since = performance.now()) {
    await expect.poll(() => this.history.servedSince(since).size, PATIENTLY).toBe(QUEUES.length);
    return Math.max(...this.history.servedSince(since).values()) - since;
  }

  /** Waits until a client of this node has had a message confirmed. */
  async servedBy({ name }) {
    const since = performance.now();
    const counts = ({ publisher, at, outcome }) =>
      at > since && outcome === 'ack' && publisher.startsWith(name);
    await expect
      .poll(() => [...this.history.published.values()].some(counts), PATIENTLY)
      .toBe(true);
  }

  /** Stops publishing, and checks the whole history. */
  async check() {
    const { history } = this;
    await this.served();
    this.publishing = false;
    await expect.poll(() => history.hanging().slice(0, 10), PATIENTLY).toEqual([]);
    await expect.poll(() => history.lost().slice(0, 10), PATIENTLY).toEqual([]);
    expect(history.invented()).toEqual([]);
    expect(history.disordered().slice(0, 10)).toEqual([]);
    expect(history.overlaps()).toEqual([]);
  }
}
