import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import amqp from 'amqplib';
import { onTestFinished } from 'vitest';
import { createTestBroker } from 'warrenmq/testing';

// Everything that these functions open is closed when the test that called them ends.

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'warren-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** A broker in this process, on free ports. With `data` it uses storage-log, and can restart. */
export async function startBroker(config = {}) {
  // Tests move the clock by hours while they hold messages.
  const limits = { consumerTimeout: 0, ...config.limits };
  const broker = await createTestBroker({ log: { level: 'silent' }, ...config, limits });
  onTestFinished(() => broker.close());
  return broker;
}

/** An amqplib connection to anything that has a `url`. */
export async function connect(broker, { user = 'guest', password = user, vhost = '/' } = {}) {
  const { hostname, port } = new URL(broker.url);
  const target = { hostname, port: Number(port), username: user, password };
  const connection = await amqp.connect(
    { ...target, vhost: encodeURIComponent(vhost) },
    { noDelay: true },
  );
  connection.on('error', () => {});
  onTestFinished(() => connection.connection.stream.destroy(new Error('the test is over')));
  return connection;
}

/** A confirm channel on a connection of its own. */
export async function openChannel(broker, login) {
  const channel = await (await connect(broker, login)).createConfirmChannel();
  return channel.on('error', () => {});
}

/** A new broker and a confirm channel to it. */
export async function setUp(config) {
  const broker = await startBroker(config);
  return { broker, ch: await openChannel(broker) };
}

/** Publishes on a confirm channel, and resolves with 'ack' or 'nack'. */
export function publish(ch, exchange, key, body, options) {
  return new Promise((resolve) => {
    ch.publish(exchange, key, Buffer.from(body), options, (error) =>
      resolve(error ? 'nack' : 'ack'),
    );
  });
}

/** Publishes each body to a queue, and resolves with the confirms. */
export function put(ch, queue, bodies, options) {
  return Promise.all([...bodies].map((body) => publish(ch, '', queue, body, options)));
}

/** Starts a consumer, and returns the array that its messages are added to. */
export async function collect(ch, queue, options = { noAck: true }) {
  const messages = [];
  await ch.consume(queue, (message) => messages.push(message), options);
  return messages;
}

export const texts = (messages) => messages.map((message) => message?.content.toString());

/** Empties a queue, and returns the bodies as text. */
export async function drain(ch, queue) {
  const messages = [];
  for (;;) {
    const message = await ch.get(queue, { noAck: true });
    if (!message) return texts(messages);
    messages.push(message);
  }
}

/** Resolves with the error that the broker closes a channel or a connection with. */
export async function failureOf(channelOrConnection) {
  const [error] = await once(channelOrConnection, 'error');
  return error;
}
