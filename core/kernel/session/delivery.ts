import type { QueueBackend } from '../../contracts/queue-type.js';
import type { Delivery } from '../../contracts/session.js';
import type { Message } from '../../message/message.js';
import type { LiveQueue } from '../topology/queue.js';
import type { LiveSubscription } from './subscription.js';

/** A delivery, with what it takes to settle it. */
export interface OpenDelivery extends Delivery {
  /** A copy may take its place, if it stays unsettled. */
  message: Message;
  readonly queue: LiveQueue;
  readonly subscription: LiveSubscription | undefined;
  readonly backend: QueueBackend;
  readonly token: unknown;
  /** When the acknowledgement time-out first saw it, or 0. */
  seenAt: number;
}

/** Where a delivery comes from: a subscription, or a single `get`. */
export interface Source {
  readonly queue: LiveQueue;
  readonly backend: QueueBackend;
  readonly noAck: boolean;
}

export function openDelivery(
  tag: number,
  message: Message,
  redelivered: boolean,
  token: unknown,
  { queue, backend }: Source,
  subscription: LiveSubscription | undefined,
): OpenDelivery {
  return { tag, message, redelivered, queue, subscription, backend, token, seenAt: 0 };
}
