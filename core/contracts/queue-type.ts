import type { BrokerError } from '../message/errors.js';
import type { Table } from '../message/field-table.js';
import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Ledger } from './ledger.js';
import type { JsonObject } from './rows.js';
import type { Connection } from './session.js';
import type { StoredEntry, StoredRun } from './storage.js';
import type { QueueStream } from './stream.js';
import type { DeleteConditions, Queue } from './topology.js';

/**
 * How a delivery is settled. `ack` removes the message, and `reject` dead-letters it. Both others
 * return it to the queue: `requeue` if the client failed to process it, so a retry delay applies,
 * and `release` if the client only gave it up, as when its session closes.
 */
export type Outcome = 'ack' | 'requeue' | 'release' | 'reject';

/** What a client may add to an outcome other than `ack`. A queue type is free to ignore it. */
export interface OutcomeDetails {
  /**
   * With `false`, a released message counts no failed delivery, as towards a delivery limit. A
   * `basic.nack` is a `requeue` with `false`, and the queue decides whether that counts.
   */
  readonly attempted?: boolean | undefined;
  /** The broker releases a message that no client has seen. It goes back as if it had never left. */
  readonly unseen?: boolean | undefined;
  /** Merged into the message, as by `Message.with`, before it is requeued or dead-lettered. */
  readonly changes?: { readonly headers?: Table; readonly annotations?: Table } | undefined;
}

export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

export interface QueueType {
  /** Only plugins can declare queues of a hidden type, and listings leave them out. */
  readonly hidden?: boolean;
  /** Its queues get `QueueServices.stream`. They are refused if the storage has no streams. */
  readonly usesStream?: boolean;
  /** The arguments that must be the same when a queue is declared again. */
  readonly significantArguments?: readonly string[];
  /** A queue ignores any policy that has one of these keys, and uses the next that matches. */
  readonly unsupportedPolicyKeys?: readonly string[];
  /**
   * Keys that this type supports in WarrenMQ but not in RabbitMQ. They are treated as unsupported,
   * unless the policy's `apply-to` names this type or the policy also has a key that a plugin
   * added.
   */
  readonly optInPolicyKeys?: readonly string[];
  /** Throw if the new queue is not valid for this type. Stored queues are not validated again. */
  validate?(queue: Queue): void;
  /**
   * Return the exchange that a queue with these arguments publishes to, such as its dead-letter
   * exchange. The user who declares the queue needs permission to write to it.
   */
  forwardsTo?(args: Table): string | undefined;
  /** For `explain_route`: what the queue would do with one more message. It runs on any node. */
  explain?(queue: Queue, stats: QueueStats): EnqueueOutlook;
  open(queue: Queue, services: QueueServices): QueueBackend;
  /**
   * For a type whose consumers do not compete, and each keep their own place. The result serves one
   * consumer in place of the queue's backend. It runs on the node of the consumer's client, so it
   * outlasts a move of the queue. End the consumer yourself if the queue is deleted.
   */
  openConsumer?(queue: Queue, connection: Connection): Promise<ConsumerBackend>;
}

/** The part of a backend that serves consumers. */
export type ConsumerBackend = Pick<
  QueueBackend,
  | 'consume'
  | 'cancel'
  | 'credit'
  | 'drain'
  | 'settle'
  | 'evict'
  | 'readEvicted'
  | 'retain'
  | 'positionOf'
  | 'stats'
  | 'singleActive'
>;

/** The kernel's services for the backend of one queue. */
export interface QueueServices {
  readonly ledger: Ledger;
  /** Present if the type has `usesStream`. It is ready at once, with all that it held before. */
  readonly stream?: QueueStream | undefined;
  /** Deletes the queue, unless the broker is stopping. */
  delete(): void;
  /** Runs the `deadLetter` hook. Call it even if the queue has no dead-letter exchange. */
  died(message: Message, reason: DeathReason): void;
}

