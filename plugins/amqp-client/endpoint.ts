import type {
  BrokerError,
  Declarations,
  Message,
  Outcome,
  PluginContext,
  Table,
  User,
} from 'warrenmq';
import type { AmqpUri } from './uri.js';

/** What an endpoint uses of the plugin that opens it. */
export type EndpointContext = Pick<PluginContext, 'access' | 'connect' | 'memory' | 'node'>;

export interface EndpointOptions {
  /** The connection's name in the broker's listings. */
  readonly name: string;
  /** Who has defined the link. `undefined` stands for the operator, who has every right. */
  readonly user: User | undefined;
  /** The vhost of a URI that names none. The default is `/`. */
  readonly defaultVhost?: string | undefined;
  /** Gives up opening. It does not close an endpoint that is open. */
  readonly signal?: AbortSignal | undefined;
  /** Called once if an open endpoint ends for any reason but `close`. */
  failed?(reason: BrokerError): void;
  /** Called when `congested` turns false. */
  drained?(): void;
  /** Makes every publish mandatory. It gets each unroutable message, before its confirm. */
  returned?(message: Message): void;
}

/** Gets an error if the broker has refused the message, or if the endpoint has ended first. */
export type Confirm = (error?: BrokerError) => void;

export interface ConsumerOptions {
  /** The maximum number of unsettled deliveries; 0 sets no limit. */
  readonly prefetch: number;
  readonly noAck?: boolean | undefined;
  readonly exclusive?: boolean | undefined;
  /**
   * At another broker, fetches one message at a time until the queue is empty, and so is no consumer
   * whose end would delete an auto-delete queue. It needs a prefetch.
   */
  readonly polling?: boolean | undefined;
  /** The consumer tag. By default the broker makes one. */
  readonly tag?: string | undefined;
  readonly arguments?: Table | undefined;
  /**
   * Never called before the caller of `consume` has its consumer. Call `message.retained()` to keep
   * a message for long. If this throws, the endpoint fails. `failures` is the count of failed
   * deliveries, in a protocol that has one.
   */
  deliver(message: Message, tag: number, redelivered: boolean, failures?: number): void;
  /** The broker has ended the subscription. Without this callback, the endpoint fails. */
  cancelled?(reason: BrokerError): void;
}

export interface Consumer {
  /** Acks that come in the order of their deliveries leave as one frame. */
  settle(tag: number, outcome: Outcome): void;
  /** Stops deliveries. Those that are unsettled can still be settled. */
  cancel(): Promise<void>;
  /** Subscribes again after `cancel`. Every AMQP 0-9-1 endpoint can. */
  renew?(): Promise<void>;
  /** Every consumer at another broker can. It must not overlap `cancel` or `renew`. */
  raisePrefetch?(prefetch: number): Promise<void>;
  /** Resolves once the broker has the settlements so far. It requeues whatever is unsettled. */
  close(): Promise<void>;
}

/**
 * One end of a link: a connection to a vhost of another broker or of this one. A declaration that
 * is refused rejects with the usual code, such as `not-found`, and the endpoint stays open.
 */
export interface Endpoint extends Declarations {
  readonly uri: AmqpUri;
  readonly vhost: string;
  /** What another broker says of itself, such as `cluster_name`. It is empty for this one. */
  readonly serverProperties: Table;
  /** While true, publish no more: `pause` the source until `drained` is called. */
  readonly congested: boolean;
  /** Why the broker blocks publishers, while it does. */
  readonly blocked: string | undefined;
  /**
   * Publishes to the message's exchange, and never throws. Confirms come in the order of the calls,
   * so one function can serve all. A missing exchange or permission fails the endpoint.
   */
  publish(message: Message, confirm?: Confirm): void;
  consume(queue: string, options: ConsumerOptions): Promise<Consumer>;
  /**
   * Holds back deliveries until `resume`. Another broker's confirms and replies then wait too, so
   * consume and publish through different endpoints.
   */
  pause(): void;
  resume(): void;
  /** Waits a few seconds at most for the confirms, and disconnects. It never rejects. */
  close(): Promise<void>;
}
