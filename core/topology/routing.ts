import type { Admit, Binding } from '../contracts/topology.js';
import { HookTable } from '../kernel/hook-table.js';
import { inject, perBroker } from '../kernel/injection.js';
import { BrokerError } from '../model/errors.js';
import type { Message } from '../model/message.js';
import type { Receipt } from '../model/receipt.js';
import type { LiveSession } from '../session/session.js';
import type { LiveBinding } from './binding.js';
import { Copies } from './copies.js';
import type { LiveExchange } from './exchange.js';
import type { Gates } from './gates.js';
import type { Passage } from './passage.js';
import type { LiveQueue } from './queue.js';
import { Unroutable } from './unroutable.js';

/**
 * Takes a message from its exchange to its queues: through other exchanges, round cycles once,
 * and on to alternate exchanges. It allocates nothing for a message. What has been reached is
 * stamped with the number of the routing, and the two work lists are kept from one to the next.
 */
@perBroker()
export class Routing {
  private visit = 0;
  private readonly exchanges: (LiveExchange | undefined)[] = [];
  private exchangeCount = 0;
  /** A stack, since enqueueing one message can publish another, such as a dead letter. */
  private readonly queues: (LiveQueue | undefined)[] = [];
  private queueCount = 0;
  /** The exchange whose router is running. */
  private current: LiveExchange | undefined;
  /** How many of its bindings have matched. */
  private matches = 0;
  private copies: Copies | undefined;
  /** Set if the message has come through a gate that wants to hear how it fares. */
  private passage: Passage | undefined;

  constructor(@inject(HookTable) private readonly hooks: HookTable) {}

  /** Returns whether the message had anywhere to go. If a router throws, it goes nowhere. */
  publish(
    exchange: LiveExchange,
    message: Message,
    receipt: Receipt | undefined,
    session?: LiveSession,
    admit?: Admit,
    released = false,
    foreseen?: readonly LiveQueue[],
  ): boolean {
    if (this.current) throw new Error('a router cannot publish while it routes');
    const first = this.queueCount;
    try {
      const held = foreseen
        ? this.recall(foreseen)
        : this.collect(exchange, message, receipt, released);
      const { queueCount: last, passage } = this;
      if (!released) exchange.traffic.published++;
      exchange.traffic.routed += last - first;
      if (session) session.traffic.routed += last - first;
      this.hooks.routed?.call(message, {
        exchange,
        queues: this.reached(first),
        held,
        released,
        session,
      });
      if (passage) passage.lead(message, this.reached(first), admit, held);
      for (let index = first; !passage && index < last; index++) {
        const queue = this.queues[index]!;
        const verdict = !admit || admit(queue);
        if (verdict) queue.enqueue(message, verdict === true ? receipt : verdict);
      }
      return held || last > first;
    } finally {
      while (this.queueCount > first) this.queues[--this.queueCount] = undefined;
    }
  }

  /** Routes a message that the exchange has held until now. */
  forward(exchange: LiveExchange, message: Message, receipt?: Receipt, admit?: Admit): boolean {
    return this.publish(exchange, message, receipt, undefined, admit, true);
  }

  /**
   * The queues that a message would reach now, to be given to `publish` later. There is no telling
   * if a gate or a hold is on its way, as those act on the message that they are shown.
   */
  foresee(exchange: LiveExchange, message: Message): LiveQueue[] | undefined {
    const first = this.queueCount;
    try {
      const held = this.collect(exchange, message, undefined, false, true);
      return held ? undefined : this.reached(first);
    } finally {
      while (this.queueCount > first) this.queues[--this.queueCount] = undefined;
    }
  }

  private recall(queues: readonly LiveQueue[]): false {
    this.passage = undefined;
    for (const queue of queues) this.queues[this.queueCount++] = queue;
    return false;
  }

  private reached(first: number): LiveQueue[] {
    return this.queues.slice(first, this.queueCount) as LiveQueue[];
  }

  /** Adds the message's queues to the stack, and returns whether an exchange has held or dropped it. */
  private collect(
    origin: LiveExchange,
    message: Message,
    receipt: Receipt | undefined,
    released: boolean,
    dry = false,
  ): boolean {
    const { queueCount } = this;
    let held = false;
    const { copyKeys } = message;
    this.copies = copyKeys && new Copies(message, copyKeys);
    this.passage = undefined;
    this.visit++;
    this.reachExchange(origin);
    try {
      for (let index = 0; index < this.exchangeCount; index++) {
        const exchange = this.exchanges[index]!;
        if (dry && (exchange.gates || exchange.gatedElsewhere || exchange.router?.hold))
          return true;
        this.current = exchange;
        const mayHold = !released || index > 0;
        if (mayHold && exchange.gates && this.drops(exchange.gates, message, receipt)) held = true;
        else if (mayHold && exchange.hold(message, receipt)) held = true;
        else this.route(exchange, message);
      }
      if (!held && this.queueCount === queueCount) this.countUnroutable(message);
      return held;
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    } finally {
      this.current = this.copies = undefined;
      while (this.exchangeCount > 0) this.exchanges[--this.exchangeCount] = undefined;
    }
  }

  private drops(gates: Gates, message: Message, receipt: Receipt | undefined): boolean {
    const passage = gates.check(message, receipt, this.passage);
    if (passage) this.passage = passage;
    return passage === false;
  }

  private countUnroutable({ routingKey }: Message): void {
    for (let index = 0; index < this.exchangeCount; index++) {
      const exchange = this.exchanges[index]!;
      exchange.unroutable ??= new Unroutable();
      exchange.unroutable.note(routingKey);
    }
  }

  private route(exchange: LiveExchange, message: Message): void {
    const { copies } = this;
    if (exchange.name === '') {
      const { queues } = exchange.vhost;
      this.reachQueue(queues.get(message.routingKey));
      if (copies) for (const view of copies.views) this.reachQueue(queues.get(view.routingKey));
      return;
    }
    this.matches = 0;
    exchange.ask(message, this.to);
    if (copies && !exchange.router?.ignoresKey) this.routeCopies(exchange, copies);
    if (this.matches > 0) return;
    const { alternate } = exchange;
    // As in RabbitMQ, the default exchange is nobody's alternate.
    if (alternate) this.reachExchange(exchange.vhost.exchanges.get(alternate));
  }

  private routeCopies(exchange: LiveExchange, copies: Copies): void {
    for (const view of copies.views) {
      const before = this.matches;
      exchange.ask(view, this.to);
      copies.tried(this.matches - before);
    }
  }

  private readonly to = (binding: Binding): void => {
    const { source, destination, active } = binding as LiveBinding;
    // A router with a stale index, or one that calls back late, must not misroute a message.
    if (source !== this.current || !active) return;
    this.matches++;
    if (destination.kind === 'queue') this.reachQueue(destination);
    else this.reachExchange(destination);
  };

  private reachQueue(queue: LiveQueue | undefined): void {
    if (queue === undefined || queue.visit === this.visit) return;
    queue.visit = this.visit;
    this.queues[this.queueCount++] = queue;
  }

  private reachExchange(exchange: LiveExchange | undefined): void {
    if (exchange === undefined || exchange.visit === this.visit) return;
    exchange.visit = this.visit;
    this.exchanges[this.exchangeCount++] = exchange;
  }
}
