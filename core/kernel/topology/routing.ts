import type { Admit, Session } from '../../contracts/index.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { Traffic } from '../../message/traffic.js';
import { HookTable } from '../registry/hook-table.js';
import { inject, perBroker } from '../runtime/injection.js';
import type { KernelExchange } from './exchange.js';
import { PublishPacer, WIDE_FAN_OUT } from './publish-pacer.js';
import type { KernelQueue } from './queue.js';
import { RouteSearch } from './route-search.js';

/** A message with more queues than this is enqueued in steps, if its origin can do that. */
const MAX_QUEUES_AT_ONCE = 256;

/** How a message has come to its exchange. */
export interface Origin {
  /** Absent if the broker itself publishes. */
  readonly session?: Session & { readonly traffic: Traffic };
  readonly admit?: Admit | undefined;
  /** The exchange has held the message until now. */
  readonly released?: boolean;
  /** What `findQueues` has returned earlier. The routers are then not asked again. */
  readonly queues?: readonly KernelQueue[] | undefined;
  enqueueInSteps?(queues: readonly KernelQueue[], message: Message, receipt?: Receipt): void;
}

/** Takes a message from its exchange to its queues, and counts and reports that. */
@perBroker()
export class Routing {
  readonly pacer = new PublishPacer();
  private readonly search = new RouteSearch();

  constructor(@inject(HookTable) private readonly hooks: HookTable) {}

  /** Returns whether the message had anywhere to go. If a router throws, it goes nowhere. */
  publish(
    exchange: KernelExchange,
    message: Message,
    receipt: Receipt | undefined,
    origin: Origin,
  ): boolean {
    const { session, admit, released = false, queues } = origin;
    const { search } = this;
    if (search.running) throw new Error('a router cannot publish while it routes');
    const first = search.size;
    try {
      let held = false;
      if (queues) search.push(queues);
      else held = search.run(exchange, message, receipt, released ? 'released' : 'new');
      const { size: last, gated } = search;
      if (!released) exchange.traffic.published++;
      exchange.traffic.routed += last - first;
      if (session) session.traffic.routed += last - first;
      if (last - first > WIDE_FAN_OUT) exchange.untimed = first - last;
      this.hooks.routed?.call(message, {
        exchange,
        queues: search.since(first),
        held,
        released,
        session,
      });
      if (gated) gated.enqueueInQueues(message, search.since(first), admit, held);
      else if (last - first > MAX_QUEUES_AT_ONCE && origin.enqueueInSteps) {
        origin.enqueueInSteps(search.since(first), message, receipt);
      } else {
        for (let index = first; index < last; index++) {
          const queue = search.queues[index]!;
          // `admit` may skip the queue, or give a receipt of its own for it.
          const verdict = !admit || admit(queue);
          if (verdict) queue.enqueue(message, verdict === true ? receipt : verdict);
        }
      }
      return held || last > first;
    } finally {
      search.popTo(first);
    }
  }

  /** The queues that a message would reach now, or `undefined` if a gate or a `hold` decides that. */
  findQueues(exchange: KernelExchange, message: Message): KernelQueue[] | undefined {
    const { search } = this;
    const first = search.size;
    try {
      return search.run(exchange, message, undefined, 'dry') ? undefined : search.since(first);
    } finally {
      search.popTo(first);
    }
  }
}
