import {
  BrokerError,
  type Consumer,
  type DeleteConditions,
  type Memory,
  type Message,
  type Queue,
  type QueueBackend,
  type QueueServices,
  type QueueStats,
  type QueueType,
  Ring,
} from 'warrenmq';
import { type Backlog, Qos0Backlogs, type SharedMessage } from './qos0-backlogs.js';

export const QOS0_QUEUE = 'rabbit_mqtt_qos0_queue';

/** Added to the size of each waiting message, so that empty ones count too. */
const OVERHEAD_BYTES = 128;

const costOf = (message: Message): number => message.end - message.start + OVERHEAD_BYTES;

/** The queue for the QoS 0 subscriptions of a session that ends with its connection. */
export function qos0Queue(memory: Memory, backlogLimit: number): QueueType {
  const backlogs = new Qos0Backlogs(memory, backlogLimit);
  return {
    validate(queue) {
      if (queue.owner?.protocol.includes('MQTT')) return;
      throw new Error(`only an MQTT connection can have a queue of the type '${QOS0_QUEUE}'`);
    },
    open: (queue, services) => new Qos0Queue(queue, services, backlogs, backlogLimit),
  };
}

/** Delivers each message at once if it can. A subscriber that falls far behind loses the oldest. */
class Qos0Queue implements QueueBackend, Backlog {
  private consumer: Consumer | undefined;
  private readonly backlog = new Ring<SharedMessage>();
  private cost = 0;
  private bodyBytes = 0;

  constructor(
    private readonly queue: Queue,
    private readonly services: QueueServices,
    private readonly backlogs: Qos0Backlogs,
    private readonly limit: number,
  ) {}

  enqueue(message: Message): void {
    const { consumer, backlog, backlogs } = this;
    if (backlog.length === 0 && consumer && consumer.credit > 0) {
      consumer.deliver(message, false, undefined);
      return;
    }
    if (backlog.length === 0) backlogs.add(this);
    backlog.push(backlogs.hold(message));
    this.cost += costOf(message);
    this.bodyBytes += message.bodySize;
    while (this.cost > this.limit && backlog.length > 1) this.dropOldest();
    backlogs.trim();
  }

  credit(consumer: Consumer): void {
    const { backlog, backlogs } = this;
    if (consumer.credit === 0) return;
    backlogs.delete(this);
    while (consumer.credit > 0 && backlog.length > 0) {
      consumer.deliver(this.take(), false, undefined);
    }
    if (backlog.length > 0) backlogs.add(this);
  }

  dropOldest(): boolean {
    if (this.backlog.length === 0) return false;
    this.services.died(this.take(), 'maxlen');
    return true;
  }

  /** Its one consumer acknowledges nothing. */
  settle(): void {}

  async consume(consumer: Consumer): Promise<void> {
    this.consumer = consumer;
  }

  async cancel(): Promise<void> {
    this.consumer = undefined;
  }

  async get(): Promise<never> {
    throw new BrokerError('not-implemented', `${this.queue.label} serves only its subscriber`);
  }

  async purge(): Promise<number> {
    const { length } = this.backlog;
    this.clear();
    return length;
  }

  async stats(): Promise<QueueStats> {
    const consumers = this.consumer ? 1 : 0;
    return { ready: this.backlog.length, readyBytes: this.bodyBytes, unacked: 0, consumers };
  }

  async delete({ ifUnused, ifEmpty }: DeleteConditions): Promise<number> {
    const { label } = this.queue;
    if (ifUnused && this.consumer) throw new BrokerError('precondition-failed', `${label} in use`);
    if (ifEmpty && this.backlog.length > 0) {
      throw new BrokerError('precondition-failed', `${label} not empty`);
    }
    this.consumer?.cancelled(new BrokerError('not-found', `${label} was deleted`));
    const { length } = this.backlog;
    this.close();
    return length;
  }

  close(): void {
    this.consumer = undefined;
    this.clear();
  }

  private clear(): void {
    while (this.backlog.length > 0) this.take();
    this.backlogs.delete(this);
  }

  private take(): Message {
    const shared = this.backlog.shift()!;
    const { message } = shared;
    this.backlogs.release(shared);
    this.cost -= costOf(message);
    this.bodyBytes -= message.bodySize;
    return message;
  }
}
