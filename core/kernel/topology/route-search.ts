import type { Binding, Router } from '../../contracts/index.js';
import { CopyKeys } from '../../message/copy-keys.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { KernelBinding, QueueOrExchange } from './binding.js';
import type { KernelExchange } from './exchange.js';
import type { GateChain } from './gate-chain.js';
import type { GatedEnqueue } from './gated-enqueue.js';
import type { KernelQueue } from './queue.js';

/** What the searches of one broker share. */
export class SearchMarks {
  /** The number of the latest run. */
  visit = 0;
  running = false;
}

/** Where a message goes, as found before it is sent. */
export interface FoundRoute {
  readonly queues: readonly KernelQueue[];
  readonly changed: Map<QueueOrExchange, Message> | undefined;
}

/** A router that has returned promises, one for each key, and what it has named since. */
interface AsyncMatch {
  readonly exchange: KernelExchange;
  readonly router: Router | undefined;
  /** The exchange's count of `removals` when its router was asked. */
  readonly removals: number;
  readonly answers: Promise<void>[];
  readonly named: [binding: KernelBinding, changed: unknown][];
}

/** A reload, or the move of a log, has closed the router that was asked. Its answer is void. */
const isOutdated = ({ exchange, router }: AsyncMatch): boolean =>
  exchange.router !== router && !exchange.deleted;

const intercepts = (exchange: KernelExchange): boolean =>
  exchange.gates !== undefined || exchange.hasRemoteGate || exchange.router?.hold !== undefined;

/** The one queue that the default exchange has for a message, if it takes no search to tell that. */
export function directQueue(exchange: KernelExchange, message: Message): KernelQueue | undefined {
  if (exchange.name !== '' || intercepts(exchange) || message.copyKeys) return undefined;
  return exchange.vhost.queues.get(message.routingKey);
}

/**
 * Finds a message's queues, breadth first through exchange-to-exchange bindings and alternate
 * exchanges. To allocate nothing for a message, a search is reused, and marks what it has reached
 * with the number of its run in place of keeping a set. It can stop, and be run again later.
 */
export class RouteSearch {
  readonly queues: (KernelQueue | undefined)[] = [];
  size = 0;
  /** Whether a gate has dropped the message, or a router has taken it over. */
  held = false;
  /** Set if the message has passed a gate that wants to hear whether it is enqueued. */
  gated: GatedEnqueue | undefined;
  /** The destinations that get another message than the one that was published. */
  changed: Map<QueueOrExchange, Message> | undefined;
  /** Set if something still refers to the search, so that it must not be reused. */
  kept = false;
  nextIdle: RouteSearch | undefined;
  /** Called if all the routers that hold the message forward it later, and to no queue. */
  private returnLate: (() => void) | undefined;
  private holders = 0;
  private visit = 0;
  private readonly exchanges: (KernelExchange | undefined)[] = [];
  private exchangeCount = 0;
  /** The index of the next exchange to ask. */
  private next = 0;
  /** The first exchange has held the message until now, and must not hold it again. */
  private released = false;
  /** The exchange whose router is running, and the changed message that it has, if any. */
  private current: KernelExchange | undefined;
  private inherited: Message | undefined;
  /** How many of its bindings have matched. */
  private matches = 0;
  /** Those that it has named in vain. The bindings of a large deletion outlast their destination. */
  private stale: KernelBinding[] | undefined;
  private copyKeys: CopyKeys | undefined;
  private asyncMatch: AsyncMatch | undefined;

  constructor(private readonly marks: SearchMarks) {}

  /** If the search has stopped for an async router, a promise of that router's answer. */
  answered(): Promise<void> | undefined {
    const { asyncMatch } = this;
    return asyncMatch?.exchange.inTime('route', Promise.all(asyncMatch.answers)).catch((error) => {
      if (!isOutdated(asyncMatch)) throw error;
    });
  }

  begin(origin: KernelExchange, released: boolean, returnLate: (() => void) | undefined): void {
    this.returnLate = returnLate;
    this.exchanges[this.exchangeCount++] = origin;
    this.released = released;
  }

