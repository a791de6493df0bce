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
  /** Whether this node can talk to it now; of this node, whether it is in touch with the rest. */
  readonly reachable: boolean;
  /** Whether an operator has taken it out of service. */
  readonly drained: boolean;
  /** Why its storage cannot serve. A node knows this only of itself. */
  readonly failure?: string;
}

/** The nodes of the broker, for any plugin. Without a cluster, this node is the only one. */
export interface Peers {
  /** All of them, this one included. */
  nodes(): readonly NodeState[];
  /** The node that keeps the messages and ledgers of a resource. None does while they move. */
  holder(resource: Vhost | Exchange | Queue): string | undefined;
  /** Answers the question of this name. Both sides of it are JSON, which may hold messages. */
  answer<Input>(question: string, reply: (input: Input) => unknown): void;
  /** Asks one node, which may be this one. It rejects with that node's error, or `unavailable`. */
  ask<Answer>(node: string, question: string, input?: unknown): Promise<Answer>;
  /** Asks all other nodes, and leaves out those that give no answer. */
  gather<Answer>(question: string, input?: unknown): Promise<Answer[]>;
  /**
   * Has a protocol serve a client on the node that keeps the ledgers of the vhosts. It returns
   * false, and does nothing, if that is this node.
   */
  pass(protocol: string, stream: Duplex, peer: Peer): boolean;
}

/** What joins several kernels into one broker. Each log is open on one node at a time. */
export interface Cluster extends Pick<Peers, 'nodes' | 'ask' | 'pass'> {
  /** Makes this node a member, before any plugin but the storage has started. */
  join(storage: Storage, member: Member): Promise<SharedCatalog>;
  /** The plugins are running and listening, so the node can take on logs. */
  start(): Promise<void>;
  /** The node is about to stop, and can still hand its logs to others. */
  stop(): Promise<void>;
  /** The log of a new resource. That of a `pinned` one stays on this node, and ends with it. */
  place(pinned: boolean): string;
  holderOf(log: string): string | undefined;
  /**
   * Set while a log is open here, and may have been taken over all the same. It resolves if that
   * turns out not to be so, and otherwise rejects.
   */
  doubt(log: string): Promise<void> | undefined;
  /** What stands for a queue, wherever its messages are. That of an exchange only enqueues. */
  reference(resource: Exchange | Queue, log: string): QueueBackend;
}

/** A catalog that several nodes change. Each commit is made in sight of all earlier ones. */
export interface SharedCatalog {
  load(): Promise<Iterable<readonly [key: string, value: string]>>;
  /** From now on, what others have committed since `load` goes to `Member.apply`, in order. */
  follow(): Promise<void>;
  /**
   * Stores the changes, and resolves with true. If another commit has come first, it resolves with
   * false once that is applied, and has stored nothing.
   */
  commit(changes: readonly CatalogChange[]): Promise<boolean>;
  /** Resolves once every node has applied all that this one has. */
  settled(): Promise<void>;
}

/** What the kernel offers to its cluster. */
export interface Member {
  /** The log with the ledgers of all vhosts. */
  readonly mainLog: string;
  /** Takes in the changes of another node. They prevail over unstored changes to the same keys. */
  apply(changes: readonly CatalogChange[]): Promise<void>;
  /** Opens a log, and resolves once its queues and exchanges serve from this node. */
  openLog(name: string): Promise<void>;
  /** Takes them out of service here at once, and resolves when the log is closed. */
  closeLog(name: string): Promise<void>;
  /** Deletes the transient queues of a log whose node has gone. */
  abandon(log: string): Promise<void>;
  /** Deletes all that is transient, as a restart of the whole cluster does. */
  abandonAll(): Promise<void>;
  resource(id: string): Exchange | Queue | undefined;
  /** Resolves once the declaration of a resource is stored. Absent if that is known. */
  declared(resource: Exchange | Queue): Promise<void> | undefined;
  /** What holds the messages of a queue, if they are on this node. */
  backend(queue: Queue): QueueBackend | undefined;
  /** Puts a message in a queue, or routes it from an exchange, whose log is on this node. */
  receive(resource: Exchange | Queue, message: Message, receipt: Receipt | undefined): void;
  /** Set while this node stops all its publishers, as for an alarm. When it resolves, look again. */
  readonly strain: Promise<void> | undefined;
  /**
   * Makes publishers wait for another node, until the function that it returns is called. They are
   * told of that node's `alarm`, if that is the reason.
   */
  holdPublishers(alarm?: string): () => void;
  /**
   * Call this while taking a message for a destination that is behind. The message's publisher, and
   * no other, waits for `until` before its next publish. `until` must not reject.
   */
  applyBackPressure(until: Promise<void>): void;
  /** Runs `work`, which enqueues messages, and returns what their publisher should wait for. */
  backPressureOf(work: () => void): Promise<void> | undefined;
  /** Runs what a plugin has given to `Peers.answer`. */
  answer(question: string, input: unknown): Promise<unknown>;
}
