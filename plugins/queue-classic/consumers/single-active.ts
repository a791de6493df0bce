import { BrokerError, type Consumer } from 'warrenmq';
import type { QueueContext } from '../context.js';
import { priorityOf, type Rota } from './rota.js';

/** `x-single-active-consumer`: one consumer gets everything, and the rest stand by. */
export class SingleActive implements Rota {
  /** By priority, and then by arrival. */
  private readonly candidates: Consumer[] = [];
  active: Consumer | undefined;

  /**
   * With `unsettled`, a newcomer of higher priority takes over, as in a quorum queue. Deliveries
   * pause until the earlier ones are settled, so that two consumers never work at once.
   */
  constructor(private readonly unsettled?: { readonly length: number }) {}

  add(consumer: Consumer): void {
    const priority = priorityOf(consumer);
    const before = this.candidates.findLastIndex((other) => priorityOf(other) >= priority);
    this.candidates.splice(before + 1, 0, consumer);
    this.active ??= consumer;
  }

  remove(consumer: Consumer): void {
    this.candidates.splice(this.candidates.indexOf(consumer), 1);
    if (consumer === this.active) this.active = this.candidates[0];
  }

  resume(): void {}

  peek(): Consumer | undefined {
    if (this.unsettled && this.active !== this.candidates[0]) {
      if (this.unsettled.length > 0) return undefined;
      this.active = this.candidates[0];
    }
    return this.active && this.active.credit > 0 ? this.active : undefined;
  }

  advance(): void {}
}

/** A quorum queue lets nobody take messages past its single active consumer. */
export function assertMayGet({ queue, settings }: QueueContext): void {
  if (!settings.quorum || !settings.singleActiveConsumer) return;
  throw new BrokerError(
    'resource-locked',
    `cannot obtain access to locked ${queue.label}. basic.get operations are not supported by ` +
      'quorum queues with single active consumer',
  );
}
