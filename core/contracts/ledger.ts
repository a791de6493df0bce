import type { BrokerError } from '../message/errors.js';
import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';

/**
 * The messages that one queue or plugin keeps in the storage. A ledger writes to the log of the
 * resource that it belongs to, so its entries commit in order with that resource's messages.
 */
export interface Ledger {
  /** Resolves once the entries from before a restart, or a disabling, have all been restored. */
  readonly restored: Promise<void>;
  /** It can move to another node at any time, and only its durable entries go along. */
  readonly movable: boolean;
  /** Set while the storage cannot write. What is appended meanwhile waits in memory. */
  readonly failure: BrokerError | undefined;
  /**
   * Keeps a message and returns its position. It survives a restart if both `durable` and the
   * resource are. The `deadline` comes back with the restored entry, and means nothing else.
   */
  append(message: Message, durable: boolean, deadline?: number): number;
  /** Holds the receipt until all that has been done to the ledger so far is durable. */
  secure(receipt: Receipt): void;
  /** The messages at these positions; `undefined` for one that is damaged, which is logged. */
  read(positions: readonly number[]): Promise<(Message | undefined)[]>;
  /** Notes how often an entry was delivered, and when it may be next. */
  annotate(position: number, deliveries: number, notBefore?: number): void;
  remove(position: number): void;
  /** The changes that `work` makes, to any ledger of this log, survive a crash all or none. */
  atomically(work: () => void): void;
}

/** A durable map of JSON values and bigints, which belongs to one plugin. Reads come from memory. */
export interface State<Value> {
  get(key: string): Value | undefined;
  entries(): IterableIterator<[key: string, value: Value]>;
  /**
   * Takes effect at once, and resolves when it is durable. In a cluster it rejects with
   * `precondition-failed` if another node has changed the key first, whose value then holds.
   */
  set(key: string, value: Value): Promise<void>;
  delete(key: string): Promise<void>;
}
