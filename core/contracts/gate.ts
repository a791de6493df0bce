import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Ledger } from './ledger.js';
import type { Watcher } from './queue-type.js';
import type { StoredEntry } from './storage.js';
import type { Exchange, Queue } from './topology.js';

/**
 * Creates the gate of a queue or exchange, or returns `undefined` if it needs none. A resource
 * without a gate is offered again when its policy changes. Throw to refuse a declaration with the
 * error's message.
 */
export type GateType = (resource: Queue | Exchange, services: GateServices) => Gate | undefined;

/** The kernel's services for one gate. They work until the gate is closed. */
export interface GateServices {
  /** Opens the plugin's ledger for the resource, as `ctx.ledger` does. */
  ledger(restore: (entry: StoredEntry) => void): Ledger;
  /** Reports the messages that enter and leave the queue, as `QueueBackend.watch` does. */
  watch(watcher: Watcher, reach: number): Promise<void>;
}

/** A filter that sees each message before it enters a queue or an exchange, and may drop it. */
export interface Gate {
  /**
   * Resolves once the gate has loaded its state. Publishers wait for it after the broker or the
   * plugin starts, but not after a declaration or a policy change.
   */
  readonly ready?: Promise<unknown>;
  /**
   * Return false to drop the message (it is still confirmed), or true to accept it.
   *
   * Return a callback to accept it and be called once it is enqueued. The callback is not called if
   * the message is unroutable or a queue refuses it. What the callback writes to the ledger
   * survives a crash together with the message.
   */
  check(message: Message, receipt: Receipt | undefined): boolean | (() => void);
  /**
   * In a cluster, an exchange's gate gets its `check` callback only once the message is safe in its
   * queues. This is called when that wait begins. The function that you return is called when the
   * wait ends, with whether the message was enqueued.
   */
  underWay?(message: Message): ((taken: boolean) => void) | undefined;
  /** The policy has changed. Return false to close this gate for good and create a new one. */
  policyChanged?(): boolean;
  /** If `forGood` is false, keep the ledger's entries: a later gate will restore them. */
  close?(forGood: boolean): void;
}
