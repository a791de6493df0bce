import type { Limits } from '../../contracts/index.js';
import { BrokerError, invalid } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { findProperty, slots } from '../../message/properties.js';

/** Ten years, as in RabbitMQ. */
const MAX_TTL_MS = 315_360_000_000;

/** What `assertMessageSize` throws. */
export class MessageSizeError extends BrokerError {
  constructor(size: number, limit: number) {
    super(
      'precondition-failed',
      `message size ${size} is larger than configured max size ${limit}`,
    );
  }
}

/** Refuses a body that is too large. A protocol calls it as soon as it knows the size. */
export function assertMessageSize(size: number, { messageSize }: Limits): void {
  if (size > messageSize) throw new MessageSizeError(size, messageSize);
}

/** The checks on a new message that do not depend on who publishes it. */
export function checkMessage(message: Message, limits: Limits): void {
  const { data } = message;
  assertMessageSize(message.bodySize, limits);
  const expiration = findProperty(data, message.propertiesStart, slots.expiration);
  if (expiration >= 0 && !isShortNumber(data, expiration)) checkExpiration(message);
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
