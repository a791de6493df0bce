import { EventEmitter, once } from 'node:events';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';
import { readProperties } from '../../core/message/properties.js';
import { GREETING, message, method, parseMethod } from './amqp-frames.js';

const WITH_CONTENT = ['basic.deliver', 'basic.get-ok', 'basic.return'];
const ENDINGS = ['channel.close', 'connection.close', 'hang-up'];

const CAPABILITIES = {
  authentication_failure_close: true,
  consumer_cancel_notify: true,
  'connection.blocked': true,
};

/**
 * An AMQP client that sends whatever it is told to. What it receives gathers in `inbox`, each
 * method as its fields, its name (`is`) and its `channel`. The last entry is a `hang-up`.
 */
export class RawClient extends EventEmitter {
  inbox = [];
  heartbeats = 0;
  largestFrame = 0;
  #unread = Buffer.alloc(0);
  #incomplete = new Map();

  constructor(broker) {
    super();
    const { hostname, port } = new URL(broker.url);
    this.socket = connect({ host: hostname, port: Number(port), noDelay: true });
    this.socket.on('data', (chunk) => this.#read(chunk)).on('error', () => {});
    this.socket.on('close', () => this.#receive({ is: 'hang-up', channel: 0 }));
    onTestFinished(() => void this.socket.destroy());
  }

  write(...frames) {
    this.socket.write(Buffer.concat(frames));
  }

  send(channel, name, fields) {
    this.write(method(channel, name, fields));
  }

  publish(channel, fields) {
    this.write(message(channel, fields));
  }

  /** Takes the first method that `wanted` names or accepts, or else whatever ends the wait. */
  async next(wanted = () => true, channel = undefined) {
    const fits = (one) =>
      ENDINGS.includes(one.is)
        ? one.channel === 0 || one.channel === (channel ?? one.channel)
        : one.channel === (channel ?? one.channel) && (one.is === wanted || wanted.call?.(0, one));
    for (;;) {
      const index = this.inbox.findIndex(fits);
      if (this.inbox[index]?.is === 'hang-up') return this.inbox[index];
      if (index >= 0) return this.inbox.splice(index, 1)[0];
      await once(this, 'received');
    }
  }

  /** Sends a method, and resolves with its reply or with the refusal. */
  call(channel, name, fields) {
    this.send(channel, name, fields);
    return this.next(({ is }) => is === `${name}-ok` || is === `${name}-empty`, channel);
  }

  /** Goes through the handshake, and resolves with `connection.open-ok` or with the refusal. */
  async logIn({ user = 'guest', password = user, vhost = '/', start, tune } = {}) {
    this.write(GREETING);
    this.server = await this.next();
    const properties = { capabilities: CAPABILITIES };
    const response = `\0${user}\0${password}`;
    this.send(0, 'connection.start-ok', { properties, mechanism: 'PLAIN', response, ...start });
    this.offer = await this.next();
    if (this.offer.is !== 'connection.tune') return this.offer;
    this.send(0, 'connection.tune-ok', { ...this.offer, heartbeat: 0, ...tune });
    return this.call(0, 'connection.open', { vhost });
  }

  #read(chunk) {
    let data = Buffer.concat([this.#unread, chunk]);
    if (data.equals(GREETING)) return this.#receive({ is: 'greeting', channel: 0 });
    while (data.length >= 8 && data.length >= data.readUInt32BE(3) + 8) {
      const end = data.readUInt32BE(3) + 7;
      if (data[end] !== 0xce) throw new Error('the broker sent a frame without its end marker');
      this.largestFrame = Math.max(this.largestFrame, end + 1);
      this.#frame(data[0], data.readUInt16BE(1), data.subarray(7, end));
      data = data.subarray(end + 1);
    }
    this.#unread = data;
  }

  #frame(type, channel, payload) {
    if (type === 8) return void this.heartbeats++;
    const open = this.#incomplete.get(channel);
    if ((type === 1) === (open !== undefined)) throw new Error(`a misplaced frame of type ${type}`);
    if (type === 1) {
      const received = { ...parseMethod(payload), channel };
      if (!WITH_CONTENT.includes(received.is)) return this.#receive(received);
      return void this.#incomplete.set(channel, { received, parts: [] });
    }
    if (type === 2) {
      open.missing = Number(payload.readBigUInt64BE(4));
      open.received.encoded = payload.subarray(12);
      open.received.properties = readProperties(payload, 12);
    } else {
      open.parts.push(payload);
      open.missing -= payload.length;
    }
    if (open.missing > 0) return;
    this.#incomplete.delete(channel);
    this.#receive({ ...open.received, body: Buffer.concat(open.parts).toString('latin1') });
  }

  #receive(received) {
    this.inbox.push(received);
    this.emit('received', received);
  }
}

/** A raw client that has logged in, and has channel 1 open. */
export async function openRaw(broker, login) {
  const client = new RawClient(broker);
  const reply = await client.logIn(login);
  if (reply.is !== 'connection.open-ok') throw new Error(`no login: ${brief(reply)}`);
  await client.call(1, 'channel.open');
  return client;
}

/** A method's name or, for a close, such a line as `channel 404 NOT_FOUND - no queue`. */
export const brief = ({ is, code, text }) =>
  is.endsWith('.close') ? `${is.split('.')[0]} ${code} ${text}` : is;
