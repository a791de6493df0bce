import { type BrokerError, type Consumer, encodeTable, type Message, Ring } from 'warrenmq';
import { Type } from '../link/frames.js';
import type { Outbound } from './outbound.js';
import type { Feed, Target } from './place.js';

/** The most that may be on its way to one consumer. */
const MOST_MESSAGES = 4096;
const MOST_BYTES = 2 * 1024 * 1024;

interface Arrival {
  readonly message: Message;
  readonly redelivered: boolean;
  readonly token: number;
}

/** What the holder has to know of a consumer. */
export interface ConsumerTerms {
  readonly id: number;
  readonly address: string;
  readonly tag: string;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly arguments: string;
}

/** A consumer on this node of a queue on another. Its credit crosses the link as a running total. */
export class RemoteFeed implements Feed {
  readonly started: Promise<void>;
  activity = 0;
  /** Messages that were on their way when the consumer ran out of credit. */
  private readonly early = new Ring<Arrival>();
  private messages = 0;
  private bytes = 0;
  private granted = 0;
  private grantedBytes = 0;

  constructor(
    private readonly outbound: Outbound,
    readonly id: number,
    address: string,
    private readonly target: Target,
    private readonly consumer: Consumer,
  ) {
    const { tag, noAck, exclusive } = consumer;
    const args = encodeTable(consumer.arguments).toString('base64');
    const terms: ConsumerTerms = { id, address, tag, noAck, exclusive, arguments: args };
    this.started = outbound.link.call('consume', terms);
    this.started.catch(() => outbound.feeds.delete(id));
  }

  arrive(message: Message, redelivered: boolean, token: number): void {
    if (this.early.length === 0 && this.consumer.credit > 0) this.hand(message, redelivered, token);
    else this.early.push({ message, redelivered, token });
    this.outbound.review(this);
  }

  /** It is called from within a settlement, so the messages follow at the end of the turn. */
  wake(): void {
    this.outbound.review(this);
  }

  /** Hands on what has waited, and tells the holder if there is room for more. */
  grant(): void {
    const { consumer, early } = this;
    while (early.length > 0 && consumer.credit > 0) {
      const { message, redelivered, token } = early.shift()!;
      this.hand(message, redelivered, token);
    }
    const limit = Math.max(this.granted, this.messages + Math.min(consumer.credit, MOST_MESSAGES));
    const bytesRunLow = this.grantedBytes - this.bytes < MOST_BYTES / 2;
    if (limit === this.granted && !bytesRunLow) return;
    this.granted = limit;
    this.grantedBytes = this.bytes + MOST_BYTES;
    this.outbound.link.send(Type.credit, this.id, limit, this.grantedBytes);
  }

  async cancel(): Promise<void> {
    // A link that fails has cancelled the consumer too.
    await this.outbound.link.call('cancel', this.id).catch(() => {});
    this.finish();
  }

  end(reason: BrokerError): void {
    this.finish();
    this.consumer.cancelled(reason);
  }

  /** The queue has already let go of the messages that need no ack, so those are handed on. */
  private finish(): void {
    this.outbound.feeds.delete(this.id);
    for (let one = this.early.shift(); one; one = this.early.shift()) {
      if (this.consumer.noAck) this.hand(one.message, one.redelivered, one.token);
      else this.target.settle(one.token, 'release');
    }
  }

  private hand(message: Message, redelivered: boolean, token: number): void {
    this.messages++;
    this.bytes += message.end - message.start;
    this.consumer.deliver(message, redelivered, token);
  }
}
