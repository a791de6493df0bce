import type { Message } from '../message/message.js';
import type { Receipt } from '../message/receipt.js';
import type { Admit, Binding, Exchange } from './topology.js';

/** Makes the router of one exchange. If it throws, the declaration is refused with its text. */
export type ExchangeType = (exchange: RoutingExchange) => Router;

/** Names the bindings that a message matches. The kernel does the rest. */
export interface Router {
  /**
   * Calls `to` for each binding that matches; naming one twice does no harm. It runs once for
   * each of the message's keys. If it throws, the message goes nowhere and is refused.
   */
  route(message: Message, to: (binding: Binding) => void): void;
  /** Says that `route` does not look at the key, so that it runs only once for a message. */
  readonly ignoresKey?: boolean;
  /** A binding is about to be added, or is replayed after a restart. Throw to refuse it. */
  bind?(binding: Binding): void;
  unbind?(binding: Binding): void;
  /** The exchange is deleted, its type is disabled, or the broker stops. */
  close?(): void;
  /**
   * Runs before `route`. Return true to take the message over, and pass it to
   * `exchange.forward` later. Secure the receipt in a ledger if the message is to be safe.
   */
  hold?(message: Message, receipt: Receipt | undefined): boolean;
  /**
   * In a cluster, messages go to the node with the exchange's ledger, and `hold` runs there.
   * Return false for one that it would not hold, to spare that hop.
   */
  mayHold?(message: Message): boolean;
}

/** An exchange as its own router sees it. `bindings` leaves out those that the router refused. */
export interface RoutingExchange extends Exchange {
  /**
   * A router of another type for this exchange, which the caller passes its own calls on to.
   * While that type is disabled, so is this exchange.
   */
  routerOf(type: string): Router;
  /** Routes a message that was held, as `vhost.publish` does. */
  forward(message: Message, receipt?: Receipt, admit?: Admit): boolean;
}

export interface ExchangeTypeOptions {
  /** Exchanges of this type that every vhost has, such as `amq.direct`. */
  readonly standard?: readonly { readonly name: string; readonly internal?: boolean }[];
  /** The arguments that must be the same when an exchange is declared again. */
  readonly significantArguments?: readonly string[];
  /** Whether topic permissions apply to the routing keys and binding keys of this type. */
  readonly topicPermissions?: boolean;
}
