import type { Message } from 'warrenmq';

const HEADER = 'x-delay';
const MAX_DELAY_MS = 100 * 365.25 * 24 * 60 * 60 * 1000;

/** The milliseconds that a message asks to wait, or 0. It throws if they are past the limit. */
export function delayOf(message: Message): number {
  const value = message.header(HEADER);
  if (typeof value !== 'number' && typeof value !== 'string' && typeof value !== 'bigint') return 0;
  const delay = Number(value);
  if (delay > MAX_DELAY_MS) {
    throw new Error(`${HEADER} is ${delay} ms, and the limit is ${MAX_DELAY_MS} ms (100 years)`);
  }
  return Number.isNaN(delay) ? 0 : Math.max(delay, 0);
}

/** Negates the delay, so that consumers can see it and no exchange applies it again. */
export function withDelayElapsed(message: Message): Message {
  return message.with({ properties: { headers: { [HEADER]: -Math.trunc(delayOf(message)) } } });
}
