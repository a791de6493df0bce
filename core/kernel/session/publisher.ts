import { forEachPaced } from '../../collections/paced.js';
import { Ring } from '../../collections/ring.js';
import type { Limits, Logger, PublishOptions } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { HookTable } from '../registry/hook-table.js';
import type { FlowControl } from '../runtime/flow-control.js';
import type { Logs } from '../store/logs.js';
import type { KernelExchange } from '../topology/exchange.js';
import type { PacedPublisher } from '../topology/publish-pacer.js';
import type { KernelQueue } from '../topology/queue.js';
import type { Origin, Routing } from '../topology/routing.js';
import type { RoutingBacklog, Sender, WaitingMessage } from '../topology/routing-backlog.js';
import { checkPublished } from './admission.js';
import { INTERNAL_USER } from './auth-chain.js';
import type { KernelConnection } from './connection.js';
import type { Grant } from './permissions.js';
import type { KernelSession } from './session.js';

const QUEUES_PER_STEP = 128;
/** A wide fan-out that takes longer than this goes on in later turns of the event loop. */
const MAX_FAN_OUT_MS = 5;

/** Where a message goes once it has passed the checks: to routing, or into a transaction. */
export interface PublishTarget {
  /** Returns a promise if the client's next message has to wait. */
  accept(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
  ): undefined | Promise<void>;
}

/**
 * Takes a session's messages through the checks to routing, and confirms them in order. The methods
 * follow a message: submit, check, pace, accept, route, send, confirm.
 */
export class Publisher implements PublishTarget, Origin, Sender, PacedPublisher {
  readonly sender = this;
  backlog: RoutingBacklog | undefined = undefined;
  costly: boolean | undefined = undefined;
  /** Set while a commit or a wide fan-out is sent in steps. Later messages must not overtake it. */
  sending: Promise<void> | undefined = undefined;
  private readonly connection: KernelConnection;
  private readonly receipts = new Ring<Receipt>();
  private readonly confirms = new Ring<(error?: BrokerError) => void>();
  private hasLoggedRefusal = false;

  constructor(
    readonly session: KernelSession,
    private readonly routing: Routing,
    private readonly logs: Logs,
    private readonly hooks: HookTable,
    private readonly flow: FlowControl,
    private readonly limits: Limits,
    private readonly log: Logger,
  ) {
    this.connection = session.connection;
  }

  get unconfirmed(): number {
    return this.receipts.length;
  }

  /** Holds back later messages and commits until `sent` resolves. */
  waitUntilSent(sent: Promise<void>): void {
    const sending = sent.then(() => {
      if (this.sending === sending) this.sending = undefined;
    });
    this.sending = sending;
  }

  /** `to` is this publisher, except in a transaction. It makes a promise only if it has to wait. */
  submit(message: Message, options: PublishOptions, to: PublishTarget): undefined | Promise<void> {
    const { permissions, backPressure } = this.connection;
    const grant = permissions.cachedGrant(message.exchange);
    if (!grant || this.flow.paused || backPressure || this.sending)
      return this.submitLater(message, options, to);
    return this.check(grant, message, options, to);
  }

  private async submitLater(
    message: Message,
    options: PublishOptions,
    to: PublishTarget,
  ): Promise<void> {
    const { permissions } = this.connection;
    const { exchange } = message;
    await this.connection.waitForFlow(message, options);
    while (this.sending) await this.sending;
    const grant = permissions.cachedGrant(exchange) ?? (await permissions.obtainGrant(exchange));
    await this.check(grant, message, options, to);
  }

  private check(
    grant: Grant,
    given: Message,
    options: PublishOptions,
    to: PublishTarget,
  ): undefined | Promise<void> {
    const user = options.anyUserId ? INTERNAL_USER : this.connection.user;
    const message = checkPublished(given, user, this.limits, this.hooks);
    const checking = grant.filter && this.checkTopicPermission(grant, message);
    if (checking) return checking.then(() => this.pace(grant.exchange, message, options, to));
    return this.pace(grant.exchange, message, options, to);
  }

