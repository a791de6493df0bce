import type { Duplex } from 'node:stream';
import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Peer } from './protocol.js';
import type { QueueBackend } from './queue-type.js';
import type { CatalogChange, Storage } from './storage.js';
import type { Exchange, Queue, Vhost } from './topology.js';

/** A node of the broker. */
export interface NodeState {
  readonly name: string;
  /**
   * For another node: whether this node can reach it. For this node: whether it is connected to the
   * rest of the cluster.
   */
  readonly reachable: boolean;
  /** Whether an operator has taken it out of service. */
  readonly drained: boolean;
  /** In a cluster: a number that is new each time that the node joins, as after a restart. */
  readonly member?: number | undefined;
  /** In a cluster: false while it serves no clients, as it starts, stops, is drained or is cut off. */
  readonly inService?: boolean;
  /** Whether it is configured to hold no shard. */
  readonly gateway?: boolean | undefined;
  /** Which plugins of other nodes it lacks, in words. It is only ever set for the local node. */
  readonly pluginWarning?: string | undefined;
  /** Why the node's storage is failing. It is only ever set for the local node. */
  readonly failure?: string;
}

/** The nodes of the broker, as plugins see them. Without a cluster, this node is the only one. */
export interface Peers {
  /** Lists all nodes, including this one. */
  nodes(): readonly NodeState[];
  /** Names the node that has a resource's messages and ledgers; `undefined` while they move. */
  holder(resource: Vhost | Exchange | Queue): string | undefined;
  /**
   * Handles the requests of this name. Input and answer are JSON, and may hold messages, bigints
   * and buffers. Buffers travel uncopied, so do not change one after passing it on.
   */
  answer<Input>(question: string, reply: (input: Input) => unknown): void;
  /** Sends a request to any node, even this one, in order. Rejects with its error, or `unavailable`. */
  ask<Answer>(node: string, question: string, input?: unknown): Promise<Answer>;
  /** Sends a request to all other nodes, and returns the answers of those that succeed. */
  gather<Answer>(question: string, input?: unknown): Promise<Answer[]>;
  /**
   * Hands a client to `protocol` on the node that holds the ledgers of the vhosts. Returns false,
   * and does nothing, if this node holds them.
   */
  pass(protocol: string, stream: Duplex, peer: Peer): boolean;
}

/** Joins several kernels into one broker. Each log is open on one node at a time, its holder. */
export interface Cluster extends Pick<Peers, 'nodes' | 'ask' | 'pass'> {
  /** Joins the cluster. Called after the storage starts, and before the other plugins do. */
  join(storage: Storage, member: Member): Promise<SharedCatalog>;
  /** Called once the plugins are running and listening. From now on the node can hold logs. */
  start(): Promise<void>;
  /** Called before the node stops, while it can still hand its logs to other nodes. */
  stop(): Promise<void>;
  /** Called when `Host.runningPlugins` may have changed, on this node or another. */
  pluginsChanged?(): Promise<void>;
  /**
   * Chooses the log for a new resource. A `pinned` log stays on this node, and is lost with it. With
   * `preferLocal`, it should be one that this node holds now.
   */
  place(pinned: boolean, preferLocal?: boolean): string;
  /**
   * Names the log whose holder runs a singleton job. Every node must give the same answer, and it
   * must never change. The default is the main log.
   */
  placeJob?(name: string): string;
  /** Names the logs over which plugins' keys are spread. It is asked once in a cluster's life. */
  shards?(): readonly string[];
  holderOf(log: string): string | undefined;
  /**
   * Returns a promise if the log is open here but another node may have taken it over. It resolves
   * if this node is still the holder, and rejects otherwise.
   */
  doubt(log: string): Promise<void> | undefined;
  /** Returns a backend that forwards to the log's holder. For an exchange, only `enqueue` works. */
  reference(resource: Exchange | Queue, log: string): QueueBackend;
}

