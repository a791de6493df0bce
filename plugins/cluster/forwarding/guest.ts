import { type BrokerError, type Consumer, decodeTable, type Message, type Table } from 'warrenmq';
import { Type } from '../link/frames.js';
import { encodeError } from '../link/json.js';
import type { Inbound } from './inbound.js';
import type { Feed, Target } from './place.js';
import type { ConsumerTerms } from './remote-feed.js';

/** A consumer on another node of a queue on this one. */
export class Guest implements Consumer {
  readonly id: number;
  readonly tag: string;
  readonly noAck: boolean;
  readonly exclusive: boolean;
  readonly arguments: Table;
  readonly feed: Feed;
  /** How many messages, and bytes, it may be sent in all. */
  private limit = 0;
  private byteLimit = 0;
  private messages = 0;
  private bytes = 0;
  private activity = 0;

  constructor(
    private readonly inbound: Inbound,
    private readonly target: Target,
    terms: ConsumerTerms,
  ) {
    this.id = terms.id;
    this.tag = terms.tag;
    this.noAck = terms.noAck;
    this.exclusive = terms.exclusive;
    this.arguments = decodeTable(Buffer.from(terms.arguments, 'base64'));
    this.feed = target.subscribe(this);
  }

  get credit(): number {
    const { link, starved } = this.inbound;
    if (this.bytes >= this.byteLimit || link.failure) return 0;
    if (!link.outbox.congested) return this.limit - this.messages;
    starved.add(this);
    return 0;
  }

  allow(messages: number, bytes: number): void {
    this.limit = messages;
    this.byteLimit = bytes;
    this.feed.wake();
  }

  deliver(message: Message, redelivered: boolean, token: unknown): void {
    const { inbound } = this;
    this.messages++;
    this.bytes += message.end - message.start;
    const number = this.noAck ? 0 : inbound.lend(this.target, token);
    inbound.link.send(Type.deliver, this.id, number, redelivered ? 1 : 0, message);
  }

  cancelled(reason: BrokerError): void {
    this.inbound.guests.delete(this.id);
    this.inbound.link.send(Type.cancelled, this.id, 0, 0, encodeError(reason));
  }

  /** Keeps the other node's listings up to date. */
  reportActivity(): void {
    const { activity } = this.feed;
    if (activity !== this.activity) this.inbound.link.send(Type.activity, this.id, activity);
    this.activity = activity;
  }
}
