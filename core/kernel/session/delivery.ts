import type { Delivery, QueueBackend } from '../../contracts/index.js';
import type { Message } from '../../message/message.js';
import type { KernelQueue } from '../topology/queue.js';
import type { KernelSubscription } from './subscription.js';

/** A delivery, with what it takes to settle it. */
export interface OpenDelivery extends Delivery {
  /** `HeldMessageCopier` may replace it with a copy. */
  message: Message;
  readonly queue: KernelQueue;
  readonly subscription: KernelSubscription | undefined;
  readonly backend: QueueBackend;
  readonly token: unknown;
  /** When the acknowledgement time-out first saw it, or 0. */
  seenAt: number;
}

/** Where a delivery comes from: a subscription, or a single `get`. */
export interface DeliverySource {
  readonly queue: KernelQueue;
  readonly backend: QueueBackend;
  readonly noAck: boolean;
}
