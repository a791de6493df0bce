import type { Connection } from '../../contracts/session.js';
import { BrokerError } from '../../message/errors.js';
import type { LiveQueue } from './queue.js';

/** Refuses a connection that the queue, if it exists, is locked against. */
export function assertAccessible(
  queue: LiveQueue | undefined,
  connection: Connection | undefined,
  exclusive?: boolean,
): void {
  if (!queue) return;
  const locked = queue.exclusive && (!queue.owner || queue.owner !== connection);
  if (!locked && (exclusive === undefined || exclusive === queue.exclusive)) return;
  throw new BrokerError(
    'resource-locked',
    `cannot obtain exclusive access to locked ${queue.label}. It could be originally declared ` +
      'on another connection or the exclusive property value does not match that of the ' +
      'original declaration.',
  );
}
