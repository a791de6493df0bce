import { expect } from 'vitest';

export const QUORUM = { 'x-queue-type': 'quorum' };

export const declare = (ch, name, args = {}) => ch.assertQueue(name, { arguments: args });

/** The arguments that send dead letters straight to a queue. */
export const into = (queue) => ({
  'x-dead-letter-exchange': '',
  'x-dead-letter-routing-key': queue,
});

/** Declares `q`, whose dead letters go to `grave`. */
export async function declareWithGrave(ch, args = {}) {
  await declare(ch, 'grave');
  await declare(ch, 'q', { ...into('grave'), ...args });
}

export const ready = async (ch, queue) => (await ch.checkQueue(queue)).messageCount;

/** Waits for a message, which the caller has to settle. */
export async function take(ch, queue) {
  await expect.poll(() => ready(ch, queue)).toBeGreaterThan(0);
  return ch.get(queue);
}

export const deaths = ({ properties }) =>
  properties.headers['x-death'].map(({ queue, reason, count }) => [queue, reason, count]);

export const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));
