import type { Admit } from '../../contracts/topology.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import { HookTable } from '../registry/hook-table.js';
import { inject, perBroker } from '../runtime/injection.js';
import type { LiveSession } from '../session/session.js';
import type { LiveExchange } from './exchange.js';
import type { LiveQueue } from './queue.js';
import { Walk } from './route-search.js';

/** How a message has come to its exchange. */
export interface Origin {
  readonly session?: LiveSession;
  readonly admit?: Admit | undefined;
  /** The exchange has held the message until now. */
  readonly released?: boolean;
  /** What `foresee` has returned, which then stands in for the routers. */
  readonly foreseen?: readonly LiveQueue[];
}

/** Takes a message from its exchange to its queues, and counts and reports that. */
@perBroker()
export class Routing {
  private readonly walk = new Walk();

  constructor(@inject(HookTable) private readonly hooks: HookTable) {}

  /** Returns whether the message had anywhere to go. If a router throws, it goes nowhere. */
  publish(
    exchange: LiveExchange,
    message: Message,
    receipt: Receipt | undefined,
    { session, admit, released = false, foreseen }: Origin,
  ): boolean {
    const { walk } = this;
    if (walk.underWay) throw new Error('a router cannot publish while it routes');
    const first = walk.size;
    try {
      let held = false;
      if (foreseen) walk.recall(foreseen);
      else held = walk.collect(exchange, message, receipt, released ? 'released' : 'new');
      const { size: last, passage } = walk;
      if (!released) exchange.traffic.published++;
      exchange.traffic.routed += last - first;
      if (session) session.traffic.routed += last - first;
      this.hooks.routed?.call(message, {
        exchange,
        queues: walk.since(first),
        held,
        released,
        session,
      });
      if (passage) passage.lead(message, walk.since(first), admit, held);
      for (let index = first; !passage && index < last; index++) {
        const queue = walk.queues[index]!;
        const verdict = !admit || admit(queue);
        if (verdict) queue.enqueue(message, verdict === true ? receipt : verdict);
      }
      return held || last > first;
    } finally {
      walk.popTo(first);
    }
  }

  /** The queues that a message would reach now. With a gate or a hold on its way, none can tell. */
  foresee(exchange: LiveExchange, message: Message): LiveQueue[] | undefined {
    const { walk } = this;
    const first = walk.size;
    try {
      return walk.collect(exchange, message, undefined, 'dry') ? undefined : walk.since(first);
    } finally {
      walk.popTo(first);
    }
  }
}
