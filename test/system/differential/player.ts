import { openRaw } from '../../support/amqp.js';
import { lineOf } from '../../support/amqp-lines.js';

const CHANNELS = [1, 2, 3];
const PROBE = 9;
const UNANSWERED = ['basic.publish', 'basic.ack', 'basic.nack', 'basic.reject'];

/** Makes moves on one broker, over two connections, and notes all that comes back. */
export class Player {
  /** What has come since the last move. */
  heard = [];
  sides = [];

  constructor(broker, vhost, queues) {
    this.vhost = vhost;
    this.broker = broker;
    this.queues = queues;
  }

  /** Opens the connections and channels that are not open. */
  async prepare() {
    for (const number of [0, 1]) {
      this.sides[number] ??= await this.#connect(number);
      const { client, channels } = this.sides[number];
      for (const channel of [...CHANNELS, PROBE].filter((one) => !channels.has(one))) {
        await client.call(channel, 'channel.open');
        channels.set(channel, { held: [], confirmed: new Set() });
      }
    }
  }

  async move(side, channel, name, fields) {
    const { client, channels } = this.sides[side];
    client.inbox.length = 0;
    const { tag, multiple, nowait } = fields;
    const answered = !nowait && !UNANSWERED.includes(name);
    if (name === 'basic.publish') client.publish(channel, fields);
    else if (!answered) client.send(channel, name, fields);
    else await client.call(name === 'connection.close' ? 0 : channel, name, fields);
    const state = channels.get(channel);
    if (state && name.endsWith('.select')) state.mode = name.split('.')[0];
    if (!state || answered) return;
    state.held = state.held.filter((one) => (multiple ? one > tag : one !== tag));
    // This changes nothing, and its answer shows that the move has been dealt with.
    await client.call(channel, 'channel.flow', { active: true });
  }

  /** The side and the number of each channel that has transactions. */
  transacting() {
    return this.sides.flatMap(({ channels }, side) =>
      [...channels].filter(([, { mode }]) => mode === 'tx').map(([channel]) => [side, channel]),
    );
  }

  /** Deletes the queues and these exchanges, and closes both connections. */
  async clear(exchanges) {
    // An exclusive queue can be deleted only by its own side.
    for (const side of [0, 1]) {
      for (const queue of this.queues) await this.#probe(side, 'queue.delete', { queue });
    }
    for (const exchange of exchanges) await this.#probe(0, 'exchange.delete', { exchange });
    for (const { client } of [...this.sides]) await client.call(0, 'connection.close');
    this.heard = [];
  }

  /** What has been heard, in no particular order, and the counts of each queue. */
  async view() {
    const counts = [];
    for (const queue of this.queues) {
      const reply = await this.#probe(0, 'queue.declare', { queue, passive: true });
      counts.push(
        `${queue}: ${reply.code ?? `${reply.messages} ready, ${reply.consumers} reading`}`,
      );
    }
    await this.#probe(1, 'channel.flow', { active: true });
    return [...this.heard.toSorted(), ...counts];
  }

  async #probe(side, name, fields) {
    await this.prepare();
    const { client } = this.sides[side];
    client.inbox.length = 0;
    return client.call(PROBE, name, fields);
  }

  async #connect(number) {
    const client = await openRaw(this.broker, { vhost: this.vhost });
    await client.call(1, 'channel.close');
    const channels = new Map();
    client.on('received', (received) => {
      const { is, channel } = received;
      const state = channels.get(channel);
      if (is === 'channel.close' || is === 'connection.close') client.send(channel, `${is}-ok`);
      if (is.startsWith('channel.close')) channels.delete(channel);
      if (is.startsWith('connection.close')) this.sides[number] = undefined;
      if (is === 'basic.deliver' || is === 'basic.get-ok') state?.held.push(received.tag);
      if (channel === PROBE || /open-ok|flow-ok|hang-up/.test(is)) return;
      for (const one of singly(received, state)) this.heard.push(`${number}.${lineOf(one)}`);
    });
    return { client, channels };
  }
}

/** A broker is free to confirm many messages in one frame. */
function singly(received, state) {
  const { is, channel, tag, multiple } = received;
  if (is !== 'basic.ack' && is !== 'basic.nack') return [received];
  const tags = multiple ? Array.from({ length: tag }, (_, index) => index + 1) : [tag];
  const fresh = tags.filter((one) => !state.confirmed.has(one));
  for (const one of fresh) state.confirmed.add(one);
  return fresh.map((one) => ({ is, channel, tag: one }));
}
