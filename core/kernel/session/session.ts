import { giveWay } from '../../collections/paced.js';
import type { Outcome } from '../../contracts/queue-type.js';
import type {
  ConsumeOptions,
  Delivery,
  PublishOptions,
  Session,
  TransactionOptions,
} from '../../contracts/session.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Traffic } from '../../message/traffic.js';
import type { HookTable } from '../registry/hook-table.js';
import { AckTimeout } from './ack-timeout.js';
import type { LiveConnection } from './connection.js';
import { GuardedDeclarations, madeUpName } from './declarations.js';
import { type OpenDelivery, openDelivery, type Source } from './delivery.js';
import { Publisher } from './publisher.js';
import { LiveSubscription } from './subscription.js';
import { LiveTransaction } from './transaction.js';
import { Unsettled } from './unsettled-deliveries.js';
import { Starved } from './wait-list.js';

const NO_OPTIONS: PublishOptions = {};
/** With no prefetch limit a client can settle millions at once, and others must not wait for that. */
const SETTLED_AT_ONCE = 32_768;
const SETTLED_PER_TURN = 2048;

export class LiveSession implements Session {
  readonly topology: GuardedDeclarations;
  readonly publisher: Publisher;
  readonly subscriptions = new Map<string, LiveSubscription>();
  readonly traffic = new Traffic();
  readonly deliveries = new Unsettled<OpenDelivery>();
  /** The transactions that have taken deliveries. */
  readonly transactions = new Set<LiveTransaction>();
  /** Subscriptions that wait for room under the shared prefetch. */
  readonly starved = new Starved();
  /** The unsettled deliveries that count against the shared prefetch. */
  prefetched = 0;
  uncommittedBytes = 0;
  closed = false;
  private sharedLimit = 0;
  private lastTag = 0;
  /** The long runs of deliveries that are still being settled. */
  private settling: Promise<unknown> | undefined;
  private readonly hooks: HookTable;
  private readonly ackTimeout = new AckTimeout(this);

  constructor(
    readonly connection: LiveConnection,
    readonly number: number,
  ) {
    this.hooks = connection.kernel.hooks;
    this.topology = new GuardedDeclarations(connection);
    this.publisher = new Publisher(this);
  }

  get unsettled(): number {
    return this.deliveries.size;
  }

  get sharedPrefetch(): number {
    return this.sharedLimit;
  }

  set sharedPrefetch(limit: number) {
    this.sharedLimit = limit;
    this.starved.wake();
  }

  publish(message: Message, options = NO_OPTIONS): undefined | Promise<void> {
    return this.publisher.submit(message, options, this.publisher);
  }

  settle(tag: number, outcome: Outcome, multiple = false): void {
    if (!multiple) this.finish(this.deliveries.take(tag), outcome);
    else {
      const run = this.deliveries.takeUpTo(tag);
      if (run.length <= SETTLED_AT_ONCE) for (const one of run) this.finish(one, outcome);
      else this.settling = Promise.all([this.settling, this.finishInTurns(run, outcome)]);
    }
  }

  transaction(options: TransactionOptions = {}): LiveTransaction {
    return new LiveTransaction(this, options);
  }

  async consume(name: string, options: ConsumeOptions): Promise<LiveSubscription> {
    const queue = await this.topology.readableQueue(name);
    const tag = options.tag || madeUpName('amq.ctag-');
    this.assertOpen();
    if (this.subscriptions.has(tag)) {
      throw new BrokerError('not-allowed', `attempt to reuse consumer tag '${tag}'`);
    }
    const subscription = new LiveSubscription(this, queue, tag, options);
    this.subscriptions.set(tag, subscription);
    try {
      await subscription.start();
    } catch (error) {
      await subscription.cancel();
      throw error;
    }
    return subscription;
  }

  async get(name: string, noAck: boolean): Promise<(Delivery & { remaining: number }) | undefined> {
    const queue = await this.topology.readableQueue(name);
    const { backend } = queue;
    this.assertOpen();
    const fetched = await backend.get(noAck);
    if (!fetched) {
      this.traffic.foundEmpty++;
      queue.traffic.foundEmpty++;
      return undefined;
    }
    const { message, redelivered, token, remaining } = fetched;
    if (this.closed && !noAck) backend.settle(token, 'release');
    this.assertOpen();
    const source = { queue, backend, noAck };
    return { remaining, ...this.track(message, redelivered, token, source, undefined) };
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.ackTimeout.stop();
    this.connection.sessions.delete(this);
    this.connection.kernel.tally.sessionClosed(this);
    for (const transaction of this.transactions) transaction.rollback();
    // Requeueing comes first, so that the next single active consumer starts with these.
    this.settle(0, 'release', true);
    if (this.settling) await this.settling;
    await Promise.all([...this.subscriptions.values()].map((one) => one.cancel()));
  }

  /** Gives a message its delivery tag and, unless it needs no ack, waits for it to be settled. */
  track(
    message: Message,
    redelivered: boolean,
    token: unknown,
    source: Source,
    subscription: LiveSubscription | undefined,
  ): OpenDelivery {
    const tag = ++this.lastTag;
    const delivery = openDelivery(tag, message, redelivered, token, source, subscription);
    const subscribed = subscription !== undefined;
    this.traffic.countDelivery(subscribed, source.noAck, redelivered);
    source.queue.traffic.countDelivery(subscribed, source.noAck, redelivered);
    this.hooks.deliver?.call(delivery, this);
    if (source.noAck) this.hooks.settle?.call(delivery, 'ack', this);
    else {
      this.deliveries.add(delivery);
      this.ackTimeout.watch();
    }
    return delivery;
  }

  finish(delivery: OpenDelivery, outcome: Outcome): void {
    if (outcome === 'ack') {
      this.traffic.acked++;
      delivery.queue.traffic.acked++;
    }
    this.hooks.settle?.call(delivery, outcome, this);
    delivery.backend.settle(delivery.token, outcome);
    delivery.subscription?.settled();
    if (this.sharedLimit > 0) this.starved.wake();
  }

  /** A protocol has thrown into a queue's call. That ends its connection, and harms no other. */
  fail(err: unknown): void {
    const { connection } = this;
    connection.kernel.log.error({ err, connection: connection.name }, 'a protocol failed');
    queueMicrotask(() => void connection.close(BrokerError.from(err)));
  }

  private async finishInTurns(run: readonly OpenDelivery[], outcome: Outcome): Promise<void> {
    try {
      for (let start = 0; start < run.length; start += SETTLED_PER_TURN) {
        if (start > 0) await giveWay();
        for (const one of run.slice(start, start + SETTLED_PER_TURN)) this.finish(one, outcome);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  private assertOpen(): void {
    if (this.closed) throw new BrokerError('connection-forced', 'the session is closed');
  }
}
