import { BrokerError, type Consumer, type Message } from 'warrenmq';
import { checkConsumerArguments } from '../arguments.js';
import type { Entry } from '../backlog/entry.js';
import { Reader } from '../backlog/reader.js';
import type { QueueContext } from '../context.js';
import { type Rota, RoundRobin } from './rota.js';
import { SingleActive } from './single-active.js';

const DELIVERIES_PER_TURN = 16_384;

/** A queue as its dispatcher sees it. */
export interface Source extends QueueContext {
  /** Set while messages are on their way back or out, and none may be delivered. */
  readonly pause: Promise<unknown> | undefined;
  /** The entry to deliver next, which may still have to be read. */
  head(): Entry | undefined;
  /** Notes that an entry goes to a client, and returns the message to send. */
  checkOut(entry: Entry, noAck: boolean): Message;
}

/** The consumers of a queue, and the loop that feeds them from its backlog. */
export class Dispatcher {
  private readonly consumers = new Set<Consumer>();
  private readonly rota: Rota;
  private reader: Reader | undefined;
  private exclusive = false;
  private scheduled = false;
  /** A hook may call back into the queue from a delivery, and must not start another. */
  private delivering = false;
  private readonly runScheduled = (): void => this.catchUp();

  constructor(private readonly source: Source) {
    const { singleActiveConsumer, quorum } = source.settings;
    if (!singleActiveConsumer) this.rota = new RoundRobin();
    else this.rota = new SingleActive(quorum ? source.unsettled : undefined);
  }

  get size(): number {
    return this.consumers.size;
  }

  get singleActive(): Consumer | undefined {
    return this.rota.active;
  }

  add(consumer: Consumer): void {
    const { queue, settings } = this.source;
    checkConsumerArguments(consumer.arguments, queue);
    const shared = this.size > 0 || settings.singleActiveConsumer;
    if (this.exclusive || (consumer.exclusive && shared)) {
      throw new BrokerError('access-refused', `${queue.label} in exclusive use`);
    }
    this.exclusive = consumer.exclusive;
    this.consumers.add(consumer);
    this.rota.add(consumer);
    this.schedule();
  }

  /** Returns whether it was a consumer of this queue. */
  remove(consumer: Consumer): boolean {
    if (!this.consumers.delete(consumer)) return false;
    this.exclusive = false;
    this.rota.remove(consumer);
    this.schedule();
    return true;
  }

  credit(consumer: Consumer): void {
    this.rota.resume(consumer);
    this.schedule();
  }

  /** The consumer whose turn it is, if a new message can go to it without joining the backlog. */
  claim(): Consumer | undefined {
    const { backlog, pause } = this.source;
    if (this.delivering || pause || backlog.length > 0) return undefined;
    return this.rota.peek();
  }

  /** Delivers to the consumer whose turn it is. */
  deliver(consumer: Consumer, message: Message, entry: Entry | undefined): void {
    this.rota.advance();
    this.delivering = true;
    try {
      consumer.deliver(message, entry?.redelivered ?? false, entry);
    } finally {
      this.delivering = false;
    }
  }

  /** A message has joined the backlog. Only one that came during a delivery can have a taker. */
  noticeArrival(): void {
    if (this.delivering) this.schedule();
  }

  /** Dispatches once the caller is done, so that a run of acks or requeues is served as one. */
  schedule(): void {
    if (this.scheduled || this.source.backlog.length === 0) return;
    this.scheduled = true;
    queueMicrotask(this.runScheduled);
  }

  /** Runs a scheduled dispatch now, for a caller that must not overtake it. */
  catchUp(): void {
    if (!this.scheduled || this.delivering) return;
    this.scheduled = false;
    if (!this.source.pause) this.dispatch();
  }

  /** Cancels every consumer. */
  stop(reason: BrokerError): void {
    this.reader?.stop();
    for (const consumer of this.consumers) {
      this.remove(consumer);
      consumer.cancelled(reason);
    }
  }

  private dispatch(): void {
    const { source, rota } = this;
    const { backlog, store } = source;
    let left = DELIVERIES_PER_TURN;
    for (; left > 0 && backlog.length > 0; left--) {
      const consumer = rota.peek();
      const entry = consumer && source.head();
      if (!entry) break;
      if (!entry.message) {
        this.readAhead();
        return;
      }
      this.deliver(consumer, source.checkOut(backlog.shift(), consumer.noAck), entry);
    }
    if (left === 0) setImmediate(() => this.schedule());
    const flowing = left < DELIVERIES_PER_TURN && backlog.length > 0;
    if (flowing && store.readAhead.isDue(backlog.front)) this.readAhead();
  }

  private readAhead(): void {
    this.reader ??= new Reader(this.source, () => this.schedule());
    this.reader.request(this.source.backlog.front);
  }
}