/** A catalog that several nodes change. A node must have seen all earlier commits to commit. */
export interface SharedCatalog {
  load(): Promise<Iterable<readonly [key: string, value: string]>>;
  /** Starts passing other nodes' commits since `load` to `Member.apply`, in order. */
  follow(): Promise<void>;
  /**
   * Stores the changes, and resolves with true. If another node committed first, it stores nothing,
   * and resolves with false once that other commit has been applied here.
   */
  commit(changes: readonly CatalogChange[]): Promise<boolean>;
  /** Resolves once every node has applied all the commits that this node has applied. */
  settled(): Promise<void>;
  /** Without it, pinned queues and their bindings are committed like all other rows. */
  readonly pinned?: PinnedCatalog;
}

/**
 * The rows of pinned queues, which are the transient and exclusive ones, and of the bindings to them.
 * They are not stored. Only a queue's own node changes its rows, and tells the others.
 */
export interface PinnedCatalog {
  /** Passes a change of this node to `Member.applyPinned` on every other node, in order. */
  share(change: CatalogChange): void;
  /** Resolves once all that this node has shared is in force on every node that serves clients. */
  settled(): Promise<void>;
  /** Has the queue's node run `Member.editPinned`. It also resolves if the queue is deleted first. */
  forward(queue: Queue, log: string, request: unknown): Promise<void>;
}

/** The local kernel, as the cluster plugin sees it. */
export interface Member {
  /** The name of the log that has the ledgers of all vhosts. */
  readonly mainLog: string;
  /** Applies another node's changes. They override uncommitted local changes to the same keys. */
  apply(changes: readonly CatalogChange[]): Promise<void>;
  /**
   * Applies another node's changes to its pinned queues, and resolves once all are in force. With
   * `takeOver`, they are deletions that this node makes in place of one that has gone.
   */
  applyPinned(changes: readonly CatalogChange[], takeOver?: boolean): Promise<unknown>;
  /** Runs a request that another node has passed to `PinnedCatalog.forward`. */
  editPinned(request: unknown): Promise<void>;
  /** Opens a log, and resolves once its queues and exchanges are running on this node. */
  openLog(name: string): Promise<void>;
  /**
   * Stops the log's exchanges on this node at once, and its queues in steps: let no message enter or
   * leave them meanwhile. It resolves when the log is closed.
   */
  closeLog(name: string): Promise<void>;
  /** Stops the singleton jobs of a log. Await it before the log is handed to another node. */
  stopJobs(log: string): Promise<void>;
  /** While the lease is not valid, another node may take over, so no singleton job runs here. */
  leaseChanged(valid: boolean): void;
  /** Deletes the transient queues of a log whose node has gone, if they are in the catalog. */
  abandon(log: string): Promise<void>;
  /** Deletes all transient queues and exchanges, as a restart of the whole cluster does. */
  abandonAll(): Promise<void>;
  resource(id: string): Exchange | Queue | undefined;
  /** Resolves once the declaration is stored; `undefined` if that is already known. */
  declared(resource: Exchange | Queue): Promise<void> | undefined;
  /** Returns the queue's real backend, or `undefined` if its messages are on another node. */
  backend(queue: Queue): QueueBackend | undefined;
  /** Enqueues a message in a queue, or routes it from an exchange. The log must be on this node. */
  receive(resource: Exchange | Queue, message: Message, receipt: Receipt | undefined): void;
  /** Set while this node blocks all publishers, as for an alarm. Read it again when it resolves. */
  readonly strain: Promise<void> | undefined;
  /**
   * Pauses publishers on behalf of another node, until the returned function is called. Pass that
   * node's `alarm`, if it is the cause, to have clients told about it.
   */
  holdPublishers(alarm?: string): () => void;
  /**
   * Call this while enqueuing a message for a congested destination. Only that message's publisher
   * then waits for `until` before its next publish. `until` must not reject.
   */
  applyBackPressure(until: Promise<void>, message: Message): void;
  /** Runs `work`, which enqueues messages, and returns what their publisher should wait for. */
  backPressureOf(work: () => void): Promise<void> | undefined;
  /** Runs the handler that a plugin registered with `Peers.answer`. */
  answer(question: string, input: unknown): Promise<unknown>;
}