/** A consumer as a queue sees it. */
export interface Consumer {
  readonly tag: string;
  /** Its messages count as settled once they are delivered. */
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly arguments: Table;
  /** Its limit of unsettled deliveries, or 0. `openConsumer` can rely on this being set. */
  readonly prefetch?: number;
  /** How many more messages it can take now. Rising from 0 triggers `QueueBackend.credit`. */
  readonly credit: number;
  /**
   * What is left of the credit that its client has granted, if the client grants any. `credit` is
   * never more. Each change by the client triggers `QueueBackend.credit`, even one downwards.
   */
  readonly granted?: number | undefined;
  /**
   * Unless `noAck` is set, `token` is later passed to `QueueBackend.settle`. `failures` is the
   * number of the message's earlier deliveries that have failed.
   */
  deliver(message: Message, redelivered: boolean, token: unknown, failures?: number): void;
  /** Call this when the queue ends the subscription because it is deleted or unavailable. */
  cancelled(reason: BrokerError): void;
}

/** A message taken from a queue without a subscription. */
export interface Fetched {
  readonly message: Message;
  readonly redelivered: boolean;
  readonly token: unknown;
  /** The number of messages that are still ready. */
  readonly remaining: number;
}

/** A ready message that was read without being removed from its queue. */
export interface Browsed {
  /** Positive, and higher for each later message. It is valid until the backend closes. */
  readonly id: number;
  readonly message: Message;
  /** How often the message was delivered and then returned to the queue. */
  readonly deliveries: number;
  /** The time of its next delivery if it waits for a retry, or else 0. */
  readonly notBefore: number;
}

export interface BrowsedPage {
  /** Oldest first. A page may be short, or even empty, although more messages follow. */
  readonly messages: readonly Browsed[];
  /** The `after` value for the next page, or `undefined` at the end. */
  readonly next: number | undefined;
  /** No message that has arrived so far has a higher id. */
  readonly newest: number;
}

/** A message to remove. With `to`, `to.message` is first put in `to.queue` of the same vhost. */
export interface Withdrawal {
  readonly id: number;
  readonly to?: { readonly queue: string; readonly message: Message } | undefined;
}

/** The result of `withdraw`. A message that was no longer ready is in neither count. */
export interface WithdrawalReport {
  readonly withdrawn: number;
  /** The number that the destination refused. They keep their place in the queue. */
  readonly refused: number;
  readonly refusals: readonly (readonly [queue: string, reason: string])[];
  /** Those that could not be removed, though their copies are made. They are in neither count. */
  readonly unremoved?: { readonly count: number; readonly reason: string } | undefined;
}

/** Is told when a message enters or leaves a queue. An unsettled message has not left yet. */
export interface Watcher {
  /** `serial` identifies the message within its queue. */
  entered(serial: number, message: Message): void;
  /** May be called twice for a message, and for a message that `entered` never reported. */
  left(serial: number): void;
}

export interface Watch {
  /** Resolves once `entered` has been called for the messages that were already in the queue. */
  readonly ready: Promise<void>;
  stop(): void;
}

/** Is told whether a queue is empty while a consumer could take a message. */
export interface DemandWatcher {
  /**
   * Gets the highest `x-priority` of the consumers that wait, or `-Infinity` if none does. It is
   * called soon after the watch begins, and then at each change.
   */
  changed(priority: number): void;
  /** The queue has been deleted, or is no longer served here. */
  ended(reason: Error): void;
}

/** The part of a queue that is in memory. A message that several queues share counts for each. */
export interface QueueMemoryUse {
  /** Its messages in memory, with their properties, and its index of the others. */
  readonly bytes: number;
  /** The bodies of those messages. */
  readonly bodyBytes: number;
  /** How many of the ready messages, and of the unacked ones, are in memory. */
  readonly ready: number;
  readonly unacked: number;
}

export interface EnqueueOutlook {
  /** Why the queue would refuse the message, as in `it is full`. */
  readonly refusal?: string;
  /** What else may keep the message from a consumer. */
  readonly notes?: string[];
}

