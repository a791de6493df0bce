import type { Binding } from '../../contracts/topology.js';
import { Copies } from '../../message/copy-keys.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { LiveBinding } from './binding.js';
import type { LiveExchange } from './exchange.js';
import type { Passage } from './gate-check.js';
import type { Gates } from './gates.js';
import type { LiveQueue } from './queue.js';
import { Unroutable } from './unroutable.js';

/**
 * A `released` message has been held by its exchange, which does not get to hold it again. A `dry`
 * walk ends at the first gate or hold, as those act on the message that they are shown.
 */
type Manner = 'new' | 'released' | 'dry';

const intercepts = (exchange: LiveExchange): boolean =>
  exchange.gates !== undefined || exchange.gatedElsewhere || exchange.router?.hold !== undefined;

/**
 * Finds a message's queues: through other exchanges, round cycles once, and on to alternate
 * exchanges. It allocates nothing for a message. What has been reached is stamped with the number
 * of the walk, and the two work lists are kept from one to the next.
 */
export class Walk {
  /** A stack, since enqueueing one message can publish another, such as a dead letter. */
  readonly queues: (LiveQueue | undefined)[] = [];
  size = 0;
  /** Set if the message has come through a gate that wants to hear how it fares. */
  passage: Passage | undefined;
  private visit = 0;
  private readonly exchanges: (LiveExchange | undefined)[] = [];
  private exchangeCount = 0;
  /** The exchange whose router is running. */
  private current: LiveExchange | undefined;
  /** How many of its bindings have matched. */
  private matches = 0;
  private copies: Copies | undefined;

  get underWay(): boolean {
    return this.current !== undefined;
  }

  /** Pushes the message's queues, and returns whether an exchange has held or dropped it. */
  collect(
    origin: LiveExchange,
    message: Message,
    receipt: Receipt | undefined,
    manner: Manner,
  ): boolean {
    const { size } = this;
    const { copyKeys } = message;
    let held = false;
    this.copies = copyKeys && new Copies(message, copyKeys);
    this.passage = undefined;
    this.visit++;
    this.reachExchange(origin);
    try {
      for (let index = 0; index < this.exchangeCount; index++) {
        const exchange = this.exchanges[index]!;
        this.current = exchange;
        const mayHold = intercepts(exchange) && (index > 0 || manner !== 'released');
        if (mayHold && manner === 'dry') return true;
        if (mayHold && exchange.gates && this.drops(exchange.gates, message, receipt)) held = true;
        else if (mayHold && exchange.hold(message, receipt)) held = true;
        else this.route(exchange, message);
      }
      if (!held && this.size === size) this.countUnroutable(message);
      return held;
    } catch (error) {
      throw BrokerError.from(error, 'precondition-failed');
    } finally {
      this.current = this.copies = undefined;
      while (this.exchangeCount > 0) this.exchanges[--this.exchangeCount] = undefined;
    }
  }

  /** Pushes the queues that a dry walk has found. */
  recall(queues: readonly LiveQueue[]): void {
    this.passage = undefined;
    for (const queue of queues) this.queues[this.size++] = queue;
  }

  /** The queues that were pushed since the stack had this size. */
  since(size: number): LiveQueue[] {
    return this.queues.slice(size, this.size) as LiveQueue[];
  }

  popTo(size: number): void {
    while (this.size > size) this.queues[--this.size] = undefined;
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
    this.queues[this.size++] = queue;
  }

  private reachExchange(exchange: LiveExchange | undefined): void {
    if (exchange === undefined || exchange.visit === this.visit) return;
    exchange.visit = this.visit;
    this.exchanges[this.exchangeCount++] = exchange;
  }
}
