import type { BrokerError } from '../message/errors.js';
import type { Table } from '../message/field-table.js';
import type { Message } from '../message/message.js';
import type { Traffic } from '../message/traffic.js';
import type { User } from './auth.js';
import type { Peer } from './protocol.js';
import type { Outcome } from './queue-type.js';
import type { JsonObject } from './rows.js';
import type {
  BindingDeclaration,
  DeleteConditions,
  ExchangeDeclaration,
  Queue,
  QueueDeclaration,
  Vhost,
} from './topology.js';

/** A protocol's side of a connection, which the kernel calls. */
export interface Client {
  /** While true, nothing is delivered. Call `connection.drained()` when it turns false. */
  readonly congested: boolean;
  /** The broker has closed the connection: tell the client why, and hang up. */
  closed(reason: BrokerError): void;
  /** An alarm has stopped this client's publishing; or, with no argument, has cleared. */
  blocked?(reason?: string): void;
  /** A delivery has outlasted its acknowledgement time-out: close its session, or hang up. */
  overdue?(session: Session, reason: BrokerError): void;
  /** Further fields for the connection's row in listings or, with a session, for that one's. */
  describe?(session?: Session): JsonObject;
}

export interface ConnectRequest {
  /** As listings show it, such as `AMQP 0-9-1`. */
  readonly protocol: string;
  readonly peer: Peer;
  /** A user that `ctx.access.authenticate` returned. */
  readonly user: User;
  readonly vhost: string;
  readonly client: Client;
  /** What the client says of itself. */
  readonly properties?: Table;
  /** What topic permissions may refer to besides `username` and `vhost`. */
  readonly variables?: Readonly<Record<string, string>>;
}

/** A user who acts in a vhost without a connection. */
export type Visit = Pick<ConnectRequest, 'user' | 'peer' | 'vhost'>;

/** A user in a vhost, over any protocol. */
export interface Connection {
  /** As in `127.0.0.1:51234 -> 127.0.0.1:5672`. */
  readonly name: string;
  readonly protocol: string;
  readonly peer: Peer;
  readonly user: User;
  readonly vhost: Vhost;
  readonly properties: Table;
  readonly connectedAt: number;
  readonly sessions: ReadonlySet<Session>;
  /** Opens a session, which AMQP calls a channel. Other protocols need one for a connection. */
  openSession(number?: number): Session;
  /** The client can take deliveries again. */
  drained(): void;
  /**
   * Closes the sessions and deletes the exclusive queues. With a reason, the client is told to
   * hang up; a protocol whose client has gone gives none.
   */
  close(reason?: BrokerError): Promise<void>;
}

/** What a declaration reports of a queue. */
export interface QueueSummary {
  readonly name: string;
  readonly messages: number;
  readonly consumers: number;
}

/** Exchanges, queues and bindings, as far as the user's permissions allow. */
export interface Declarations {
  declareExchange(declaration: ExchangeDeclaration): Promise<void>;
  /** Rejects with `not-found` unless the exchange exists. */
  checkExchange(name: string): Promise<void>;
  deleteExchange(name: string, conditions?: DeleteConditions): Promise<void>;
  /** An empty name asks for one that the broker makes up. */
  declareQueue(declaration: QueueDeclaration): Promise<QueueSummary>;
  checkQueue(name: string): Promise<QueueSummary>;
  deleteQueue(name: string, conditions?: DeleteConditions): Promise<number>;
  purgeQueue(name: string): Promise<number>;
  bind(declaration: BindingDeclaration): Promise<void>;
  unbind(declaration: BindingDeclaration): Promise<void>;
}

/** What a publisher wants to hear. One object can serve every message of a session. */
export interface PublishOptions {
  /**
   * The message is safe, or with an error it is not. These calls come in the order of
   * publishing, perhaps before `publish` returns. Without it, a failure to route is thrown.
   */
  readonly confirm?: ((error?: BrokerError) => void) | undefined;
  /** The message matched no queue. This comes before its confirm. */
  readonly returned?: ((message: Message) => void) | undefined;
  /**
   * The message was allowed, and has just been routed. What this adds to a ledger is covered by
   * the confirm, and survives a crash together with the message or not at all.
   */
  readonly routed?: ((message: Message) => void) | undefined;
}

/** A message that a session has handed to its client. */
export interface Delivery {
  /** Counts from 1 in each session. */
  readonly tag: number;
  readonly message: Message;
  readonly redelivered: boolean;
  readonly queue: Queue;
  /** Absent if the message was fetched with `get`. */
  readonly subscription: Subscription | undefined;
}

export interface ConsumeOptions {
  /** Unique in the session. The broker makes one up if it is empty or absent. */
  readonly tag?: string;
  readonly noAck?: boolean;
  readonly exclusive?: boolean;
  /** The most unsettled deliveries; 0, the default, sets no limit. */
  readonly prefetch?: number;
  readonly arguments?: Table;
  /** Called before the first delivery, which may precede the promise of `consume`. */
  started?(subscription: Subscription): void;
  deliver(delivery: Delivery): void;
  /** The queue has gone. The subscription is over, but its deliveries can still be settled. */
  cancelled?(reason: BrokerError): void;
}

export interface Subscription {
  readonly tag: string;
  readonly queue: Queue;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly prefetch: number;
  readonly arguments: Table;
  /** Stops deliveries. Those that are unsettled stay with the session. */
  cancel(): Promise<void>;
}

/** What both a session and a transaction can do. */
export interface Work {
  /**
   * Publishes a message. It returns a promise only when it has to wait, for a permission or for
   * the disk: take no more from this client until then. Either way it may fail, as when the
   * exchange is missing, and then `confirm` is not called.
   */
  publish(message: Message, options?: PublishOptions): undefined | Promise<void>;
  /** Settles a delivery or, with `multiple`, all up to it; then tag 0 stands for all. */
  settle(tag: number, outcome: Outcome, multiple?: boolean): void;
}

export interface TransactionOptions {
  /**
   * Each message goes by the bindings of the moment that it is published, and not of the commit.
   * One that meets a gate or a router's `hold` is routed at the commit all the same.
   */
  readonly routeAtOnce?: boolean;
}

/** Work that takes effect all at once. It can be used again after a commit or a rollback. */
export interface Transaction extends Work {
  /** Resolves when the work is durable. It stands in for the `confirm` of each message. */
  commit(): Promise<void>;
  /** Forgets the messages, and leaves the deliveries unsettled. */
  rollback(): void;
}

/** All that a client can do, with permissions, limits, flow control and hooks applied. */
export interface Session extends Work {
  readonly connection: Connection;
  readonly number: number;
  readonly topology: Declarations;
  readonly traffic: Readonly<Traffic>;
  /** By consumer tag. */
  readonly subscriptions: ReadonlyMap<string, Subscription>;
  /** The number of deliveries that await settling. */
  readonly unsettled: number;
  /** A limit on the unsettled deliveries of all subscriptions together; 0 sets none. */
  sharedPrefetch: number;
  consume(queue: string, options: ConsumeOptions): Promise<Subscription>;
  get(queue: string, noAck: boolean): Promise<(Delivery & { remaining: number }) | undefined>;
  transaction(options?: TransactionOptions): Transaction;
  /** Cancels the subscriptions, and requeues whatever is unsettled. */
  close(): Promise<void>;
}
