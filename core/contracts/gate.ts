import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Ledger } from './ledger.js';
import type { Watcher } from './queue-type.js';
import type { StoredEntry } from './storage.js';
import type { Exchange, Queue } from './topology.js';

/**
 * Makes the gate of a queue or exchange, if it is to have one. It is asked again when the policy
 * changes. If it throws, a declaration is refused with its text.
 */
export type GateType = (resource: Queue | Exchange, services: GateServices) => Gate | undefined;

/** What the kernel offers to one gate, until that is closed. */
export interface GateServices {
  /** Opens the plugin's ledger for the resource, as `ctx.ledger` does. */
  ledger(restore: (entry: StoredEntry) => void): Ledger;
  /** Follows the messages of the queue, as `QueueBackend.watch` does. */
  watch(watcher: Watcher, reach: number): Promise<void>;
}

/** Sees each message that is about to enter a queue or an exchange, and may drop it. */
export interface Gate {
  /** Publishers wait for this, unless the resource is new or a policy has only now asked for it. */
  readonly ready?: Promise<unknown>;
  /**
   * Return false to drop the message, which is confirmed all the same. A function lets it in as
   * true does, and is called if it then reaches a queue and none refuses it. What that function
   * writes to the ledger survives a crash together with the message.
   */
  check(message: Message, receipt: Receipt | undefined): boolean | (() => void);
  /**
   * In a cluster, the function from an exchange's `check` is called only once the message is safe.
   * This says that such a wait begins. What it returns is called when that ends, either way.
   */
  underWay?(message: Message): ((taken: boolean) => void) | undefined;
  /** Return false to be closed for good, and to have the gate type asked anew. */
  policyChanged?(): boolean;
  /** Unless it is `forGood`, another gate will find the ledger as this one leaves it. */
  close?(forGood: boolean): void;
}
