import type { BrokerError } from '../message/errors.js';
import type { Table } from '../message/field-table.js';
import type { Message } from '../message/message.js';
import type { Traffic } from '../message/traffic.js';
import type { Permission, User } from './auth.js';
import type { Actor } from './events.js';
import type { Peer } from './protocol.js';
import type { Outcome, OutcomeDetails } from './queue-type.js';
import type { ConsumerRow, JsonObject } from './rows.js';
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
  /** Called when the broker closes the connection. Tell the client why, and close the socket. */
  closed(reason: BrokerError): void;
  /** Called when an alarm blocks this client's publishing, and with no `reason` when it clears. */
  blocked?(reason?: string): void;
  /** Called when a delivery's acknowledgement times out. Close the session or the connection. */
  overdue?(session: Session, reason: BrokerError): void;
  /** Called when the user's permissions have changed, to check what `require` has allowed. */
  permissionsChanged?(): void;
  /** Return extra fields for the connection's row in listings or, given a session, for its row. */
  describe?(session?: Session): JsonObject;
  /** For listings: the consumers that the protocol serves itself, without `session.consume`. */
  consumers?(session: Session): Iterable<ClientConsumer>;
}

/** What every consumer in a listing has. */
export type ListedConsumer = Pick<
  Subscription,
  'tag' | 'queue' | 'noAck' | 'exclusive' | 'prefetch' | 'arguments' | 'cancel'
>;

export interface ClientConsumer extends ListedConsumer {
  readonly session: Session;
  readonly activity: ConsumerRow['activity_status'];
}

export interface ConnectRequest {
  /** As listings show it, such as `AMQP 0-9-1`. */
  readonly protocol: string;
  readonly peer: Peer;
  /** A user that `ctx.access.authenticate` returned. */
  readonly user: User;
  readonly vhost: string;
  readonly client: Client;
  /** The properties that the client reported, such as its product name. */
  readonly properties?: Table;
  /** Variables for topic permissions, in addition to `username` and `vhost`. */
  readonly variables?: Readonly<Record<string, string>>;
}

/** A user who acts in a vhost without a connection. */
export type Visit = Pick<ConnectRequest, 'user' | 'peer' | 'vhost'> & {
  /** How events name the interface, such as `HTTP`. */
  readonly protocol?: string;
};

/** A client's connection to a vhost, over any protocol. */
export interface Connection {
  /** As in `127.0.0.1:51234 -> 127.0.0.1:5672`. */
  readonly name: string;
  readonly protocol: string;
  readonly peer: Peer;
  /** `updateSecret` replaces it with another of the same name. */
  readonly user: User;
  readonly vhost: Vhost;
  readonly properties: Table;
  /** Its user, protocol and address, for changes that a protocol makes on the client's behalf. */
  readonly actor: Actor;
  readonly connectedAt: number;
  readonly sessions: ReadonlySet<Session>;
  /** Opens a session (a channel, in AMQP). Other protocols need one session for each connection. */
  openSession(number?: number): Session;
  /**
   * Renews the user's credential. Permissions are then checked again, and consumers that have lost
   * theirs are cancelled. If the secret is refused, it rejects with `not-allowed`, and nothing has
   * changed.
   */
  updateSecret(secret: string): Promise<void>;
  /** Rejects with `access-refused` unless the user has the permission. Sessions check their own. */
  require(permission: Permission, kind: 'exchange' | 'queue', name: string): Promise<void>;
  /** What `require` has allowed may be cached for as long as this number stays the same. */
  readonly accessVersion: number;
  /** Call this when the client is no longer congested, to resume deliveries. */
  drained(): void;
  /**
   * Call this when a client begins a large body, and before reading it. Otherwise the messages that
   * an alarm has blocked could themselves keep the memory alarm raised.
   */
  admit(size: number): Admission;
  /**
   * Closes the sessions and deletes the exclusive queues. With a `reason`, it also calls
   * `Client.closed`. Give no reason if the client has already disconnected.
   */
  close(reason?: BrokerError, actor?: Actor): Promise<void>;
}

/** Permission to read one large body. Once it is granted, no memory alarm blocks that message. */
export interface Admission {
  /** Present until the permission is granted. Read no more from the client until it resolves. */
  readonly waiting: Promise<void> | undefined;
  /** Grants it at once, for a body that is in memory already. */
  grant(): void;
  /** Call this once the message has been published, or dropped. */
  end(): void;
}

/** The result of declaring a queue. */
export interface QueueSummary {
  readonly name: string;
  readonly messages: number;
  readonly consumers: number;
}

/** Declares and deletes exchanges, queues and bindings, and checks the user's permissions. */
export interface Declarations {
  declareExchange(declaration: ExchangeDeclaration): Promise<void>;
  /** Rejects with `not-found` unless the exchange exists. */
  checkExchange(name: string): Promise<void>;
  deleteExchange(name: string, conditions?: DeleteConditions): Promise<void>;
  /** If the name is empty, the broker generates one. */
  declareQueue(declaration: QueueDeclaration): Promise<QueueSummary>;
  checkQueue(name: string): Promise<QueueSummary>;
  deleteQueue(name: string, conditions?: DeleteConditions): Promise<number>;
  purgeQueue(name: string): Promise<number>;
  bind(declaration: BindingDeclaration): Promise<void>;
  unbind(declaration: BindingDeclaration): Promise<void>;
}

