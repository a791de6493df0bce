import { publish } from '../../support/broker.js';
import { operate } from '../../support/operations.js';

export const HOUR = 3_600_000;
export const WHILE_QUEUED = { 'x-message-deduplication': true };
export const FOR_AN_HOUR = { ...WHILE_QUEUED, 'x-cache-ttl': HOUR };

export const setUp = (config = {}) =>
  operate({ ...config, plugins: { deduplication: {}, ...config.plugins } });

/** Publishes messages whose bodies are their ids, and resolves with the confirms. */
export function send(ch, ids, { exchange = '', ...options } = {}) {
  const one = (id) =>
    publish(ch, exchange, 'q', id, { messageId: id, persistent: true, ...options });
  return Promise.all([...ids].map(one));
}
