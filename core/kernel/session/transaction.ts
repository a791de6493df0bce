import type {
  Limits,
  Outcome,
  PublishOptions,
  Transaction,
  TransactionOptions,
} from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import type { Logs } from '../store/logs.js';
import type { KernelExchange } from '../topology/exchange.js';
import type { KernelQueue } from '../topology/queue.js';
import type { Routing } from '../topology/routing.js';
import { TransactionJournal } from '../topology/transaction-journal.js';
import type { PublishTarget } from './publisher.js';
import type { KernelSession } from './session.js';
import { Settlements } from './settlements.js';
import { type Publish, TransactionCommit } from './transaction-commit.js';

/** What a waiting message costs besides its bytes, so that empty ones count too. */
const OVERHEAD_BYTES = 200;
const BYTES_PER_QUEUE = 8;

const isDeleted = (queue: KernelQueue): boolean => queue.deleted;

/** Gathers publishes and settlements, and applies them all or none. */
export class KernelTransaction implements Transaction, PublishTarget {
  private publishes: Publish[] = [];
  private settlements: Settlements | undefined;
  private bytes = 0;

  constructor(
    private readonly session: KernelSession,
    private readonly options: TransactionOptions,
    private readonly routing: Routing,
    private readonly logs: Logs,
    private readonly cluster: ClusterView,
    private readonly limits: Limits,
  ) {}

  publish(message: Message, options: PublishOptions = {}): undefined | Promise<void> {
    return this.session.publisher.submit(message, options, this);
  }

  accept(exchange: KernelExchange, message: Message, options: PublishOptions): void {
    if (!this.options.routeAtOnce) {
      this.add(exchange, message, options);
      return;
    }
    const { publisher } = this.session;
    const final = publisher.intercept(message);
    const source = publisher.exchangeOf(final, exchange);
    this.add(source, final, options, this.routing.findQueues(source, final));
  }

  settle(tag: number, outcome: Outcome, multiple = false): void {
    const { deliveries, transactions } = this.session;
    this.settlements ??= new Settlements(deliveries);
    this.settlements.claim(tag, outcome, multiple);
    transactions.add(this);
  }

  commit(): Promise<void> {
    const { session, publishes, settlements } = this;
    if (session.closed) {
      // Closing has rolled the settlements back, and may have dropped a waiting message.
      this.reset();
      return Promise.reject(new BrokerError('connection-forced', 'the session is closed'));
    }
    // A deleted queue may have been declared again, so its messages are routed again.
    for (const one of publishes) if (one.queues?.some(isDeleted)) one.queues = undefined;
    const gone = publishes.find(({ exchange, queues }) => exchange.deleted && !queues)?.exchange;
    if (gone) {
      this.rollback();
      const reason = `${gone.label} was deleted before the transaction was committed`;
      return Promise.reject(new BrokerError('not-found', reason));
    }
    this.reset();
    if (!settlements || !session.settler.mustRead) {
      if (settlements) session.settler.prepare(settlements);
      return this.applyAll(publishes, settlements, false);
    }
    // The atomic step cannot wait for evicted messages to be read, so the hook sees them before it.
    return session.settler
      .report(settlements)
      .then(() => this.applyAll(publishes, settlements, true));
  }

  rollback(): void {
    this.settlements?.cancel();
    this.reset();
  }

  /** `reported` says that the `settle` hook has seen the settlements. */
  private applyAll(
    publishes: readonly Publish[],
    settlements: Settlements | undefined,
    reported: boolean,
  ): Promise<void> {
    const { clustered } = this.cluster;
    return new Promise((resolve, reject) => {
      const receipt = new Receipt(({ error }) => {
        // No atomic step spans the logs of a cluster, so the messages are made durable first.
        if (clustered && settlements) this.applySettlements(settlements, reported, error);
        if (error) reject(error);
        else resolve();
      });
      const { publisher } = this.session;
      const apply = (): undefined | Promise<void> =>
        this.apply(publishes, settlements, reported, receipt);
      const applying = publisher.sending ? publisher.sending.then(apply) : apply();
      if (applying) publisher.waitUntilSent(applying.then(() => receipt.release(), reject));
      else receipt.release();
    });
  }

  private add(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    queues?: readonly KernelQueue[],
  ): void {
    const { session } = this;
    const limit = this.limits.transactionSize;
    const size =
      message.end - message.start + OVERHEAD_BYTES + BYTES_PER_QUEUE * (queues?.length ?? 0);
    if (session.uncommittedBytes + size > limit) {
      const reason = `open transactions hold more than the limit of ${limit} bytes; commit sooner`;
      throw new BrokerError('precondition-failed', reason);
    }
    session.uncommittedBytes += size;
    this.bytes += size;
    const intercepted = this.options.routeAtOnce ?? false;
    this.publishes.push({ exchange, message: message.retained(), options, intercepted, queues });
  }

  /** Returns a promise if that takes more than this turn of the event loop. */
  private apply(
    publishes: readonly Publish[],
    settlements: Settlements | undefined,
    reported: boolean,
    receipt: Receipt,
  ): undefined | Promise<void> {
    const { session, routing, logs } = this;
    const { clustered } = this.cluster;
    const { vhost } = session.connection;
    const commit = new TransactionCommit(
      publishes,
      receipt,
      session.publisher,
      routing.pacer,
      logs,
    );
    const settle = (): void => {
      if (!clustered && settlements) this.applySettlements(settlements, reported, receipt.error);
    };
    if (!commit.large) return commit.atOnce(settle);
    if (clustered || !commit.mayBeStored) return commit.inSteps(settle);
    // Settlements depend on the outcome of the last message, and must be atomic with the first.
    if (settlements || vhost.deleted || !commit.recoverable) return commit.atOnce(settle);
    vhost.journal ??= new TransactionJournal(vhost, logs);
    return commit.throughJournal(vhost.journal);
  }

  /** If a publish was refused, the deliveries stay unsettled, so that the client can try again. */
  private applySettlements(
    settlements: Settlements,
    reported: boolean,
    error: BrokerError | undefined,
  ): void {
    const { session } = this;
    if (!error) {
      session.settler.apply(settlements, reported);
      return;
    }
    settlements.cancel();
    if (session.closed) session.settle(0, 'release', true);
  }

  private reset(): void {
    this.session.transactions.delete(this);
    this.session.uncommittedBytes -= this.bytes;
    this.publishes = [];
    this.settlements = undefined;
    this.bytes = 0;
  }
}
