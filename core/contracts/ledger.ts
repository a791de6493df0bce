import type { BrokerError } from '../message/errors.js';
import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { StoredEntry } from './storage.js';

/**
 * The messages that one queue or plugin keeps in the storage. A ledger writes to the log of its
 * resource, so its entries become durable in order with that resource's messages.
 */
export interface Ledger {
  /** Resolves once all entries from before the restart, or from before disabling, are restored. */
  readonly restored: Promise<void>;
  /** True if the ledger can move to another node at any time. Only its durable entries move. */
  readonly movable: boolean;
  /** True if the storage keeps an index, so that `entriesBetween` can be used. */
  readonly indexed: boolean;
  /** Set while the storage cannot write. Messages that are appended meanwhile wait in memory. */
  readonly failure: BrokerError | undefined;
  /** Set while too much waits to be written. Work in the background should wait for it. */
  readonly congestion: Promise<void> | undefined;
  /**
   * Stores a message and returns its position. The entry survives a restart if `durable` is true
   * and the resource is durable. The ledger does not act on `deadline`; it only returns it with the
   * restored entry.
   */
  append(message: Message, durable: boolean, deadline?: number): number;
  /**
   * Holds the receipt, and so delays the confirm, until all changes so far are durable. Give the
   * position of its entry, once, if the hold may also end when that is removed as `acked`.
   */
  secure(receipt: Receipt, position?: number): void;
  /** The same as a promise. It rejects if the storage fails. */
  sync(): Promise<void>;
  /** Reads the messages at these positions. A damaged one is logged, and read as `undefined`. */
  read(positions: readonly number[]): Promise<(Message | undefined)[]>;
  /**
   * Like `read`, for as many of the first positions as fit in about `maxBytes`, headers included,
   * and at least one. A restored entry tells only its body size, so use this for batches.
   */
  readUpTo(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]>;
  /**
   * The entries from the position `first` to `last`, in order, if the ledger is `indexed`. So the
   * owner of a long backlog need remember only the bounds of each few thousand entries. It may
   * stop once it has found `limit` entries. It throws if the storage cannot be read.
   */
  entriesBetween(first: number, last: number, limit?: number): StoredEntry[];
  /** Keep `last` at or below this, or other clients wait long for `entriesBetween(first, last)`. */
  listableUpTo(first: number): number;
  /** Records an entry's delivery count, and the earliest time of its next delivery. */
  annotate(position: number, deliveries: number, notBefore?: number): void;
  /** `acked` says that a consumer has acknowledged the message, so no crash can lose it. */
  remove(position: number, acked?: boolean): void;
  /** Removes what `entriesBetween` would list, and may throw as that does. */
  removeBetween(first: number, last: number): void;
  /** Runs `work`. Either all its changes to the ledgers of this log survive a crash, or none do. */
  atomically(work: () => void): void;
}

/** A durable map of JSON values and bigints, which belongs to one plugin. Reads come from memory. */
export interface State<Value> {
  get(key: string): Value | undefined;
  entries(): IterableIterator<[key: string, value: Value]>;
  /**
   * Takes effect at once, and resolves when it is durable. In a cluster it rejects with
   * `precondition-failed` if another node changed the key first; that node's value then wins.
   */
  set(key: string, value: Value): Promise<void>;
  delete(key: string): Promise<void>;
}
