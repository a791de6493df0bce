import { BrokerError } from 'warrenmq';
import { encodeFrame, type ReplyHeaders, VERSIONS, type Version } from './frame.js';

/** An ERROR frame's `message` header and its body. As on RabbitMQ, the connection stays open. */
export class StompError extends Error {
  constructor(
    readonly summary: string,
    detail: string,
  ) {
    super(detail);
  }
}

/** An error that ends the connection. */
export class FatalError extends StompError {}

export const malformed = (detail: string): FatalError => new FatalError('Malformed frame', detail);

export function invalidHeader(name: string, value: string, expected: string): StompError {
  return new StompError('Invalid header', `'${name}' must be ${expected}, and is '${value}'\n`);
}

/** The kernel's errors are fatal, and are worded as the AMQP errors that RabbitMQ passes on. */
export function asStompError(thrown: unknown): StompError {
  if (thrown instanceof StompError) return thrown;
  const { code, message } = BrokerError.from(thrown);
  const name = code === 'internal' ? 'internal_error' : code.replaceAll('-', '_');
  return new FatalError(name, `${name.toUpperCase()} - ${message}`);
}

export function errorFrame(error: StompError, version: Version, extra?: ReplyHeaders): string {
  const headers = {
    message: error.summary,
    'content-type': 'text/plain',
    version: VERSIONS.join(),
    ...extra,
  };
  return encodeFrame('ERROR', headers, version, error.message);
}
