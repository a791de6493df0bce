import type {
  Limits,
  Outcome,
  OutcomeDetails,
  PublishOptions,
  Transaction,
  TransactionOptions,
} from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import type { Logs } from '../store/logs.js';
import type { KernelExchange } from '../topology/exchange.js';
import type { KernelQueue } from '../topology/queue.js';
import type { FoundRoute } from '../topology/route-search.js';
import type { Routing } from '../topology/routing.js';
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

  accept(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
  ): undefined | Promise<void> {
    if (!this.options.routeAtOnce) return void this.add(exchange, message, options);
    const { publisher } = this.session;
    const final = publisher.intercept(message);
    const source = publisher.exchangeOf(final, exchange);
    const found = this.routing.findRoute(source, final);
    if (!(found instanceof Promise)) return void this.add(source, final, options, found);
    return found.then((route) => {
      if (!this.session.closed) this.add(source, final, options, route);
    });
  }

  settle(tag: number, outcome: Outcome, multiple = false, details?: OutcomeDetails): void {
    const { deliveries, transactions } = this.session;
    this.settlements ??= new Settlements(deliveries);
    this.settlements.claim(tag, outcome, multiple, details);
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
    for (const one of publishes) if (one.found?.queues.some(isDeleted)) one.found = undefined;
    const gone = publishes.find(({ exchange, found }) => exchange.deleted && !found)?.exchange;
    if (gone) {
      this.rollback();
      const reason = `${gone.label} was deleted before the transaction was committed`;
      return Promise.reject(new BrokerError('not-found', reason));
    }
    this.reset();
    const { routing, logs, cluster } = this;
    const commit = new TransactionCommit(
      session,
      publishes,
      settlements,
      routing,
      logs,
      cluster.clustered,
    );
    const preparing = settlements && session.settler.prepare(settlements);
    return preparing ? preparing.then(() => commit.run()) : commit.run();
  }

  rollback(): void {
    this.settlements?.cancel();
    this.reset();
  }

  private add(
    exchange: KernelExchange,
    message: Message,
    options: PublishOptions,
    found?: FoundRoute,
  ): void {
    const { session } = this;
    const limit = this.limits.transactionSize;
    let size = message.end - message.start + OVERHEAD_BYTES;
    if (found) size += BYTES_PER_QUEUE * found.queues.length;
    if (found?.changed)
      for (const { start, end } of new Set(found.changed.values())) size += end - start;
    if (session.uncommittedBytes + size > limit) {
      const reason = `open transactions hold more than the limit of ${limit} bytes; commit sooner`;
      throw new BrokerError('precondition-failed', reason);
    }
    session.uncommittedBytes += size;
    this.bytes += size;
    const intercepted = this.options.routeAtOnce ?? false;
    this.publishes.push({ exchange, message: message.retained(), options, intercepted, found });
  }

  private reset(): void {
    this.session.transactions.delete(this);
    this.session.uncommittedBytes -= this.bytes;
    this.publishes = [];
    this.settlements = undefined;
    this.bytes = 0;
  }
}
