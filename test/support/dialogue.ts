// A dialogue is a title (==), what clients send (>), and what RabbitMQ answers (<):
//
//   == a queue is declared
//   > 1 queue.declare queue: jobs, durable: true
//   < 1 queue.declare-ok name=jobs messages=0 consumers=0
//
// `1` is a channel, which is opened when needed. `b1` is on a second connection, and `ada1` on one
// of a user who has the rights that a name spells: configure and read for `cr` or `cr.one`.
// `$name` and `$replyTo` stand for the last such fields received. A line with `#` is a comment.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { openRaw } from './amqp.js';
import { lineOf } from './amqp-lines.js';

export const ADA = { configure: '^\\w*c', write: '^\\w*w', read: '^\\w*r' };

const folder = new URL('../protocols/amqp/dialogues/', import.meta.url);

export const dialogueFiles = readdirSync(folder).map((name) => {
  const url = new URL(name, folder);
  const texts = readFileSync(url, 'utf8')
    .trim()
    .split(/\n+(?===)/);
  const dialogues = texts.map((text) => [text.split('\n')[0].slice(3), text]);
  return { name, url, dialogues };
});

/** A queue's deliveries and confirms may come before or after the channel's own replies. */
const RANKS = { 'basic.deliver': 1, 'basic.cancel': 2, 'basic.ack': 3, 'basic.nack': 3 };

class Clients {
  heard = [];
  #open = new Map();
  #last = {};

  constructor(broker, { vhost = '/', ada = 'ada' }) {
    Object.assign(this, { broker, vhost, ada });
  }

  async say(line) {
    const filled = line.replace(/\$(\w+)/g, (_, name) => this.#last[name]);
    const [, who, number, name, rest] = /^> ([a-z]*)(\d+) (\S+)(.*)/.exec(filled);
    const [channel, fields] = [Number(number), parse(`{${rest}}`)];
    const { client, channels } = this.#open.get(who) ?? (await this.#connect(who));
    client.inbox.length = 0;
    if (!channels.has(channel)) await client.call(channel, 'channel.open');
    if (name.endsWith('.close') || name === 'tx.commit') return client.call(channel, name);
    if (name === 'basic.publish') client.publish(channel, fields);
    else client.send(channel, name, fields);
    // This changes nothing, and its answer shows that the line has been dealt with.
    if (channel > 0) await client.call(channel, 'access.request');
  }

  /** Gives up in the end, since what is missing shows best in a comparison of the whole text. */
  async hear(count) {
    const deadline = Date.now() + 15_000;
    while (this.heard.length < count && Date.now() < deadline) await sleep(1);
  }

  take() {
    const order = ({ who, channel, is }) => `${who}${channel} ${RANKS[is] ?? 0}`;
    return this.heard
      .splice(0)
      .sort((a, b) => order(a).localeCompare(order(b)))
      .map(({ who, ...received }) => `< ${who}${lineOf(received)}`)
      .map((line) => line.replaceAll(this.vhost, '/').replaceAll(this.ada, 'ada'));
  }

  async #connect(who) {
    const user = who === 'ada' ? this.ada : 'guest';
    const client = await openRaw(this.broker, { vhost: this.vhost, user });
    const channels = new Set([0, 1]);
    client.on('received', (received) => {
      const { is, channel, properties } = received;
      if (is.endsWith('.close')) client.send(channel, `${is}-ok`);
      if (is.startsWith('channel.close')) channels.delete(channel);
      if (is.startsWith('connection.close')) this.#open.delete(who);
      if (is === 'channel.open-ok') channels.add(channel);
      else if (is !== 'access.request-ok' && is !== 'hang-up')
        this.heard.push({ who, ...received });
      Object.assign(this.#last, received, properties);
    });
    return this.#open.set(who, { client, channels }).get(who);
  }
}

/**
 * Plays a dialogue, and returns it with the broker's own answers. It waits for as many answers as
 * the text has or, to record new ones, for `pause` milliseconds after each line.
 */
export async function play(broker, text, { pause, ...names } = {}) {
  const clients = new Clients(broker, names);
  const played = [];
  for (const step of text.split(/\n(?!<)/)) {
    const [line, ...answers] = step.split('\n');
    played.push(line);
    if (!line.startsWith('>')) continue;
    await clients.say(line);
    if (pause) await sleep(pause);
    else await clients.hear(answers.length);
    played.push(...clients.take());
  }
  return played.join('\n');
}