  /**
   * Returns true once all queues are found. It stops after an async router and, unless it may have
   * effects, before a gate or a router that can hold messages.
   */
  run(published: Message, receipt: Receipt | undefined, mayHaveEffects: boolean): boolean {
    const { marks } = this;
    marks.running = true;
    this.visit = ++marks.visit;
    // Other searches may have run since this one stopped, and left their own marks.
    for (let index = 0; index < this.exchangeCount; index++) {
      this.exchanges[index]!.visit = this.visit;
    }
    for (let index = 0; index < this.size; index++) this.queues[index]!.visit = this.visit;
    try {
      if (this.asyncMatch && !this.resume(this.asyncMatch, published)) return false;
      while (this.next < this.exchangeCount) {
        const exchange = this.exchanges[this.next]!;
        const mayIntercept = intercepts(exchange) && (this.next > 0 || !this.released);
        if (mayIntercept && !mayHaveEffects) return false;
        this.next++;
        this.current = exchange;
        this.inherited = this.changed?.get(exchange);
        const message = this.inherited ?? published;
        if (mayIntercept && this.intercept(exchange, message, receipt)) this.held = true;
        else if (!this.route(exchange, message)) return false;
      }
      if (!this.held && this.size === 0) this.countUnroutable(published);
      return true;
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    } finally {
      marks.running = false;
      this.current = undefined;
    }
  }

  /** Takes over what another search has found. */
  restore({ queues, changed }: FoundRoute): void {
    for (const queue of queues) this.queues[this.size++] = queue;
    this.changed = changed;
  }

  found(): KernelQueue[] {
    return this.queues.slice(0, this.size) as KernelQueue[];
  }

  /** The queues, grouped by the message that they get. There is always at least one group. */
  byMessage(published: Message): Iterable<[Message, KernelQueue[]]> {
    const { changed } = this;
    if (!changed || this.size === 0) return [[published, this.found()]];
    const groups = new Map<Message, KernelQueue[]>();
    for (const queue of this.found()) {
      const message = changed.get(queue) ?? published;
      if (!groups.get(message)?.push(queue)) groups.set(message, [queue]);
    }
    return groups;
  }

  clear(): void {
    while (this.size > 0) this.queues[--this.size] = undefined;
    while (this.exchangeCount > 0) this.exchanges[--this.exchangeCount] = undefined;
    this.next = this.holders = 0;
    this.held = false;
    this.gated = this.changed = this.inherited = undefined;
    this.returnLate = this.copyKeys = this.stale = undefined;
  }

  private intercept(exchange: KernelExchange, message: Message, receipt?: Receipt): boolean {
    if (exchange.gates && this.drops(exchange.gates, message, receipt)) {
      this.holders++;
      return true;
    }
    if (!this.returnLate || !exchange.router?.hold) return exchange.hold(message, receipt);
    return this.holdReturnable(exchange, message, receipt, this.returnLate);
  }

  /** The router gets a receipt of its own, by which `forward` reports an unroutable message. */
  private holdReturnable(
    exchange: KernelExchange,
    message: Message,
    receipt: Receipt | undefined,
    returnLate: () => void,
  ): boolean {
    const own = new Receipt(({ error }) => receipt?.release(error));
    receipt?.hold();
    own.onUnroutable = () => {
      if (--this.holders === 0 && this.size === 0) returnLate();
    };
    try {
      const held = exchange.hold(message, own);
      if (!held) return false;
      this.holders++;
      this.kept = true;
      return true;
    } finally {
      own.release();
    }
  }

  /** Returns false if the router has yet to answer. */
  private route(exchange: KernelExchange, message: Message): boolean {
    const copyKeys = this.copyKeys?.message === message ? this.copyKeys.keys : message.copyKeys;
    if (exchange.name === '') {
      const { queues } = exchange.vhost;
      this.reach(queues.get(message.routingKey), undefined);
      if (copyKeys) for (const key of copyKeys) this.reach(queues.get(key), undefined);
      return true;
    }
    if (copyKeys && this.copyKeys?.message !== message) {
      this.copyKeys = new CopyKeys(message, copyKeys, this.copyKeys);
    }
    return this.match(exchange, message) && this.conclude(exchange, message);
  }

