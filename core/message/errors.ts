/** Every error code, with its meaning. Each protocol maps the codes to its own replies. */
export const errorCodes = {
  'access-refused': 'The user may not do this, or the login was refused.',
  'not-found': 'The vhost, exchange or queue does not exist.',
  'resource-locked': 'The queue is exclusive to another connection.',
  'precondition-failed': 'The request is invalid, or conflicts with what exists.',
  'not-allowed': 'The request breaks a rule or a limit of the connection.',
  'not-implemented': 'The broker does not offer this.',
  malformed: 'The bytes cannot be decoded.',
  'connection-forced': 'The broker or an operator closed the connection.',
  'credential-expired': "The user's credential ran out, and was not renewed.",
  'queue-full': 'A queue at its length limit refused the message.',
  'storage-failed': 'The storage cannot read or write.',
  'invalid-config': 'The config, a flag or a file that they name has a mistake.',
  'bad-usage': 'A command was given arguments that it does not take.',
  'plugin-failed': 'A plugin cannot be found, loaded, started or stopped.',
  unavailable: 'A port, a data directory or a node is not available.',
  internal: 'A fault in the broker or in a plugin.',
} as const;

export type ErrorCode = keyof typeof errorCodes;

/** An error with a stable code, and a message that is meant for the user who caused it. */
export class BrokerError extends Error {
  override readonly name = 'BrokerError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  /**
   * Gives anything thrown a code. An error that has one of ours keeps it, so a plugin can choose
   * its code without importing this class.
   */
  static from(thrown: unknown, fallback: ErrorCode = 'internal'): BrokerError {
    if (thrown instanceof BrokerError) return thrown;
    const { code, message } = Object(thrown) as { code?: string; message?: unknown };
    const known = code !== undefined && Object.hasOwn(errorCodes, code);
    return new BrokerError(known ? (code as ErrorCode) : fallback, String(message ?? thrown), {
      cause: thrown,
    });
  }
}

/** A declaration that can never succeed, such as that of an exclusive stream. */
export class DeclarationError extends BrokerError {
  constructor(reason: string) {
    super('precondition-failed', reason);
  }
}

/** A vhost has as many queues as its limit allows. */
export class QueueLimitError extends BrokerError {
  constructor(reason: string) {
    super('precondition-failed', reason);
  }
}

export const invalid = (reason: string): BrokerError =>
  new BrokerError('precondition-failed', reason);
