import type { BrokerError } from '../message/errors.js';
import type { Table } from '../message/field-table.js';
import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Ledger } from './ledger.js';
import type { StoredEntry } from './storage.js';
import type { DeleteConditions, Queue } from './topology.js';

/**
 * What becomes of a delivered message: done with, back to its queue, or dead-lettered. `requeue`
 * says that the client has failed with it, and `release` only that the client holds it no longer.
 */
export type Outcome = 'ack' | 'requeue' | 'release' | 'reject';

export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

export interface QueueType {
  /** Only plugins can declare queues of a hidden type, and listings leave them out. */
  readonly hidden?: boolean;
  /** The arguments that must be the same when a queue is declared again. */
  readonly significantArguments?: readonly string[];
  /** A queue skips a whole policy that has one of these keys, and takes the next that matches. */
  readonly unsupportedPolicyKeys?: readonly string[];
  /**
   * Keys that this type supports here but not in RabbitMQ. They count as unsupported, unless the
   * policy's `apply-to` names this type or the policy also has a key that a plugin has added.
   */
  readonly optInPolicyKeys?: readonly string[];
  /** Throws if this new queue cannot be of this type. A stored queue is not checked again. */
  validate?(queue: Queue): void;
  /** The exchange that a queue with these arguments publishes to, which takes a permission. */
  forwardsTo?(args: Table): string | undefined;
  open(queue: Queue, services: QueueServices): QueueBackend;
}

/** What the kernel offers to the backend of one queue. */
export interface QueueServices {
  readonly ledger: Ledger;
  /** Deletes the queue, unless the broker is stopping. */
  delete(): void;
  /** Tells observers that a message has died, whether or not it has somewhere to go. */
  died(message: Message, reason: DeathReason): void;
}

/** A consumer as a queue sees it. */
export interface Consumer {
  readonly tag: string;
  /** Its messages count as settled once they are delivered. */
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly arguments: Table;
  /** How many more messages it takes now. `QueueBackend.credit` tells when this leaves zero. */
  readonly credit: number;
  /** Unless `noAck` is set, `token` comes back through `QueueBackend.settle`. */
  deliver(message: Message, redelivered: boolean, token: unknown): void;
  /** The queue has ended the subscription, as it is deleted or no longer there. */
  cancelled(reason: BrokerError): void;
}

/** A message taken from a queue without a subscription. */
export interface Fetched {
  readonly message: Message;
  readonly redelivered: boolean;
  readonly token: unknown;
  /** The messages that are still ready. */
  readonly remaining: number;
}

/** A ready message, seen where it waits. */
export interface Browsed {
  /** Above 0, and above that of every earlier arrival. It holds while the backend is open. */
  readonly id: number;
  readonly message: Message;
  /** How many deliveries have ended without settling it. */
  readonly deliveries: number;
  /** The time of its next delivery if it waits for a retry, or else 0. */
  readonly notBefore: number;
}

export interface BrowsedPage {
  /** Oldest first. There may be fewer than were asked for, even none, though more follow. */
  readonly messages: readonly Browsed[];
  /** What to browse after next, unless this is the end. */
  readonly next: number | undefined;
  /** No message that has arrived so far has a higher id. */
  readonly newest: number;
}

/** A message that is to leave its queue: for good or, as `to.message`, for a queue of the vhost. */
export interface Withdrawal {
  readonly id: number;
  readonly to?: { readonly queue: string; readonly message: Message } | undefined;
}

/** A message that was no longer ready is in neither count. */
export interface WithdrawalReport {
  readonly withdrawn: number;
  /** These are still in their place. */
  readonly refused: number;
  readonly refusals: readonly (readonly [queue: string, reason: string])[];
}

/** Follows which messages are in a queue, ready or unsettled. */
export interface Watcher {
  /** `serial` tells this message from the others of the queue. */
  entered(serial: number, message: Message): void;
  /** It may come twice, and for a message that was not announced. */
  left(serial: number): void;
}

export interface Watch {
  /** Resolves once the messages that were there at the start have been announced. */
  readonly ready: Promise<void>;
  stop(): void;
}

export interface QueueStats {
  readonly ready: number;
  readonly readyBytes: number;
  readonly unacked: number;
  readonly unackedBytes?: number;
  readonly consumers: number;
  /** From 0 to 1: how far the consumers can take new messages at once. */
  readonly consumerCapacity?: number;
  /** How often a message may return to the queue, if the type reports that. */
  readonly deliveryLimit?: number | 'unlimited';
}

/**
 * The messages of a queue. Callers treat it as a reference to something that may live on another
 * node: what is done for each message returns nothing, and the rest is asynchronous.
 */
export interface QueueBackend {
  /** Refuse the receipt, or hold it until the message is safe. */
  enqueue(message: Message, receipt: Receipt | undefined): void;
  settle(token: unknown, outcome: Outcome): void;
  /** The consumer has credit again. */
  credit(consumer: Consumer): void;
  consume(consumer: Consumer): Promise<void>;
  cancel(consumer: Consumer): Promise<void>;
  get(noAck: boolean): Promise<Fetched | undefined>;
  /** Drops the ready messages, and resolves with their number. */
  purge(): Promise<number>;
  stats(): Promise<QueueStats>;
  /** The ready messages whose ids are above `after`. It changes nothing. */
  browse?(after: number, limit: number): Promise<BrowsedPage>;
  /** Takes browsed messages out, each only once it is safe where it goes. */
  withdraw?(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport>;
  /** Announces what is left of the last `reach` arrivals, and then each change. On its node only. */
  watch?(watcher: Watcher, reach: number): Watch;
  /** This delivery stays unsettled, so its message is best kept as `retained()` gives it. */
  retain?(token: unknown): void;
  /** A client has declared the queue again, which counts as use. */
  touch?(): void;
  /** `queue.policy` is no longer what it was. This does not come before `start`. */
  policyChanged?(): void;
  /** For listings: the consumer that gets every message, if the others only stand by. */
  readonly singleActive?: Consumer | undefined;
  /** An entry of the ledger from before a restart. These come in order, and before `start`. */
  restore?(entry: StoredEntry): void;
  start?(): void;
  /**
   * Throws if a condition is not met. Otherwise it cancels the consumers, removes the messages
   * from the ledger, and resolves with the number that were ready.
   */
  delete(conditions: DeleteConditions): Promise<number>;
  /** The broker stops, or the type is disabled. The messages stay in the ledger. */
  close(): void;
}