  private resume(asked: AsyncMatch, published: Message): boolean {
    const { exchange, named, removals } = asked;
    const message = this.inherited ?? published;
    this.asyncMatch = undefined;
    this.current = exchange;
    if (isOutdated(asked)) return this.route(exchange, message);
    for (const [binding, changed] of named) {
      // One that has gone since still counts, as the router may not have seen its replacement.
      const inForce = binding.active || binding.removedAfter(removals);
      if (inForce && binding.source === exchange) this.follow(binding, changed);
    }
    return this.conclude(exchange, message);
  }

  /** Follows the router's answer. Returns false if it is asked again, and has yet to answer. */
  private conclude(exchange: KernelExchange, message: Message): boolean {
    if (this.matches > 0) return true;
    if (this.stale && !this.matchWithoutStale(exchange, message, this.stale)) return false;
    const { alternate } = exchange;
    // As in RabbitMQ, the default exchange cannot be an alternate exchange.
    if (alternate && this.matches === 0) {
      this.reach(exchange.vhost.exchanges.get(alternate), this.inherited);
    }
    return true;
  }

  private match(exchange: KernelExchange, message: Message): boolean {
    const copyKeys = this.copyKeys?.message === message ? this.copyKeys : undefined;
    this.matches = 0;
    this.stale = undefined;
    this.ask(exchange, copyKeys?.own ?? message);
    if (copyKeys && !exchange.router?.ignoresKey) {
      for (const view of copyKeys.views) {
        const before = this.matches;
        this.ask(exchange, view);
        copyKeys.countSteps(this.matches - before);
      }
    }
    return this.asyncMatch === undefined;
  }

  private ask(exchange: KernelExchange, message: Message): void {
    const answer = exchange.match(message, this.to);
    if (answer === undefined) return;
    this.kept = true;
    const { router, removals } = exchange;
    this.asyncMatch ??= { exchange, router, removals, answers: [], named: [] };
    this.asyncMatch.answers.push(answer);
  }

  /**
   * A router that picks one binding, as by a hash, must get to pick a live one. Taking all the stale
   * bindings from it can be much work, so that is done only if it names further ones.
   */
  private matchWithoutStale(
    exchange: KernelExchange,
    message: Message,
    stale: readonly KernelBinding[],
  ): boolean {
    for (const binding of stale) exchange.deactivateBinding(binding);
    if (!this.match(exchange, message)) return false;
    if (!this.stale || this.matches > 0) return true;
    for (const binding of exchange.outgoing.values()) {
      if (binding.destination.deleted) exchange.deactivateBinding(binding);
    }
    return this.match(exchange, message);
  }

  private readonly to = (given: Binding, changed?: unknown): void => {
    const binding = given as KernelBinding;
    // A router with a stale index, or one that calls back late, must not misroute a message.
    if (binding.source === this.current && binding.active) this.follow(binding, changed);
    else if (!this.current) this.asyncMatch?.named.push([binding, changed]);
  };

  private follow(binding: KernelBinding, changed: unknown): void {
    const { source, destination } = binding;
    if (destination.deleted) {
      this.stale ??= [];
      this.stale.push(binding);
      return;
    }
    this.matches++;
    const given = changed === undefined ? undefined : source.checkChanged(changed);
    this.reach(destination, given ?? this.inherited);
  }

  /** A destination gets the first message that reaches it, and no other. */
  private reach(destination: QueueOrExchange | undefined, changed: Message | undefined): void {
    if (destination === undefined || destination.visit === this.visit) return;
    destination.visit = this.visit;
    if (destination.kind === 'queue') this.queues[this.size++] = destination;
    else this.exchanges[this.exchangeCount++] = destination;
    if (changed === undefined) return;
    this.changed ??= new Map();
    this.changed.set(destination, changed);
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
