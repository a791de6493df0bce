import type { Message } from '../message/message.js';
import type { StoredStream, StreamEvents } from './stream.js';

/** Stores a broker's durable data: the topology in a catalog, and the messages in logs. */
export interface Storage {
  readonly catalog: CatalogStore;
  /** Opens the log of this name, creating it if needed. Without a cluster there is one log. */
  openLog(name: string, events: LogEvents): Promise<Log>;
  /**
   * Opens a stream of an open log, or makes an empty one. It returns at once, so `openLog` loads the
   * state of the log's streams. The name has only letters, digits, `-` and `_`, and is opened once.
   * A storage without this member cannot hold queues of the type `stream`.
   */
  openStream?(log: string, name: string, events: StreamEvents): StoredStream;
  /** Why the storage is failing now. While it is set, the node fails its health checks. */
  readonly failure?: string | undefined;
  /** Risks to the stored data, which `cluster_status` shows. */
  readonly warnings?: readonly string[];
  /** True if the loaded catalog has lost changes. Missing keys then do not mean a new node. */
  readonly salvaged?: boolean;
  /** Why a node without a cluster cannot use it as it is configured. Such a node does not start. */
  readonly needsCluster?: string | undefined;
  /**
   * Called on SIGHUP with the plugin's checked options, as the config has them now. Apply those that
   * can change while the node runs. If it rejects, the log says why, and nothing must have changed.
   */
  reconfigure?(options: unknown): Promise<void>;
  /** Called last, after every log has been closed. */
  close(): Promise<void>;
}

/** A new value for a key, or `null` to delete it. */
export type CatalogChange = readonly [key: string, value: string | null];

/** A small durable map of strings. It is loaded once; the broker then reads a copy in memory. */
export interface CatalogStore {
  load(): Promise<Iterable<readonly [key: string, value: string]>>;
  /**
   * Stores all of the changes or none, and resolves once they are durable. The kernel makes one
   * commit at a time, and repeats one that failed.
   */
  commit(changes: readonly CatalogChange[]): Promise<void>;
}

/** Callbacks through which a log reports its state to the kernel. */
export interface LogEvents {
  /** Call with true when the write buffer is too full, and with false once it has drained. */
  congested(congested: boolean): void;
  /** Call with the error when the log cannot write, and with no argument once it can again. */
  failing(error?: Error): void;
}

/** A replayed entry. It has all that a queue needs to know without reading the message. */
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
  /** True if the entry survived a crash. Its real delivery count may then be above `deliveries`. */
  readonly doubtful: boolean;
  /** True if the entry was not appended as `durable`. A backup leaves it out. */
  readonly transient?: true | undefined;
}

/** The totals of all entries that one owner has from the position `first` to `last`. */
export interface StoredRun {
  readonly first: number;
  readonly last: number;
  /** At least one, and no more than a few thousand. */
  readonly count: number;
  /** The sum of their body sizes. */
  readonly bodyBytes: number;
  readonly earliestDeadline: number;
  readonly latestDeadline: number;
  /** The priority that they all have, unless `mixedPriorities` is set. */
  readonly priority: number | undefined;
  readonly mixedPriorities: boolean;
  /** True if one of them has a `notBefore` other than 0. */
  readonly waiting: boolean;
}

/**
 * An ordered store of entries. Each entry is one message that belongs to one owner. Changes are
 * buffered at once and written in order, so a crash can lose only the most recent ones.
 */
export interface Log {
  /**
   * The kernel normally removes entries whose queue or exchange is not in the catalog. If the
   * catalog may be incomplete, set a reason here: the kernel then logs it and keeps those entries.
   */
  readonly keepOrphans?: string | undefined;
  /** The names of the streams that the log had when it was opened. */
  readonly streams?: readonly string[];
  /**
   * Adds an entry and returns its position, which is higher than all earlier ones and never
   * changes. Consecutive entries for the same message share its bytes. An entry that is not
   * `durable` is stored only to save memory, and is gone when the log is next opened.
   */
  append(owner: string, message: Message, durable: boolean, deadline: number): number;
  /**
   * Records an entry's delivery count, which never decreases, and its earliest next delivery. A
   * backup gives -1 as that time to an entry whose removal it postpones.
   */
  annotate(position: number, deliveries: number, notBefore: number): void;
  /**
   * The count that was last given to `annotate`, or 0. Without it, a message that is acked just as
   * a backup begins may have the count 0 there.
   */
  deliveriesOf?(position: number): number;
  /** Removes an entry. Removing one that is already gone is not an error. */
  remove(position: number): void;
  /** The changes that `work` makes survive a crash together, or not at all. */
  atomically(work: () => void): void;
  /**
   * Resolves once every change so far is durable, and rejects if any might not be. It is called for
   * each confirm, so return the same promise to all calls that wait for the same write.
   */
  sync(): Promise<void>;
  /** Reads messages. An entry that is removed, or damaged (log that), reads as `undefined`. */
  read(positions: readonly number[]): Promise<(Message | undefined)[]>;
  /**
   * Like `read`, for as many of the first positions as fit in about `maxBytes` of memory, headers
   * included, and at least one. Without it, the kernel reads a few positions at a time.
   */
  readUpTo?(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]>;
  /** Visits, in order, each entry that existed at the call and has not been removed since. */
  replay(visit: (owner: string, entry: StoredEntry) => void): Promise<void>;
  /**
   * Like `replay`, for runs of entries. Only the runs of one owner are in order. A run may count an
   * entry that was removed during the call. With this and `entriesBetween`, a long backlog takes no
   * memory in its queue, and no time at a start.
   */
  replayRuns?(visit: (owner: string, run: StoredRun) => void): Promise<void>;
  /**
   * The entries of one owner from the position `first` to `last`, in order. They are a few thousand
   * at most, and the broker waits for them. It may stop once it has found `limit` entries. Throw if
   * they cannot be read.
   */
  entriesBetween?(owner: string, first: number, last: number, limit?: number): StoredEntry[];
  /**
   * The last position up to which `entriesBetween` is quick from `first`, however the entries of
   * its owner are spread. Without it, any distance is taken to be.
   */
  listableUpTo?(first: number): number;
  /** Removes those entries, and returns how many they were. Without it, each is listed and removed. */
  removeBetween?(owner: string, first: number, last: number): number;
  /** Makes every change durable, in its streams too, and records that the log was closed cleanly. */
  close(): Promise<void>;
}
