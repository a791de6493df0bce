import { randomUUID } from 'node:crypto';
import { connect } from 'node:net';
import mqttPacket from 'mqtt-packet';
import { onTestFinished } from 'vitest';
import { startBroker } from '../../support/broker.js';

/** A session that outlives its connection, and is taken up again by the same login. */
export const lasting = (clientId, properties = {}) => ({
  clientId,
  clean: false,
  properties: { sessionExpiryInterval: 600, ...properties },
});

export function startMqtt(options = {}, { plugins, ...config } = {}) {
  return startBroker({ ...config, plugins: { mqtt: options, ...plugins } });
}

/** A client that sends exactly the packets that it is told to, and acknowledges nothing unasked. */
export class WireClient {
  packets = [];
  #lastId = 0;
  #changed = () => {};

  constructor(socket, version = 5) {
    this.socket = socket.on('error', () => {});
    this.version = version;
    this.closed = new Promise((resolve) => socket.on('close', resolve));
    const parser = mqttPacket.parser({ protocolVersion: version });
    parser.on('packet', (packet) => this.packets.push(packet));
    socket.on('data', (chunk) => {
      parser.parse(chunk);
      this.#changed();
    });
    socket.on('close', () => this.#changed());
    onTestFinished(() => void socket.destroy());
  }

  send(packet) {
    this.socket.write(mqttPacket.generate(packet, { protocolVersion: this.version }));
  }

  /** Takes the first packet of this kind, once there is one. */
  async take(cmd) {
    for (;;) {
      const index = this.packets.findIndex((packet) => packet.cmd === cmd);
      if (index >= 0) return this.packets.splice(index, 1)[0];
      if (this.socket.closed) throw new Error(`no ${cmd} in ${JSON.stringify(this.packets)}`);
      await new Promise((resolve) => {
        this.#changed = resolve;
      });
    }
  }

  /** Resolves with the code of the CONNACK. */
  async login({ password, ...fields } = {}) {
    this.send({
      cmd: 'connect',
      protocolId: this.version === 3 ? 'MQIsdp' : 'MQTT',
      protocolVersion: this.version,
      clientId: randomUUID(),
      password: password && Buffer.from(password),
      ...fields,
    });
    this.connack = await this.take('connack');
    return this.connack.reasonCode ?? this.connack.returnCode;
  }

  async subscribe(topic, { id, ...options } = {}) {
    const subscriptions = [{ topic, qos: 1, ...options }];
    const properties = id === undefined ? undefined : { subscriptionIdentifier: id };
    this.send({ cmd: 'subscribe', messageId: ++this.#lastId, subscriptions, properties });
    return (await this.take('suback')).granted[0];
  }

  async unsubscribe(topic) {
    this.send({ cmd: 'unsubscribe', messageId: ++this.#lastId, unsubscriptions: [topic] });
    return (await this.take('unsuback')).granted?.[0];
  }

  /** Sends a PUBLISH, and waits for nothing. */
  post(topic, payload, options) {
    const messageId = options?.messageId ?? ++this.#lastId;
    this.send({ cmd: 'publish', topic, payload, qos: 1, messageId, ...options });
    return messageId;
  }

  /** Publishes to the end of the exchange, and resolves with the reason code. */
  async publish(topic, payload, options) {
    const messageId = this.post(topic, payload, options);
    if (options?.qos === 0) return this.ping();
    if (options?.qos !== 2) return (await this.take('puback')).reasonCode;
    const { reasonCode } = await this.take('pubrec');
    this.send({ cmd: 'pubrel', messageId });
    await this.take('pubcomp');
    return reasonCode;
  }

  /** Takes the next message, and completes its exchange. */
  async receive() {
    const packet = await this.take('publish');
    const { qos, messageId } = packet;
    if (qos > 0) this.send({ cmd: qos === 1 ? 'puback' : 'pubrec', messageId });
    if (qos === 2) {
      await this.take('pubrel');
      this.send({ cmd: 'pubcomp', messageId });
    }
    return { ...packet, text: packet.payload.toString() };
  }

  async texts(count) {
    const texts = [];
    while (texts.length < count) texts.push((await this.receive()).text);
    return texts;
  }

  async ping() {
    this.send({ cmd: 'pingreq' });
    await this.take('pingresp');
  }

  /** The packets that are left once the broker has handled all that was sent to it. */
  async leftOver() {
    await this.ping();
    return this.packets;
  }

  /** The reason code that the broker hangs up with. */
  async farewell() {
    await this.closed;
    return this.packets.find(({ cmd }) => cmd === 'disconnect')?.reasonCode;
  }

  async disconnect(fields) {
    this.send({ cmd: 'disconnect', ...fields });
    await this.closed;
  }

  /** Leaves without a DISCONNECT. */
  async drop() {
    this.socket.end();
    await this.closed;
  }
}

export function dial(broker, version) {
  const { host, port } = broker.address('mqtt');
  return new WireClient(connect({ host, port, noDelay: true }), version);
}

export async function logIn(broker, { version, ...fields } = {}) {
  const client = dial(broker, version);
  const code = await client.login(fields);
  if (code !== 0) throw new Error(`the login was refused with ${code}`);
  return client;
}

export async function subscriber(broker, filter, options, login) {
  const client = await logIn(broker, login);
  await client.subscribe(filter, options);
  return client;
}
