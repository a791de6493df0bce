import type { Outcome } from '../../contracts/queue-type.js';
import type { PublishOptions, Transaction, TransactionOptions } from '../../contracts/session.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { LiveExchange } from '../topology/exchange.js';
import type { LiveQueue } from '../topology/queue.js';
import type { OpenDelivery } from './delivery.js';
import type { Destination } from './publisher.js';
import type { LiveSession } from './session.js';

/** What a waiting message costs besides its bytes, so that empty ones count too. */
const OVERHEAD = 200;
const BYTES_PER_QUEUE = 8;

interface Publish {
  readonly exchange: LiveExchange;
  readonly message: Message;
  readonly options: PublishOptions;
  /** Where it goes. Without them, it is routed at the commit. */
  queues: readonly LiveQueue[] | undefined;
}

interface Settlement {
  readonly delivery: OpenDelivery;
  readonly outcome: Outcome;
}

const isDeleted = (queue: LiveQueue): boolean => queue.deleted;

/** Gathers publishes and settlements, and applies them in one atomic step of the log. */
export class LiveTransaction implements Transaction, Destination {
  private publishes: Publish[] = [];
  private settlements: Settlement[] = [];
  private bytes = 0;

  constructor(
    private readonly session: LiveSession,
    private readonly options: TransactionOptions,
  ) {}

  publish(message: Message, options: PublishOptions = {}): undefined | Promise<void> {
    return this.session.publisher.submit(message, options, this);
  }

  take(exchange: LiveExchange, message: Message, options: PublishOptions): void {
    if (!this.options.routeAtOnce) {
      this.keep(exchange, message, options);
      return;
    }
    const { publisher, connection } = this.session;
    const final = publisher.intercept(message);
    const source = publisher.exchangeOf(final, exchange);
    this.keep(source, final, options, connection.vhost.env.routing.foresee(source, final));
  }

  settle(tag: number, outcome: Outcome, multiple = false): void {
    const { deliveries, transactions } = this.session;
    const taken = multiple ? deliveries.takeUpTo(tag) : [deliveries.take(tag)];
    for (const delivery of taken) this.settlements.push({ delivery, outcome });
    transactions.add(this);
  }

  commit(): Promise<void> {
    const { session, publishes, settlements } = this;
    if (session.closed) {
      // The close has taken back its settlements, and may have dropped a message that waited.
      this.reset();
      return Promise.reject(new BrokerError('connection-forced', 'the session is closed'));
    }
    // A deleted queue may have a successor, and a commit must not answer for a message that is lost.
    for (const one of publishes) if (one.queues?.some(isDeleted)) one.queues = undefined;
    const gone = publishes.find(({ exchange, queues }) => exchange.deleted && !queues)?.exchange;
    if (gone) {
      this.rollback();
      const reason = `${gone.label} was deleted before the transaction was committed`;
      return Promise.reject(new BrokerError('not-found', reason));
    }
    this.reset();
    const { logs } = session.connection.kernel;
    return new Promise((resolve, reject) => {
      const receipt = new Receipt(({ error }) => {
        // The logs of a cluster share no atomic step, so the messages are made safe first.
        if (logs.shared) this.conclude(settlements, error);
        if (error) reject(error);
        else resolve();
      });
      logs.atomically(() => {
        for (const one of publishes) this.apply(one, receipt);
        if (!logs.shared) this.conclude(settlements, receipt.error);
      }, receipt);
      receipt.release();
    });
  }

  rollback(): void {
    this.session.deliveries.restore(this.settlements.map(({ delivery }) => delivery));
    this.reset();
  }

  private keep(
    exchange: LiveExchange,
    message: Message,
    options: PublishOptions,
    queues?: readonly LiveQueue[],
  ): void {
    const { session } = this;
    const limit = session.connection.kernel.node.limits.transactionSize;
    const size = message.end - message.start + OVERHEAD + BYTES_PER_QUEUE * (queues?.length ?? 0);
    if (session.uncommittedBytes + size > limit) {
      const reason = `open transactions hold more than the limit of ${limit} bytes; commit sooner`;
      throw new BrokerError('precondition-failed', reason);
    }
    session.uncommittedBytes += size;
    this.bytes += size;
    this.publishes.push({ exchange, message: message.retained(), options, queues });
  }

  private apply({ exchange, message, options, queues }: Publish, receipt: Receipt): void {
    const { publisher } = this.session;
    try {
      if (this.options.routeAtOnce) publisher.send(exchange, message, options, receipt, queues);
      else publisher.route(exchange, message, options, receipt);
    } catch (error) {
      receipt.refuse(BrokerError.from(error));
    }
  }

  /** What was consumed to make the messages must not be lost if they have been refused. */
  private conclude(settlements: readonly Settlement[], error: BrokerError | undefined): void {
    const { session } = this;
    const deliveries = settlements.map(({ delivery }) => delivery);
    if (!error) for (const { delivery, outcome } of settlements) session.finish(delivery, outcome);
    else if (session.closed) for (const delivery of deliveries) session.finish(delivery, 'release');
    else session.deliveries.restore(deliveries);
  }

  private reset(): void {
    this.session.transactions.delete(this);
    this.session.uncommittedBytes -= this.bytes;
    this.publishes = [];
    this.settlements = [];
    this.bytes = 0;
  }
}