  private pace(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    to: PublishTarget,
  ): undefined | Promise<void> {
    if (exchange.untimed <= 0) return this.acceptTimed(exchange, message, options, to);
    exchange.untimed--;
    if (this.session.closed) return this.sending;
    return to.accept(exchange, message, options) ?? this.sending;
  }

  private acceptTimed(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    to: PublishTarget,
  ): undefined | Promise<void> {
    // Routing now would give a new router all the rest of its bindings at once.
    const { replayed } = exchange;
    if (replayed) return replayed.then(() => this.acceptTimed(exchange, message, options, to));
    let accepted: Promise<void> | undefined;
    const waiting = this.routing.pacer.run(this, exchange, () => {
      if (this.session.closed) return;
      if (exchange.deleted) this.connection.vhost.missing('exchange', exchange.name);
      accepted = to.accept(exchange, message, options);
    });
    return waiting ? waiting.then(() => accepted ?? this.sending) : (accepted ?? this.sending);
  }

  /** Every key of the message is checked, or further keys would be a way round the permission. */
  private checkTopicPermission(
    { exchange, filter }: Grant,
    message: Message,
  ): Promise<unknown> | undefined {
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

  /** Gives the message a receipt if it is to be confirmed, and routes it. */
  accept(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
  ): undefined | Promise<void> {
    if (!options.confirm) {
      const waiting = this.route(exchange, message, options, undefined);
      return waiting && this.awaitOutcome(waiting);
    }
    const receipt = new Receipt(this.sendConfirms);
    this.session.traffic.publishedForConfirm++;
    this.receipts.push(receipt);
    this.confirms.push(options.confirm);
    try {
      if (options.routed) this.routeAtomically(exchange, message, options, receipt);
      else this.route(exchange, message, options, receipt);
    } catch (thrown) {
      const error = BrokerError.from(thrown);
      this.logRefusal(error, exchange);
      receipt.refuse(error);
    }
    receipt.release();
    const { backlog } = this;
    if (!backlog || (options.pipelined && backlog.hasRoom)) return undefined;
    this.waitUntilSent(options.pipelined ? backlog.room() : backlog.emptied());
    return this.sending;
  }

  /** Without a confirm, only the promise can tell the client that its router has refused a message. */
  private awaitOutcome(waiting: WaitingMessage): Promise<void> {
    let failure: BrokerError | undefined;
    waiting.fail = (error) => {
      failure = error;
    };
    this.waitUntilSent(this.backlog!.emptied());
    return this.sending!.then(() => failure && Promise.reject(failure));
  }

  private route(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    receipt: Receipt | undefined,
  ): WaitingMessage | undefined {
    const final = this.intercept(message);
    const source = final === message ? exchange : this.exchangeOf(final, exchange);
    // What `routed` stores must be atomic with all of the message, so that is not sent in steps.
    const origin = options.routed ? { session: this.session, sender: this } : this;
    return this.send(source, final, options, receipt, origin);
  }

  /** Runs the `publish` hook. */
  intercept(message: Message): Message {
    const hook = this.hooks.publish;
    if (!hook) return message;
    try {
      return hook.call(message, this.session);
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    }
  }

  /** The hook may have sent the message to another exchange than the client did. */
  exchangeOf({ exchange }: Message, given: KernelExchange): KernelExchange {
    return exchange === given.name ? given : this.connection.vhost.exchange(exchange);
  }

  /** Routes a message that has been through the hook. Returns it if it waits for a router. */
  send(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    receipt: Receipt | undefined,
    given: Origin,
  ): WaitingMessage | undefined {
    const returnable = options.returned && options.pipelined && this.routing.hasHoldingRouters;
    const origin = returnable ? this.withLateReturn(given, exchange, message, options) : given;
    this.session.traffic.published++;
    // A congested log or peer sets this during the routing, if the message reaches one.
    this.flow.backPressure = undefined;
    const { lateWrites } = exchange.vhost;
    const outcome = this.routing.submit(exchange, message, receipt, origin);
    if (typeof outcome !== 'boolean') return this.sendLater(outcome, exchange, options);
    this.sent(exchange, message, options, outcome, lateWrites);
    return undefined;
  }

  private sendLater(
    waiting: WaitingMessage,
    exchange: KernelExchange,
    options: PublishOptions,
  ): WaitingMessage {
    const { message, receipt } = waiting;
    waiting.conclude = (enqueue) => {
      this.flow.backPressure = undefined;
      const { lateWrites } = exchange.vhost;
      const send = (): void => this.sent(exchange, message, options, enqueue(), lateWrites);
      if (options.routed && receipt) this.logs.atomically(send, receipt);
      else send();
    };
    waiting.fail = (error) => {
      this.logRefusal(error, exchange);
      receipt?.refuse(error);
    };
    return waiting;
  }

  private sent(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    reached: boolean,
    lateWritesBefore: number,
  ): void {
    const { flow } = this;
    options.routed?.(message, exchange.vhost.lateWrites === lateWritesBefore);
    if (flow.backPressure) this.connection.backPressure = flow.backPressure;
    if (!reached) this.unroutable(exchange, message, options);
  }

  private unroutable(exchange: KernelExchange, message: Message, options: PublishOptions): void {
    const outcome = options.returned ? 'returned' : 'dropped';
    this.session.traffic[outcome]++;
    exchange.traffic[outcome]++;
    if (!this.session.closed) options.returned?.(message);
  }

  private withLateReturn(
    { session, sender, found, enqueueInSteps }: Origin,
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
  ): Origin {
    const returnLate = (): void => this.unroutable(exchange, message, options);
    return { session, sender, found, returnLate, enqueueInSteps: enqueueInSteps?.bind(this) };
  }

  enqueueInSteps(queues: readonly KernelQueue[], given: Message, receipt?: Receipt): void {
    const { flow, connection } = this;
    let message = given;
    let next = 0;
    const step = (): boolean => {
      flow.backPressure = undefined;
      const end = Math.min(next + QUEUES_PER_STEP, queues.length);
      while (next < end) queues[next++]!.enqueue(message, receipt);
      if (flow.backPressure) connection.backPressure = flow.backPressure;
      return next < queues.length;
    };
    const endsAt = performance.now() + MAX_FAN_OUT_MS;
    while (performance.now() < endsAt) if (!step()) return;
    message = given.retained();
    receipt?.hold();
    const enqueued = this.routing.pacer.runInSteps(step);
    const fail = (error: unknown): void =>
      receipt ? receipt.release(BrokerError.from(error)) : this.session.fail(error);
    this.waitUntilSent(enqueued.then(() => receipt?.release(), fail));
  }

  /** Runs whenever a receipt is done. A confirm waits for those of all earlier messages. */
  private readonly sendConfirms = (): void => {
    while (this.receipts.at(0)?.done) {
      const { error } = this.receipts.shift()!;
      const confirm = this.confirms.shift()!;
      if (!error) this.session.traffic.confirmed++;
      try {
        confirm(error);
      } catch (err) {
        // Other clients' confirms wait for the same sync, and must still be sent.
        this.log.error({ err }, 'a protocol failed to confirm');
      }
    }
  };

  private routeAtomically(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    receipt: Receipt,
  ): void {
    this.logs.atomically(() => this.route(exchange, message, options, receipt), receipt);
  }

  /** A nack carries no reason, so the log gives it. Once for each session keeps the log small. */
  private logRefusal(error: BrokerError, { label }: KernelExchange): void {
    if (this.hasLoggedRefusal) return;
    this.hasLoggedRefusal = true;
    const fields = { connection: this.connection.name, channel: this.session.number };
    this.log.warn(
      { ...fields, err: error.cause },
      `a message to ${label} is refused: ${error.message}`,
    );
  }
}
