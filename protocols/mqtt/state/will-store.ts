import type { Clock, Message, PluginContext, Timer, Vhost } from 'warrenmq';
import { annotate, annotationOf } from '../mapping/annotation.js';
import { withLevelKey } from '../mapping/compose.js';
import type { Journal } from './journal.js';
import type { RetainedStore } from './retained-store.js';

/** The wills that outlive their connections. Their permissions were checked as the client left. */
export class WillStore {
  /** The wills that wait for their Will Delay Interval, by session id. */
  private readonly delayed = new Map<string, { will: Message; position: number; timer: Timer }>();

  constructor(
    private readonly ctx: Pick<PluginContext, 'clock' | 'log'>,
    private readonly monotonicClock: Clock,
    private readonly vhost: Vhost,
    private readonly journal: Journal,
    private readonly retained: RetainedStore,
  ) {}

  /** A will that is restored from the journal already has a position there. */
  delay(sessionId: string, will: Message, delayMs: number, restoredAt?: number): void {
    const { monotonicClock } = this;
    const dueAt = this.ctx.clock.now() + delayMs;
    const entry = { kind: 'will', session: sessionId, dueAt } as const;
    const position = restoredAt ?? this.journal.append(entry, will);
    const timer = monotonicClock.at(monotonicClock.now() + delayMs, () => this.flush(sessionId));
    this.delayed.set(sessionId, { will, position, timer });
  }

  /** Publishes the delayed will of a session now, if it has one. */
  flush(sessionId: string): void {
    const delayed = this.delayed.get(sessionId);
    if (!delayed) return;
    this.journal.ledger.atomically(() => {
      this.cancel(sessionId);
      this.publish(delayed.will);
    });
  }

  cancel(sessionId: string): void {
    const delayed = this.delayed.get(sessionId);
    if (!delayed) return;
    delayed.timer.cancel();
    this.journal.ledger.remove(delayed.position);
    this.delayed.delete(sessionId);
  }

  /** The Message Expiry Interval of a will counts from here. */
  publish(will: Message): void {
    const expiresAt = will.ttl === Infinity ? undefined : this.ctx.clock.now() + will.ttl;
    const message = withLevelKey(annotate(will, { expiresAt }));
    try {
      this.vhost.publish(message);
      if (annotationOf(message).retain) this.retained.set(message);
    } catch (err) {
      this.ctx.log.warn({ err, vhost: this.vhost.name }, 'a will cannot be published');
    }
  }
}
