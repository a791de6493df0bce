import type { Message } from '../message/message.js';

/** Where a broker keeps what must outlive it: the topology in a catalog, and messages in logs. */
export interface Storage {
  readonly catalog: CatalogStore;
  /** Opens the log of this name, which is created if need be. A lone node uses one. */
  openLog(name: string, events: LogEvents): Promise<Log>;
  /** Why it cannot serve now, if that is so. The node fails its health checks meanwhile. */
  readonly failure?: string | undefined;
  /** What puts its data at risk, for `cluster_status` to show. */
  readonly warnings?: readonly string[];
  /** The loaded catalog has lost changes, so what it lacks does not show that the node is new. */
  readonly salvaged?: boolean;
  /** Called last, after every log has been closed. */
  close(): Promise<void>;
}

/** A new value for a key, or `null` to delete it. */
export type CatalogChange = readonly [key: string, value: string | null];

/** A small durable map of texts. It is read once, as the broker serves from a copy in memory. */
export interface CatalogStore {
  load(): Promise<Iterable<readonly [key: string, value: string]>>;
  /**
   * Stores all of the changes or none, and resolves once they are durable. The kernel makes one
   * commit at a time, and repeats one that failed.
   */
  commit(changes: readonly CatalogChange[]): Promise<void>;
}

/** What a log tells the kernel unasked. */
export interface LogEvents {
  /** The log has more to write than it wants to buffer (true), or has caught up (false). */
  congested(congested: boolean): void;
  /** The log cannot write, for this reason; or, with no argument, can write again. */
  failing(error?: Error): void;
}

/** An entry as a log replays it: all that a queue must know without reading the message. */
export interface StoredEntry {
  readonly position: number;
  readonly bodySize: number;
  readonly priority: number | undefined;
  /** The time that was given to `append`. */
  readonly deadline: number;
  /** The count that was last given to `annotate`, or 0. */
  readonly deliveries: number;
  /** The time that was last given to `annotate`, or 0. */
  readonly notBefore: number;
  /** The entry outlived a crash, so it may have been delivered more often than it says. */
  readonly doubtful: boolean;
}

/**
 * An ordered store of entries, each a message that one owner keeps. Changes go to a buffer at
 * once and to the disk in order, so whatever survives a crash is a prefix of them.
 */
export interface Log {
  /**
   * The kernel removes the entries of queues and exchanges that the catalog lacks. A storage that
   * doubts its catalog prevents that by giving a reason here, which the kernel logs.
   */
  readonly keepOrphans?: string | undefined;
  /**
   * Adds an entry and returns its position, which is above all earlier ones and never changes.
   * Consecutive entries for one message share its bytes. An entry that is not `durable` only
   * spares memory, and is gone once the log is opened again.
   */
  append(owner: string, message: Message, durable: boolean, deadline: number): number;
  /** Notes how often an entry was delivered, which never falls, and when it may be next. */
  annotate(position: number, deliveries: number, notBefore: number): void;
  /** Removes an entry. One that is gone already is no error. */
  remove(position: number): void;
  /** The changes that `work` makes survive a crash together, or not at all. */
  atomically(work: () => void): void;
  /**
   * Resolves once every change so far is durable, and rejects if that is in doubt. It is called
   * for each confirm, so calls that share a write should get the same promise.
   */
  sync(): Promise<void>;
  /** The messages of these entries; `undefined` for one that is gone, or damaged and reported. */
  read(positions: readonly number[]): Promise<(Message | undefined)[]>;
  /** Visits, in order, the entries that were there at the call and have not been removed since. */
  replay(visit: (owner: string, entry: StoredEntry) => void): Promise<void>;
  /** Makes every change durable, and notes that the log ended cleanly. */
  close(): Promise<void>;
}
