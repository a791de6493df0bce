import { BrokerError, type Consumer, type Queue } from 'warrenmq';
import { checkConsumerArguments } from '../arguments.js';
import type { Settings } from '../settings.js';
import { type ConsumerSelector, RoundRobin, SingleActive } from './consumer-selector.js';
import type { Unsettled } from './unsettled.js';

/** The consumers of a queue, and the rules for who may join them. */
export class Consumers {
  readonly selector: ConsumerSelector;
  private readonly members = new Set<Consumer>();
  private exclusive = false;

  constructor(
    private readonly queue: Queue,
    { singleActiveConsumer, quorum }: Settings,
    unsettled: Unsettled,
  ) {
    if (singleActiveConsumer) this.selector = new SingleActive(quorum ? unsettled : undefined);
    else this.selector = new RoundRobin();
  }

  get size(): number {
    return this.members.size;
  }

  add(consumer: Consumer): void {
    checkConsumerArguments(consumer.arguments, this.queue);
    const shared = this.size > 0 || this.selector instanceof SingleActive;
    if (this.exclusive || (consumer.exclusive && shared)) {
      throw new BrokerError('access-refused', `${this.queue.label} in exclusive use`);
    }
    this.exclusive = consumer.exclusive;
    this.members.add(consumer);
    this.selector.add(consumer);
  }

  /** Returns whether it was a consumer of this queue. */
  remove(consumer: Consumer): boolean {
    if (!this.members.delete(consumer)) return false;
    this.exclusive = false;
    this.selector.remove(consumer);
    return true;
  }

  cancelAll(reason: BrokerError): void {
    for (const consumer of this.members) {
      this.remove(consumer);
      consumer.cancelled(reason);
    }
  }
}
