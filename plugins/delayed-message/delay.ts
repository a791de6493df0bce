import type { Message } from 'warrenmq';

const HEADER = 'x-delay';
const LONGEST_DELAY = 100 * 365.25 * 24 * 60 * 60 * 1000;

/** The milliseconds that a message asks to wait, or 0. It throws if they are past the limit. */
export function delayOf(message: Message): number {
  const value = message.header(HEADER);
  if (typeof value !== 'number' && typeof value !== 'string' && typeof value !== 'bigint') return 0;
  const delay = Number(value);
  if (delay > LONGEST_DELAY) {
    throw new Error(`${HEADER} is ${delay} ms, and the limit is ${LONGEST_DELAY} ms (100 years)`);
  }
  return Number.isNaN(delay) ? 0 : Math.max(delay, 0);
}

/** The delay is negated, which tells consumers of it and keeps it from applying a second time. */
export function withDelayServed(message: Message): Message {
  return message.with({ properties: { headers: { [HEADER]: -Math.trunc(delayOf(message)) } } });
}
