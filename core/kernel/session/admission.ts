import type { Limits, User } from '../../contracts/index.js';
import { invalid } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { findProperty, slots } from '../../message/properties.js';
import type { HookTable } from '../registry/hook-table.js';

/** Ten years, as in RabbitMQ. */
const MAX_TTL_MS = 315_360_000_000;

/** Refuses a body that is too large. A protocol calls it as soon as it knows the size. */
export function assertMessageSize(size: number, { messageSize }: Limits): void {
  if (size <= messageSize) return;
  throw invalid(`message size ${size} is larger than configured max size ${messageSize}`);
}

/** Checks what a client publishes, and returns it as it is to be routed. */
export function checkPublished(
  message: Message,
  user: User,
  limits: Limits,
  hooks: HookTable,
): Message {
  const { data, propertiesStart } = message;
  assertMessageSize(message.bodySize, limits);
  const expiration = findProperty(data, propertiesStart, slots.expiration);
  if (expiration >= 0 && !isShortNumber(data, expiration)) checkExpiration(message);
  if (findProperty(data, propertiesStart, slots.userId) >= 0) checkUser(message, user);
  if (findProperty(data, propertiesStart, slots.headers) < 0) return message;
  return hooks.readHeaders?.call(message) ?? message;
}

function checkUser(message: Message, user: User): void {
  const claimed = message.property('userId');
  if (claimed === user.name || user.tags.includes('impersonator')) return;
  throw invalid(`user_id property set to '${claimed}' but authenticated user was '${user.name}'`);
}

// Recognises the usual expiration by its bytes, to avoid a regular expression for each message.
function isShortNumber(data: Buffer, at: number): boolean {
  const length = data[at]!;
  for (let index = 1; index <= length; index++) {
    if (data[at + index]! < 0x30 || data[at + index]! > 0x39) return false;
  }
  return length > 0 && length < 12;
}

function checkExpiration(message: Message): void {
  const text = message.property('expiration')!;
  const [, digits, rest] = /^([+-]?\d+)(.*)$/s.exec(text) ?? [];
  let fault: string | undefined;
  if (digits === undefined) fault = 'no_integer';
  else if (rest) fault = `{leftover_string,"${rest}"}`;
  else if (Number(digits) < 0) fault = `{value_negative,${digits}}`;
  else if (Number(digits) > MAX_TTL_MS) fault = `{value_too_large,${digits}}`;
  if (fault) throw invalid(`invalid expiration '${text}': ${fault}`);
}
