import type { Clock, Timer } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { DeliveryOrigin } from './delivery.js';
import type { KernelSession } from './session.js';

const TICK_MS = 1000;

const isTimeout = (value: unknown): value is number | bigint =>
  (typeof value === 'number' || typeof value === 'bigint') && value > 0;

/** A consumer's own time-out comes first, then the lower of its queue's two, then the node's. */
export function timeoutOf(
  { subscription, queue }: Pick<DeliveryOrigin, 'subscription' | 'queue'>,
  defaultMs: number,
): number {
  const own = subscription?.arguments['x-consumer-timeout'];
  if (isTimeout(own)) return Number(own);
  const given = [
    queue.arguments['x-consumer-timeout'],
    queue.policy?.definition['consumer-timeout'],
  ]
    .filter(isTimeout)
    .map(Number);
  return given.length > 0 ? Math.min(...given) : defaultMs || Infinity;
}

/**
 * Tells a session's client when it has left a delivery unsettled for too long. It looks once a
 * second while there are any, so the message path never has to read the time.
 */
export class AckTimeout {
  private timer: Timer | undefined;
  /** Deliveries are stamped with the time since this, which V8 can keep as a small integer. */
  private origin = 0;

  constructor(
    private readonly session: KernelSession,
    private readonly clock: Clock,
    private readonly defaultTimeoutMs: number,
  ) {}

  /** The session has an unsettled delivery. */
  watch(): void {
    if (this.timer) return;
    this.origin = this.clock.now();
    this.schedule();
  }

  stop(): void {
    this.timer?.cancel();
  }

  private schedule(): void {
    this.timer = this.clock.at(this.clock.now() + TICK_MS, () => this.check());
  }

  private check(): void {
    const { session } = this;
    // The next tick is set first, so that it comes whatever happens in this one.
    if (session.unsettled > 0 || session.transactions.size > 0) this.schedule();
    else this.timer = undefined;
    // Rounding keeps it a small integer. A double would make V8 change the shape of every delivery.
    const now = Math.floor(this.clock.now() - this.origin);
    const timeouts = new Map<object, number>();
    const cachedTimeoutOf = (origin: DeliveryOrigin): number => {
      const key = origin.subscription ?? origin.queue;
      if (!timeouts.has(key)) timeouts.set(key, timeoutOf(origin, this.defaultTimeoutMs));
      return timeouts.get(key)!;
    };
    let overdue: BrokerError | undefined;
    session.deliveries.checkTimeouts({
      now,
      timeoutOf: cachedTimeoutOf,
      visit: (origin, seenAt) => {
        const timeout = cachedTimeoutOf(origin);
        if (seenAt === 0 || now - seenAt < timeout) return seenAt || now;
        overdue ??= this.reasonFor(origin, timeout);
        // If the session stays open, the delivery is reported again after another time-out.
        return now;
      },
    });
    if (overdue) session.connection.client.overdue?.(session, overdue);
  }

  private reasonFor({ queue }: DeliveryOrigin, timeout: number): BrokerError {
    const reason =
      `delivery acknowledgement on channel ${this.session.number} timed out. ` +
      `Timeout value used: ${timeout} ms. Set 'x-consumer-timeout' on ${queue.label}, ` +
      "or 'limits.consumerTimeout', to allow more";
    return new BrokerError('precondition-failed', reason);
  }
}
