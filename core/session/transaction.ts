import type { Outcome } from '../contracts/queue-type.js';
import type { PublishOptions, Transaction } from '../contracts/session.js';
import { BrokerError } from '../model/errors.js';
import type { Message } from '../model/message.js';
import { Receipt } from '../model/receipt.js';
import type { LiveExchange } from '../topology/exchange.js';
import type { OpenDelivery } from './delivery.js';
import type { Destination } from './publisher.js';
import type { LiveSession } from './session.js';

/** What a waiting message costs besides its bytes, so that empty ones count too. */
const OVERHEAD = 200;

interface Settlement {
  readonly delivery: OpenDelivery;
  readonly outcome: Outcome;
}

/** Gathers publishes and settlements, and applies them in one atomic step of the log. */
export class LiveTransaction implements Transaction, Destination {
  private publishes: { exchange: LiveExchange; message: Message; options: PublishOptions }[] = [];
  private settlements: Settlement[] = [];
  private bytes = 0;

  constructor(private readonly session: LiveSession) {}

  publish(message: Message, options: PublishOptions = {}): undefined | Promise<void> {
    return this.session.publisher.submit(message, options, this);
  }

  take(exchange: LiveExchange, message: Message, options: PublishOptions): void {
    const { session } = this;
    const limit = session.connection.kernel.node.limits.transactionSize;
    const size = message.end - message.start + OVERHEAD;
    if (session.uncommittedBytes + size > limit) {
      const reason = `open transactions hold more than the limit of ${limit} bytes; commit sooner`;
      throw new BrokerError('precondition-failed', reason);
    }
    session.uncommittedBytes += size;
    this.bytes += size;
    this.publishes.push({ exchange, message: message.retained(), options });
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
    const gone = publishes.find(({ exchange }) => exchange.deleted)?.exchange;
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
        for (const { exchange, message, options } of publishes) {
          try {
            session.publisher.route(exchange, message, options, receipt);
          } catch (error) {
            receipt.refuse(BrokerError.from(error));
          }
        }
        if (!logs.shared) this.conclude(settlements, receipt.error);
      }, receipt);
      receipt.release();
    });
  }

  rollback(): void {
    this.session.deliveries.restore(this.settlements.map(({ delivery }) => delivery));
    this.reset();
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
