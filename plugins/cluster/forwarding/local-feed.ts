import type { BrokerError, Consumer, Message, QueueBackend, Table } from 'warrenmq';
import type { Holding } from './holding.js';
import { Activity, type Feed, MOVED } from './place.js';

/** Stands between a backend on this node and a consumer on any. */
export class LocalFeed implements Feed, Consumer {
  readonly tag: string;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly arguments: Table;
  readonly started: Promise<void>;

  constructor(
    private readonly holding: Holding,
    private readonly backend: QueueBackend,
    private readonly consumer: Consumer,
  ) {
    this.tag = consumer.tag;
    this.noAck = consumer.noAck;
    this.exclusive = consumer.exclusive;
    this.arguments = consumer.arguments;
    this.started = backend.consume(this);
  }

  get credit(): number {
    const { state, lease } = this.holding;
    if (state !== 'serving') return 0;
    if (lease.valid) return this.consumer.credit;
    lease.whenExtended(this.wake);
    return 0;
  }

  get activity(): number {
    const { singleActive } = this.backend;
    if (!singleActive) return Activity.equal;
    return singleActive === this ? Activity.active : Activity.waiting;
  }

  deliver(message: Message, redelivered: boolean, token: unknown): void {
    if (!this.noAck) this.holding.unsettled++;
    this.consumer.deliver(message, redelivered, token);
  }

  cancelled(reason: BrokerError): void {
    this.consumer.cancelled(this.holding.state === 'closed' ? MOVED : reason);
  }

  readonly wake = (): void => {
    if (this.holding.state === 'serving') this.backend.credit(this);
  };

  async cancel(): Promise<void> {
    if (this.holding.state !== 'closed') await this.backend.cancel(this);
  }
}
