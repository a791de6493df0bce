import type { Timer } from '../../contracts/services.js';
import { BrokerError } from '../../message/errors.js';
import type { OpenDelivery } from './delivery.js';
import { Lingering } from './delivery-compactor.js';
import type { LiveSession } from './session.js';

const TICK = 1000;
/** More than any prefetch limit. A session that holds more is looked through over several ticks. */
const CHECKED_PER_TICK = 65_536;

const isTimeout = (value: unknown): value is number | bigint =>
  (typeof value === 'number' || typeof value === 'bigint') && value > 0;

/** A consumer's own time-out comes first, then the lower of its queue's two, then the node's. */
export function timeoutOf(
  { subscription, queue }: Pick<OpenDelivery, 'subscription' | 'queue'>,
  otherwise: number,
): number {
  const own = subscription?.arguments['x-consumer-timeout'];
  if (isTimeout(own)) return Number(own);
  const given = [
    queue.arguments['x-consumer-timeout'],
    queue.policy?.definition['consumer-timeout'],
  ]
    .filter(isTimeout)
    .map(Number);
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
    this.origin = this.session.connection.kernel.clock.monotonic.now();
    this.schedule();
  }

  stop(): void {
    this.timer?.cancel();
  }

  private schedule(): void {
    const clock = this.session.connection.kernel.clock.monotonic;
    this.timer = clock.at(clock.now() + TICK, () => this.check());
  }

  private check(): void {
    const { session } = this;
    const { client, kernel } = session.connection;
    // The next tick is set first, so that it comes whatever happens in this one.
    if (session.unsettled > 0 || session.transactions.size > 0) this.schedule();
    else this.timer = undefined;
    // Rounding unboxes it. A boxed stamp would have V8 rebuild every delivery that it meets.
    const now = Math.floor(kernel.clock.monotonic.now() - this.origin);
    let last: OpenDelivery | undefined;
    let timeout = Infinity;
    const deliveries = session.deliveries.after(this.checkedUpTo, CHECKED_PER_TICK);
    this.checkedUpTo = deliveries[CHECKED_PER_TICK - 1]?.tag ?? 0;
    this.lingering ??= new Lingering();
    this.lingering.gather(deliveries);
    let overdue: BrokerError | undefined;
    for (const delivery of deliveries) {
      if (delivery.subscription !== last?.subscription || delivery.queue !== last?.queue) {
        timeout = timeoutOf(delivery, kernel.node.limits.consumerTimeout);
      }
      last = delivery;
      delivery.seenAt ||= now;
      if (now - delivery.seenAt < timeout) continue;
      // If the session stays open, the delivery is reported again after another time-out.
      delivery.seenAt = now;
      overdue ??= this.reasonFor(delivery, timeout);
    }
    if (overdue) client.overdue?.(session, overdue);
  }

  private reasonFor({ queue }: OpenDelivery, timeout: number): BrokerError {
    const reason =
      `delivery acknowledgement on channel ${this.session.number} timed out. ` +
      `Timeout value used: ${timeout} ms. Set 'x-consumer-timeout' on ${queue.label}, ` +
      "or 'limits.consumerTimeout', to allow more";
    return new BrokerError('precondition-failed', reason);
  }
}