export interface QueueStats {
  readonly ready: number;
  readonly readyBytes: number;
  readonly unacked: number;
  readonly unackedBytes?: number;
  readonly consumers: number;
  /** From 0 to 1: the consumers' capacity to take new messages immediately. */
  readonly consumerCapacity?: number;
  /** How often a message may return to the queue, if the type reports that. */
  readonly deliveryLimit?: number | 'unlimited';
  /** Present if it was asked for, and the type reports it. */
  readonly memory?: QueueMemoryUse;
  /** Further fields for the queue's row in listings. */
  readonly details?: JsonObject;
}

/**
 * Holds the messages of one queue. The queue may be on another node, so the methods that are called
 * for each message return nothing, and the others are asynchronous.
 */
export interface QueueBackend {
  /** Adds a message. Hold the receipt until the message is safe, or call `refuse` on it to nack. */
  enqueue(message: Message, receipt: Receipt | undefined): void;
  settle(token: unknown, outcome: Outcome, details?: OutcomeDetails): void;
  /** Called when the consumer's credit rises from 0. */
  credit(consumer: Consumer): void;
  /**
   * Delivers what is ready. Resolves with true once the queue has nothing more for this consumer, or
   * with false once the consumer has no credit. A type that delivers all within a turn of the event
   * loop does not need it.
   */
  drain?(consumer: Consumer): Promise<boolean>;
  consume(consumer: Consumer): Promise<void>;
  cancel(consumer: Consumer): Promise<void>;
  get(noAck: boolean): Promise<Fetched | undefined>;
  /** Drops the ready messages, and resolves with their number. */
  purge(): Promise<number>;
  /** Clients wait for this at each declaration, so only listings and scrapes ask `withMemory`. */
  stats(withMemory?: boolean): Promise<QueueStats>;
  /** Reads ready messages whose ids are above `after`, without changing the queue. */
  browse?(after: number, limit: number): Promise<BrowsedPage>;
  /** Removes browsed messages. One that is moved is removed only once its copy is safe. */
  withdraw?(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport>;
  /**
   * Reports which of the last `reach` messages are still in the queue, and then every message that
   * enters or leaves. Works only on the node that holds the queue.
   */
  watch?(watcher: Watcher, reach: number): Watch;
  /** Returns the function that ends the watch. Works only on the node that holds the queue. */
  watchDemand?(watcher: DemandWatcher): () => void;
  /**
   * This delivery stays unsettled, and memory is short. Keep its message only in the ledger, and
   * return the token that settles it from now on. A number takes the least memory. Return
   * `undefined` if the message has to stay in memory.
   */
  evict?(token: unknown): unknown;
  /** Reads evicted messages back for the `settle` hook. One that is lost is `undefined`. */
  readEvicted?(tokens: readonly unknown[]): Promise<(Message | undefined)[]>;
  /** Called for a delivery that cannot be evicted. Replace its message with `retained()`. */
  retain?(token: unknown): void;
  /**
   * The position of the ledger entry that an ack of this delivery would remove, if there is one.
   * Without it, a transaction that acks such deliveries takes one step, however large it is.
   */
  positionOf?(token: unknown): number | undefined;
  /** Called when a client declares the queue again, which counts as using it. */
  touch?(): void;
  /** Called when `queue.policy` changes, but never before `start`. */
  policyChanged?(): void;
  /** For listings: the single active consumer, if the queue has one. */
  readonly singleActive?: Consumer | undefined;
  /** Called for each ledger entry from before a restart, in order. `start` follows the last one. */
  restore?(entry: StoredEntry): void;
  /**
   * Offers a run of entries in place of their calls to `restore`. Return true to take it, and ask
   * `ledger.entriesBetween` when the entries are needed. None of them has a `notBefore`.
   */
  restoreRun?(run: StoredRun): boolean;
  start?(): void;
  /**
   * The ledger positions of the deliveries that are not settled. A backup stores one that has no
   * annotation with a `notBefore` in the past, so that `restore` can mark it as redelivered.
   */
  unsettledPositions?(): Iterable<number>;
  /**
   * Throw if a condition is not met. Otherwise cancel the consumers, remove the messages from the
   * ledger, and resolve with the number of messages that were ready.
   */
  delete(conditions: DeleteConditions): Promise<number>;
  /** Called when the broker stops or the type is disabled. Leave the messages in the ledger. */
  close(): void;
}