/** A publisher's callbacks. One object can be reused for every message of a session. */
export interface PublishOptions {
  /**
   * Called once the message is safe, or with an error if it was refused. Calls come in publishing
   * order, possibly before `publish` returns. Without this callback, `publish` throws routing
   * errors.
   */
  readonly confirm?: ((error?: BrokerError) => void) | undefined;
  /** Called if the message matched no queue, before its confirm. */
  readonly returned?: ((message: Message) => void) | undefined;
  /**
   * Called right after the message is routed. The confirm also waits for what this callback adds to
   * a ledger, and those entries survive a crash together with the message or not at all. But if
   * the message has reached a stream, or a router holds it in memory, `atomic` is false, and they
   * may survive without it.
   */
  readonly routed?: ((message: Message, atomic: boolean) => void) | undefined;
  /**
   * Set this if `returned` may be called after later messages have been published. Several messages
   * with a `confirm` can then be in async routers at once, and one that a router holds is returned.
   */
  readonly pipelined?: boolean | undefined;
  /** No alarm blocks the message. This is for a client's last one, such as an MQTT will. */
  readonly ignoreAlarms?: boolean | undefined;
  /** Lets `userId` name any user. This is for a message that an operator's link passes on. */
  readonly anyUserId?: boolean | undefined;
}

/** A message that a session has handed to its client. */
export interface Delivery {
  /** Counts from 1 in each session. */
  readonly tag: number;
  readonly message: Message;
  readonly redelivered: boolean;
  /** How many earlier deliveries of the message have failed. `ConsumeOptions.deliver` is told. */
  readonly failures?: number;
  readonly queue: Queue;
  /** Absent if the message was fetched with `get`. */
  readonly subscription: Subscription | undefined;
}

export interface ConsumeOptions {
  /** Must be unique in the session. If it is empty or absent, the broker generates one. */
  readonly tag?: string;
  readonly noAck?: boolean;
  readonly exclusive?: boolean;
  /** The maximum number of unsettled deliveries. The default, 0, means no limit. */
  readonly prefetch?: number;
  /**
   * Set this if the client grants credit, to the credit at the start. Each delivery then uses one,
   * and only `Subscription.grant` gives more.
   */
  readonly credit?: number;
  readonly arguments?: Table;
  /** Called before the first delivery. Deliveries may start before `consume` resolves. */
  started?(subscription: Subscription): void;
  deliver(delivery: Delivery): void;
  /** The queue is gone. The subscription ends, but its deliveries can still be settled. */
  cancelled?(reason: BrokerError): void;
}

export interface Subscription {
  readonly tag: string;
  readonly queue: Queue;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly prefetch: number;
  readonly arguments: Table;
  /** Sets how many more messages may be delivered. It ends a drain, without its callback. */
  grant(credit: number): void;
  /**
   * Delivers what is ready, as far as the granted credit goes. Then it sets that credit to 0, and
   * calls `drained` with what was left. It does not call it if the subscription ends first.
   */
  drain(drained: (unused: number) => void): void;
  /** The number of messages that are ready in the queue. */
  available(): Promise<number>;
  /** Stops deliveries. Those that are unsettled stay with the session. */
  cancel(): Promise<void>;
}

/** The methods that a session and a transaction share. */
export interface Work {
  /**
   * Publishes a message. Returns a promise only if it must wait, for a permission check or for flow
   * control; read nothing more from the client until that promise settles. It may throw or reject,
   * for example if the exchange is missing, and `confirm` is then not called.
   */
  publish(message: Message, options?: PublishOptions): undefined | Promise<void>;
  /** Settles one delivery or, with `multiple`, all up to `tag` (0 then means all). */
  settle(tag: number, outcome: Outcome, multiple?: boolean, details?: OutcomeDetails): void;
}

export interface TransactionOptions {
  /**
   * Routes each message by the bindings that exist when it is published, not at the commit. A
   * message that meets a gate or a router's `hold` is still routed at the commit.
   */
  readonly routeAtOnce?: boolean;
}

/** Publishes and settlements that take effect together. Reusable after a commit or a rollback. */
export interface Transaction extends Work {
  /** Resolves when the work is durable. This replaces the `confirm` callback of each message. */
  commit(): Promise<void>;
  /** Discards the messages, and leaves the deliveries unsettled. */
  rollback(): void;
}

/** A client's channel to the broker. It applies permissions, limits, flow control and hooks. */
export interface Session extends Work {
  readonly connection: Connection;
  readonly number: number;
  readonly topology: Declarations;
  readonly traffic: Readonly<Traffic>;
  /** Adds to `traffic` for messages that do not pass through the session, as a stream's chunks. */
  count(kind: Exclude<keyof Traffic, 'add' | 'countDelivery'>, messages: number): void;
  /** By consumer tag. */
  readonly subscriptions: ReadonlyMap<string, Subscription>;
  /** The number of deliveries that await settling. */
  readonly unsettled: number;
  /** The maximum unsettled deliveries of all subscriptions together; 0 means no limit. */
  sharedPrefetch: number;
  /**
   * Returns a promise while `pipelined` messages wait for async routers. Wait for it before a request
   * that must not overtake them, such as one to delete their exchange.
   */
  routing(): undefined | Promise<void>;
  /** As in `Work`. The `details` apply to each delivery that is settled. */
  settle(tag: number, outcome: Outcome, multiple?: boolean, details?: OutcomeDetails): void;
  consume(queue: string, options: ConsumeOptions): Promise<Subscription>;
  get(queue: string, noAck: boolean): Promise<(Delivery & { remaining: number }) | undefined>;
  transaction(options?: TransactionOptions): Transaction;
  /** Cancels the subscriptions, and requeues whatever is unsettled. */
  close(): Promise<void>;
}
