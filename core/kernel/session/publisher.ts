import { forEachPaced } from '../../collections/paced.js';
import { Ring } from '../../collections/ring.js';
import type { PublishOptions } from '../../contracts/session.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { LiveExchange } from '../topology/exchange.js';
import type { LiveQueue } from '../topology/queue.js';
import type { Origin } from '../topology/routing.js';
import { admit } from './admission.js';
import type { LiveConnection } from './connection.js';
import type { Grant } from './permissions.js';
import type { LiveSession } from './session.js';

/** Where a message goes once the client is known to be allowed to publish it. */
export interface Destination {
  take(exchange: LiveExchange, message: Message, options: PublishOptions): void;
}

/** One session's way from a client's message to its confirm. */
export class Publisher implements Destination, Origin {
  private readonly connection: LiveConnection;
  private readonly receipts = new Ring<Receipt>();
  private readonly confirms = new Ring<(error?: BrokerError) => void>();
  private hasRefused = false;

  constructor(readonly session: LiveSession) {
    this.connection = session.connection;
  }

  get unconfirmed(): number {
    return this.receipts.length;
  }

  /** Applies flow control, permissions and checks. With all at hand, no promise is made. */
  submit(message: Message, options: PublishOptions, to: Destination): undefined | Promise<void> {
    const { kernel, permissions, user } = this.connection;
    const grant = permissions.grant(message.exchange);
    if (!grant || kernel.flow.paused || this.connection.backPressure)
      return this.submitLater(message, options, to);
    const admitted = admit(message, user, kernel.node.limits, kernel.hooks);
    const checking = grant.filter && this.checkKeys(grant, admitted);
    if (checking) return checking.then(() => this.handOver(grant, admitted, options, to));
    this.handOver(grant, admitted, options, to);
    return undefined;
  }

  take(exchange: LiveExchange, message: Message, options: PublishOptions): void {
    if (!options.confirm) {
      this.route(exchange, message, options, undefined);
      return;
    }
    const receipt = new Receipt(this.report);
    this.session.traffic.publishedForConfirm++;
    this.receipts.push(receipt);
    this.confirms.push(options.confirm);
    try {
      if (options.routed) this.routeAtomically(exchange, message, options, receipt);
      else this.route(exchange, message, options, receipt);
    } catch (error) {
      receipt.refuse(this.noted(BrokerError.from(error), exchange));
    }
    receipt.release();
  }

  route(
    exchange: LiveExchange,
    message: Message,
    options: PublishOptions,
    receipt: Receipt | undefined,
  ): void {
    const final = this.intercept(message);
    const source = final === message ? exchange : this.exchangeOf(final, exchange);
    this.send(source, final, options, receipt);
  }

  /** Runs the `publish` hook. */
  intercept(message: Message): Message {
    const hook = this.connection.kernel.hooks.publish;
    if (!hook) return message;
    try {
      return hook.call(message, this.session);
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    }
  }

  /** The hook may have sent the message to another exchange than the client did. */
  exchangeOf({ exchange }: Message, given: LiveExchange): LiveExchange {
    return exchange === given.name ? given : this.connection.vhost.exchange(exchange);
  }

  /** Routes a message that has been through the hook. */
  send(
    exchange: LiveExchange,
    message: Message,
    options: PublishOptions,
    receipt: Receipt | undefined,
    foreseen?: readonly LiveQueue[],
  ): void {
    const { session } = this;
    const { traffic } = session;
    traffic.published++;
    const { routing, flow } = this.connection.vhost.env;
    flow.backPressure = undefined;
    const reached = routing.publish(
      exchange,
      message,
      receipt,
      foreseen ? { session, foreseen } : this,
    );
    options.routed?.(message);
    if (flow.backPressure) this.connection.backPressure = flow.backPressure;
    if (reached) return;
    const fate = options.returned ? 'returned' : 'dropped';
    traffic[fate]++;
    exchange.traffic[fate]++;
    options.returned?.(message);
  }

  private routeAtomically(
    exchange: LiveExchange,
    message: Message,
    options: PublishOptions,
    receipt: Receipt,
  ): void {
    const route = (): void => this.route(exchange, message, options, receipt);
    this.connection.kernel.logs.atomically(route, receipt);
  }

  /** A nack gives no reason, so the log does: once for a session, or a busy one would flood it. */
  private noted(error: BrokerError, { label }: LiveExchange): BrokerError {
    if (this.hasRefused) return error;
    this.hasRefused = true;
    const { kernel, name } = this.connection;
    const fields = { connection: name, channel: this.session.number, err: error.cause };
    kernel.log.warn(fields, `a message to ${label} is refused: ${error.message}`);
    return error;
  }

  private async submitLater(
    message: Message,
    options: PublishOptions,
    to: Destination,
  ): Promise<void> {
    const { kernel, permissions, user } = this.connection;
    await this.connection.awaitFlow();
    const grant =
      permissions.grant(message.exchange) ?? (await permissions.obtainGrant(message.exchange));
    const admitted = admit(message, user, kernel.node.limits, kernel.hooks);
    if (grant.filter) await this.checkKeys(grant, admitted);
    this.handOver(grant, admitted, options, to);
  }

  private handOver(grant: Grant, message: Message, options: PublishOptions, to: Destination): void {
    if (!this.session.closed) to.take(grant.exchange, message, options);
  }

  /** Topic permissions cover the keys of `CC` and `BCC` too, or those would be a way round them. */
  private checkKeys({ exchange, filter }: Grant, message: Message): Promise<unknown> | undefined {
    const check = (key: string): Promise<void> | undefined => {
      const verdict = filter!(key);
      if (verdict === true) return undefined;
      return Promise.resolve(verdict).then((allowed) => {
        if (!allowed) throw this.connection.permissions.topicRefusal('write', exchange, key);
      });
    };
    const { routingKey, copyKeys } = message;
    return copyKeys ? forEachPaced([routingKey, ...copyKeys], check) : check(routingKey);
  }

  private readonly report = (): void => {
    while (this.receipts.at(0)?.done) {
      const { error } = this.receipts.shift()!;
      const confirm = this.confirms.shift()!;
      if (!error) this.session.traffic.confirmed++;
      try {
        confirm(error);
      } catch (err) {
        // Other clients' confirms wait for the same sync, and must still get through.
        this.connection.kernel.log.error({ err }, 'a protocol failed to confirm');
      }
    }
  };
}
