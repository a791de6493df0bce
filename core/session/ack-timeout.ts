import type { Timer } from '../contracts/services.js';
import { BrokerError } from '../model/errors.js';
import type { OpenDelivery } from './delivery.js';
import { Lingering } from './lingering.js';
import type { LiveSession } from './session.js';

const TICK = 1000;
/** More than any prefetch limit. A session that holds more is looked through over several ticks. */
const CHECKED_PER_TICK = 65_536;

const isTimeout = (value: unknown): value is number => typeof value === 'number' && value > 0;

/** A consumer's own time-out comes first, then the lower of its queue's two, then the node's. */
export function timeoutOf(
  { subscription, queue }: Pick<OpenDelivery, 'subscription' | 'queue'>,
  otherwise: number,
): number {
  const own = subscription?.arguments['x-consumer-timeout'];
  if (isTimeout(own)) return own;
  const given = [
    queue.arguments['x-consumer-timeout'],
    queue.policy?.definition['consumer-timeout'],
  ].filter(isTimeout);
  return given.length > 0 ? Math.min(...given) : otherwise || Infinity;
}

/**
 * Tells a session's client when it has left a delivery unsettled for too long. It looks once a
 * second while there are any, so the message path never has to read the time.
 */
export class AckTimeout {
  private timer: Timer | undefined;
  /** Deliveries are stamped with the time since this, which is small enough to need no object. */
  private origin = 0;
  /** The tag that the last tick stopped at, or 0 if it reached the end. */
  private checkedUpTo = 0;
  private lingering: Lingering | undefined;

  constructor(private readonly session: LiveSession) {}

  /** The session has an unsettled delivery. */
  watch(): void {
    if (this.timer) return;
    this.origin = this.session.connection.kernel.clock.now();
    this.schedule();
  }

  stop(): void {
    this.timer?.cancel();
  }

  private schedule(): void {
    const { clock } = this.session.connection.kernel;
    this.timer = clock.at(clock.now() + TICK, () => this.check());
  }

  private check(): void {
    const { session } = this;
    const { client, kernel } = session.connection;
    // Rounding unboxes it. A boxed stamp would have V8 rebuild every delivery that it meets.
    const now = Math.floor(kernel.clock.now() - this.origin);
    let last: OpenDelivery | undefined;
    let timeout = Infinity;
    const deliveries = session.deliveries.after(this.checkedUpTo, CHECKED_PER_TICK);
    this.checkedUpTo = deliveries[CHECKED_PER_TICK - 1]?.tag ?? 0;
    this.lingering ??= new Lingering();
    this.lingering.gather(deliveries);
    const overdue = deliveries.some((delivery) => {
      if (delivery.subscription !== last?.subscription || delivery.queue !== last?.queue) {
        timeout = timeoutOf(delivery, kernel.node.limits.consumerTimeout);
      }
      last = delivery;
      delivery.seenAt ||= now;
      return now - delivery.seenAt >= timeout;
    });
    if (overdue) {
      const reason =
        `delivery acknowledgement on channel ${session.number} timed out. ` +
        `Timeout value used: ${timeout} ms. Set 'x-consumer-timeout' on ${last!.queue.label}, ` +
        "or 'limits.consumerTimeout', to allow more";
      client.overdue?.(session, new BrokerError('precondition-failed', reason));
    } else if (session.unsettled > 0 || session.transactions.size > 0) this.schedule();
    else this.timer = undefined;
  }
}
