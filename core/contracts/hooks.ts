import type { Message } from '../message/message.js';
import type { DeathReason, Outcome } from './queue-type.js';
import type { Connection, Delivery, Session } from './session.js';
import type { Binding, Exchange, Queue, Vhost } from './topology.js';

/** Something was added to the topology, or taken from it. */
export type TopologyChange = {
  readonly action: 'created' | 'deleted';
} & ( // The node that made a `remote` change has also changed the state that depends on it.
  | { readonly kind: 'vhost'; readonly subject: Vhost; readonly remote?: boolean }
  | { readonly kind: 'exchange'; readonly subject: Exchange }
  | { readonly kind: 'queue'; readonly subject: Queue }
  | { readonly kind: 'binding'; readonly subject: Binding }
);

/**
 * Every hook, for `ctx.on`. `connect`, `readHeaders` and `publish` can refuse. The others observe: an error in
 * one is logged and goes no further. Hooks on the message path are synchronous.
 */
export interface Hooks {
  /** A client has logged in and may enter its vhost. Throw, or reject, to turn it away. */
  connect(connection: Connection): void | Promise<void>;
  /** A connection that `connect` let in has closed. */
  disconnect(connection: Connection): void;
  /**
   * A client publishes a message that has headers, and its routing keys have not been checked against
   * topic permissions yet. Return another message to act on a header, as `amqp` does for `CC` and
   * `BCC`, or throw to refuse it. It also runs when a route is explained, so it must change nothing else.
   */
  readHeaders(message: Message): Message | undefined;
  /**
   * A client publishes a message, and is allowed to. Return another message (see `message.with`)
   * to publish that instead, or throw to refuse it.
   */
  // biome-ignore lint/suspicious/noConfusingVoidType: a listener that only looks returns nothing
  publish(message: Message, session: Session): Message | void;
  /**
   * A message is about to be enqueued in these queues, which are none if it is unroutable or an
   * exchange holds it. There is no session if the broker itself publishes, as for a dead letter.
   */
  routed(message: Message, routing: Routing): void;
  /** A message is handed to a client. */
  deliver(delivery: Delivery, session: Session): void;
  /** A delivery is settled, by its client or because its session has closed. */
  settle(delivery: Delivery, outcome: Outcome, session: Session): void;
  /** A message has died in a queue, whether or not the queue has a dead-letter exchange. */
  deadLetter(message: Message, reason: DeathReason, queue: Queue): void;
  topology(change: TopologyChange): void;
  /**
   * The messages of a resource have come to this node of a cluster, or left it. Its ledgers are
   * closed, and can be opened again. An exchange that had any gets a new router next.
   */
  moved(resource: Vhost | Exchange | Queue): void;
  /** A log has made a batch of messages durable, whose confirms have waited this long for it. */
  synced(milliseconds: number): void;
}

export interface Routing {
  readonly exchange: Exchange;
  readonly queues: readonly Queue[];
  /** An exchange has taken the message, to route it later, or its gate has dropped it. */
  readonly held: boolean;
  /** The exchange has held the message until now. */
  readonly released: boolean;
  readonly session: Session | undefined;
}
