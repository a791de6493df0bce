import { giveWay } from '../../collections/paced.js';
import type {
  ConsumerBackend,
  Delivery,
  Logger,
  Memory,
  Outcome,
  OutcomeDetails,
} from '../../contracts/index.js';
import { Message } from '../../message/message.js';
import type { HookTable } from '../registry/hook-table.js';
import type { OpenDelivery } from './delivery.js';
import type { KernelSession } from './session.js';
import { type Settlement, Settlements } from './settlements.js';
import type { UnsettledDeliveries } from './unsettled-deliveries.js';

/** Without a prefetch limit a client can settle millions at once. More than this are paced. */
const MAX_SETTLED_AT_ONCE = 32_768;
/** What the `settle` hook sees of a message that the storage cannot give back. */
const UNREADABLE = Message.create({});

/**
 * Passes the outcomes of a session's deliveries to the `settle` hook and to their queues. Most are
 * passed at once. Long runs are paced, and the hook makes evicted deliveries wait to be read back.
 */
export class Settler {
  /** Set while outcomes wait. */
  pending: Promise<void> | undefined;
  private waiting: Settlements | undefined;

  constructor(
    private readonly session: KernelSession,
    private readonly deliveries: UnsettledDeliveries,
    private readonly hooks: HookTable,
    private readonly memory: Memory,
    private readonly log: Logger,
  ) {}

  /** Whether the hook may need messages that are not in memory. */
  private get mustRead(): boolean {
    return this.hooks.settle !== undefined && this.deliveries.hasEvicted;
  }

  settle(tag: number, outcome: Outcome, multiple: boolean, details?: OutcomeDetails): void {
    const { deliveries } = this;
    if (!multiple) {
      const delivery = deliveries.require(tag);
      // Only an ack may overtake those that wait, as the order of the others can be seen.
      const inTurn = outcome === 'ack' || !this.pending;
      if (inTurn && (delivery.message || !this.hooks.settle)) {
        deliveries.delete(delivery);
        this.finish(delivery, outcome, details);
        return;
      }
    } else if (deliveries.allRecentAndOpen && deliveries.size <= MAX_SETTLED_AT_ONCE) {
      if (tag !== 0) deliveries.require(tag);
      for (const delivery of deliveries.takeUpTo(tag || Infinity)) {
        this.finish(delivery, outcome, details);
      }
      return;
    }
    this.waiting ??= new Settlements(deliveries);
    this.waiting.claim(tag, outcome, multiple, details);
    if (this.pending) return;
    const first = this.mustRead ? [] : this.waiting.shiftBatch(false);
    if (!this.waiting.empty) this.pending = this.drain(this.waiting);
    this.applyBatch(first, false);
  }

  /**
   * Call it before `applyNext`, which cannot wait. If evicted messages must be read for the hook, it
   * is called now, and this returns a promise. Otherwise the messages are kept for it.
   */
  prepare(settlements: Settlements): Promise<void> | undefined {
    if (this.mustRead) return this.report(settlements);
    if (this.hooks.settle) settlements.keepMessages();
    return undefined;
  }

  /** Applies the next batch of a transaction's settlements. */
  applyNext(settlements: Settlements): void {
    this.applyBatch(settlements.shiftBatch(false), settlements.reported);
  }

  /** Calls the hook for settlements that will be applied, and holds a few messages at a time. */
  private async report(settlements: Settlements): Promise<void> {
    settlements.reported = true;
    const rest = settlements.copy();
    while (!rest.empty) {
      await this.reportBatch(rest.shiftBatch(true));
      await giveWay();
    }
  }

  private async drain(waiting: Settlements): Promise<void> {
    try {
      do {
        await giveWay();
        const { mustRead } = this;
        const batch = waiting.shiftBatch(mustRead);
        if (mustRead) await this.reportBatch(batch);
        this.applyBatch(batch, mustRead);
      } while (!waiting.empty);
    } catch (error) {
      this.session.fail(error);
    }
    this.pending = undefined;
  }

  private applyBatch(batch: readonly Settlement[], reported: boolean): void {
    const { deliveries } = this;
    for (const settlement of batch) {
      // It may have been evicted since the batch was made, and then has another token.
      const delivery = deliveries.find(settlement.delivery.tag)!;
      deliveries.delete(delivery);
      this.finish(delivery, settlement.outcome, settlement.details, reported, settlement.message);
    }
  }

  /** Passes the outcome of a delivery to its queue, and gives its consumer the credit back. */
  private finish(
    delivery: OpenDelivery,
    outcome: Outcome,
    details: OutcomeDetails | undefined,
    reported = false,
    kept?: Message,
  ): void {
    const { session } = this;
    if (outcome === 'ack') {
      session.traffic.acked++;
      delivery.queue.traffic.acked++;
    }
    if (!reported) this.hooks.settle?.call(withMessage(delivery, kept), outcome, session);
    delivery.backend.settle(delivery.token, outcome, details);
    delivery.subscription?.settled();
  }

  private reportBatch(batch: readonly Settlement[]): Promise<void> {
    const evicted = new Map<ConsumerBackend, OpenDelivery[]>();
    let bytes = 0;
    for (const { delivery } of batch) {
      if (delivery.message || !('bytes' in delivery)) continue;
      bytes += delivery.bytes;
      const others = evicted.get(delivery.backend);
      if (others) others.push(delivery);
      else evicted.set(delivery.backend, [delivery]);
    }
    return this.memory.withRoom(bytes, async () => {
      const messages = new Map<number, Message | undefined>();
      await Promise.all([...evicted].map(([backend, some]) => this.read(backend, some, messages)));
      for (const { delivery, outcome } of batch) {
        const whole = withMessage(delivery, messages.get(delivery.tag));
        this.hooks.settle?.call(whole, outcome, this.session);
      }
    });
  }

  /** A failure must not keep the deliveries from being settled, so it is only logged. */
  private async read(
    backend: ConsumerBackend,
    deliveries: readonly OpenDelivery[],
    byTag: Map<number, Message | undefined>,
  ): Promise<void> {
    try {
      const messages = await backend.readEvicted?.(deliveries.map(({ token }) => token));
      for (const [at, { tag }] of deliveries.entries()) byTag.set(tag, messages?.[at]);
    } catch (err) {
      this.log.warn({ err }, `settled messages of ${deliveries[0]!.queue.label} cannot be read`);
    }
  }
}

function withMessage(delivery: OpenDelivery, message = UNREADABLE): Delivery {
  return delivery.message ? (delivery as Delivery) : { ...delivery, message };
}
