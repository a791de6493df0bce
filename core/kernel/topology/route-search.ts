import type { Binding } from '../../contracts/index.js';
import { CopyKeys } from '../../message/copy-keys.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { KernelBinding } from './binding.js';
import type { KernelExchange } from './exchange.js';
import type { GateChain } from './gate-chain.js';
import type { GatedEnqueue } from './gated-enqueue.js';
import type { KernelQueue } from './queue.js';

/**
 * A `released` message has been held by its exchange, which must not hold it again. A `dry` search
 * has no effects, so it ends at the first exchange that has a gate or can hold messages.
 */
type SearchMode = 'new' | 'released' | 'dry';

const intercepts = (exchange: KernelExchange): boolean =>
  exchange.gates !== undefined || exchange.hasRemoteGate || exchange.router?.hold !== undefined;

/**
 * Finds a message's queues, breadth first through exchange-to-exchange bindings and alternate
 * exchanges. To allocate nothing for a message, it reuses its two lists, and marks what it has
 * reached with the number of the search in place of keeping a set.
 */
export class RouteSearch {
  /** A stack, since enqueueing one message can publish another, such as a dead letter. */
  readonly queues: (KernelQueue | undefined)[] = [];
  size = 0;
  /** Set if the message has passed a gate that wants to hear whether it is enqueued. */
  gated: GatedEnqueue | undefined;
  private visit = 0;
  private readonly exchanges: (KernelExchange | undefined)[] = [];
  private exchangeCount = 0;
  /** The exchange whose router is running. */
  private current: KernelExchange | undefined;
  /** How many of its bindings have matched. */
  private matches = 0;
  /** Those that it has named in vain. The bindings of a large deletion outlast their destination. */
  private stale: KernelBinding[] | undefined;
  private copyKeys: CopyKeys | undefined;

  get running(): boolean {
    return this.current !== undefined;
  }

  /** Pushes the message's queues, and returns whether a gate dropped it or a router took it over. */
  run(
    origin: KernelExchange,
    message: Message,
    receipt: Receipt | undefined,
    mode: SearchMode,
  ): boolean {
    const { size } = this;
    const { copyKeys } = message;
    let intercepted = false;
    this.copyKeys = copyKeys && new CopyKeys(message, copyKeys);
    this.gated = undefined;
    this.visit++;
    this.reachExchange(origin);
    try {
      for (let index = 0; index < this.exchangeCount; index++) {
        const exchange = this.exchanges[index]!;
        this.current = exchange;
        const mayIntercept = intercepts(exchange) && (index > 0 || mode !== 'released');
        if (mayIntercept && mode === 'dry') return true;
        if (mayIntercept && exchange.gates && this.drops(exchange.gates, message, receipt))
          intercepted = true;
        else if (mayIntercept && exchange.hold(message, receipt)) intercepted = true;
        else this.route(exchange, message);
      }
      if (!intercepted && this.size === size) this.countUnroutable(message);
      return intercepted;
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    } finally {
      this.current = this.copyKeys = this.stale = undefined;
      while (this.exchangeCount > 0) this.exchanges[--this.exchangeCount] = undefined;
    }
  }

  /** Pushes the queues that a dry search has found earlier. */
  push(queues: readonly KernelQueue[]): void {
    this.gated = undefined;
    for (const queue of queues) this.queues[this.size++] = queue;
  }

  /** The queues that were pushed since the stack had this size. */
  since(size: number): KernelQueue[] {
    return this.queues.slice(size, this.size) as KernelQueue[];
  }

  popTo(size: number): void {
    while (this.size > size) this.queues[--this.size] = undefined;
  }

  private route(exchange: KernelExchange, message: Message): void {
    const { copyKeys } = this;
    if (exchange.name === '') {
      const { queues } = exchange.vhost;
      this.reachQueue(queues.get(message.routingKey));
      if (copyKeys) for (const view of copyKeys.views) this.reachQueue(queues.get(view.routingKey));
      return;
    }
    this.match(exchange, message);
    if (this.stale && this.matches === 0) this.matchWithoutStale(exchange, message, this.stale);
    if (this.matches > 0) return;
    const { alternate } = exchange;
    // As in RabbitMQ, the default exchange cannot be an alternate exchange.
    if (alternate) this.reachExchange(exchange.vhost.exchanges.get(alternate));
  }

  private match(exchange: KernelExchange, message: Message): void {
    const { copyKeys } = this;
    this.matches = 0;
    this.stale = undefined;
    exchange.match(message, this.to);
    if (copyKeys && !exchange.router?.ignoresKey) this.routeCopyKeys(exchange, copyKeys);
  }

  /**
   * A router that picks one binding, as by a hash, must get to pick a live one. Taking all the stale
   * bindings from it can be much work, so that is done only if it names further ones.
   */
  private matchWithoutStale(
    exchange: KernelExchange,
    message: Message,
    stale: readonly KernelBinding[],
  ): void {
    for (const binding of stale) exchange.deactivateBinding(binding);
    this.match(exchange, message);
    if (!this.stale || this.matches > 0) return;
    for (const binding of exchange.outgoing.values()) {
      if (binding.destination.deleted) exchange.deactivateBinding(binding);
    }
    this.match(exchange, message);
  }

  private routeCopyKeys(exchange: KernelExchange, copyKeys: CopyKeys): void {
    for (const view of copyKeys.views) {
      const before = this.matches;
      exchange.match(view, this.to);
      copyKeys.countSteps(this.matches - before);
    }
  }

  private readonly to = (binding: Binding): void => {
    const { source, destination, active } = binding as KernelBinding;
    // A router with a stale index, or one that calls back late, must not misroute a message.
    if (source !== this.current || !active) return;
    if (destination.deleted) {
      this.stale ??= [];
      this.stale.push(binding as KernelBinding);
      return;
    }
    this.matches++;
    if (destination.kind === 'queue') this.reachQueue(destination);
    else this.reachExchange(destination);
  };

  private reachQueue(queue: KernelQueue | undefined): void {
    if (queue === undefined || queue.visit === this.visit) return;
    queue.visit = this.visit;
    this.queues[this.size++] = queue;
  }

  private reachExchange(exchange: KernelExchange | undefined): void {
    if (exchange === undefined || exchange.visit === this.visit) return;
    exchange.visit = this.visit;
    this.exchanges[this.exchangeCount++] = exchange;
  }

  private drops(gates: GateChain, message: Message, receipt: Receipt | undefined): boolean {
    const check = gates.check(message, receipt, this.gated);
    if (check) this.gated = check;
    return check === false;
  }

  private countUnroutable({ routingKey }: Message): void {
    for (let index = 0; index < this.exchangeCount; index++) {
      this.exchanges[index]!.countUnroutable(routingKey);
    }
  }
}
