import { openChannel, publish, startBroker } from '../../support/broker.js';

export const HOUR = 60 * 60 * 1000;

export function declareDelayed(ch, name, type, args = {}) {
  const options = { arguments: { 'x-delayed-type': type, ...args } };
  return ch.assertExchange(name, 'x-delayed-message', options);
}

export async function bindQueue(ch, queue, key, args?) {
  await ch.assertQueue(queue, { arguments: args });
  await ch.bindQueue(queue, 'later', key);
}

/** Publishes a persistent message to `later`, and resolves with its confirm. */
export function delay(ch, body, milliseconds, { key = 'k', headers = {}, ...options } = {}) {
  const all = { persistent: true, headers: { 'x-delay': milliseconds, ...headers }, ...options };
  return publish(ch, 'later', key, body, all);
}

/** A broker whose delayed direct exchange `later` leads to the queue `q`. */
export async function setUpDelayed(config?) {
  const broker = await startBroker(config);
  await broker.enable('delayed-message');
  const ch = await openChannel(broker);
  await declareDelayed(ch, 'later', 'direct');
  await bindQueue(ch, 'q', 'k');
  return { broker, ch };
}

export async function waiting(broker, exchange = 'later') {
  const { rows } = await broker.command('list_delayed_messages');
  return rows.find((row) => row.exchange === exchange)?.messages;
}
