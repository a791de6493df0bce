import type { Table } from '../message/field-table.js';
import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Traffic } from '../message/traffic.js';
import type { EffectivePolicy } from './policy.js';
import type { QueueBackend } from './queue-type.js';
import type { Connection } from './session.js';

interface Resource {
  /** Unique and lasting: a resource that is deleted and declared again gets a new one. */
  readonly id: string;
  readonly name: string;
  /** How errors name it, as in `queue 'jobs' in vhost '/'`. */
  readonly label: string;
  readonly durable: boolean;
  readonly deleted: boolean;
}

export interface Exchange extends Resource {
  readonly kind: 'exchange';
  readonly vhost: Vhost;
  readonly type: string;
  readonly autoDelete: boolean;
  readonly internal: boolean;
  readonly arguments: Table;
  readonly traffic: Readonly<Traffic>;
  readonly policy: EffectivePolicy | undefined;
  /** The bindings that lead from this exchange. */
  readonly bindings: Iterable<Binding>;
}

export interface Queue extends Resource {
  readonly kind: 'queue';
  readonly vhost: Vhost;
  readonly type: string;
  readonly autoDelete: boolean;
  readonly exclusive: boolean;
  /** The connection that an exclusive queue belongs to, if that is on this node. */
  readonly owner: Connection | undefined;
  readonly arguments: Table;
  /** It can change at any time, which `QueueBackend.policyChanged` tells. */
  readonly policy: EffectivePolicy | undefined;
  /** A queue that a protocol uses for its own ends, and that listings leave out. */
  readonly hidden: boolean;
  readonly traffic: Readonly<Traffic>;
  /** The bindings that lead to this queue. */
  readonly bindings: Iterable<Binding>;
  /** What holds the messages. It throws while the queue's type is disabled. */
  readonly backend: QueueBackend;
  /** Puts a message in, past every exchange, as the last step of routing does. */
  enqueue(message: Message, receipt: Receipt | undefined): void;
}

/** A binding is the same object for as long as it exists, so it can be a key in an index. */
export interface Binding {
  readonly source: Exchange;
  readonly destination: Queue | Exchange;
  readonly key: string;
  readonly arguments: Table;
}

export interface ExchangeDeclaration {
  readonly name: string;
  readonly type: string;
  readonly durable?: boolean;
  readonly autoDelete?: boolean;
  readonly internal?: boolean;
  readonly arguments?: Table;
}

export interface QueueDeclaration {
  readonly name: string;
  /** By default the argument `x-queue-type`, or else the vhost's default, usually `classic`. */
  readonly type?: string;
  readonly durable?: boolean;
  readonly exclusive?: boolean;
  readonly autoDelete?: boolean;
  readonly arguments?: Table;
}

export interface BindingDeclaration {
  readonly source: string;
  readonly destination: string;
  /** What `destination` names: a queue, unless this says otherwise. */
  readonly kind?: 'queue' | 'exchange';
  readonly key?: string;
  readonly arguments?: Table;
}

export interface DeleteConditions {
  readonly ifUnused?: boolean;
  readonly ifEmpty?: boolean;
}

/**
 * Says whether a message may enter a queue that it is routed to. A receipt means yes, and goes to
 * that queue in place of the message's, so that the caller can tell which queue has refused.
 */
export type Admit = (queue: Queue) => boolean | Receipt;

/**
 * A virtual host. Its methods check no permission: clients come through a `Session`. A change
 * is seen by routing at once, and its promise resolves when it is durable.
 */
export interface Vhost extends Resource {
  readonly kind: 'vhost';
  readonly exchanges: ReadonlyMap<string, Exchange>;
  readonly queues: ReadonlyMap<string, Queue>;
  /** The exchange of this name. It throws `not-found` if there is none. */
  exchange(name: string): Exchange;
  /** The queue of this name. It throws `not-found` if there is none. */
  queue(name: string): Queue;
  declareExchange(declaration: ExchangeDeclaration): Promise<Exchange>;
  deleteExchange(name: string, conditions?: DeleteConditions): Promise<void>;
  /** An exclusive queue needs the connection that asks for it. */
  declareQueue(declaration: QueueDeclaration, connection?: Connection): Promise<Queue>;
  /** Resolves with the number of messages that were ready. */
  deleteQueue(name: string, conditions?: DeleteConditions): Promise<number>;
  bind(declaration: BindingDeclaration): Promise<void>;
  unbind(declaration: BindingDeclaration): Promise<void>;
  /**
   * Routes a message from the exchange that it names, and enqueues it wherever `admit` allows.
   * Returns whether it had anywhere to go. It throws if the exchange is missing or cannot route.
   */
  publish(message: Message, receipt?: Receipt, admit?: Admit): boolean;
}

/** The broker's virtual hosts. */
export interface Vhosts extends Iterable<Vhost> {
  get(name: string): Vhost | undefined;
  /** Creates the vhost unless it exists. `ctx.operations.vhosts` describes and deletes them. */
  declare(name: string): Promise<Vhost>;
}
