import type { JsonObject } from 'warrenmq';
import {
  BrokerError,
  type Message,
  type PublishOptions,
  type Session,
  type Transaction,
  type Work,
} from 'warrenmq';
import { Confirms } from './confirms.js';
import { isDirectReply, REPLY_TO } from './direct-reply.js';
import type { Link } from './link.js';
import type { Fields, MethodName } from './methods.js';

export const invalid = (reason: string): BrokerError =>
  new BrokerError('precondition-failed', reason);

/** What AMQP adds to a session, from `channel.open` to `channel.close`. */
export class OpenChannel {
  /** Where publishes and acks go: to the session, or to its transaction. */
  work: Work;
  /** The prefetch of the consumers that start from now on. */
  prefetch = 0;
  /** What an empty queue name stands for. */
  lastQueue = '';
  /** The hidden queue behind direct reply-to, while the channel consumes from it. */
  replyQueue: string | undefined;
  private transaction: Transaction | undefined;
  private confirms: Confirms | undefined;
  private closed = false;
  private plain: PublishOptions = {};
  private mandatory: PublishOptions = {
    // As in RabbitMQ, a reply to a requester that has left counts as routed.
    returned: (message) => {
      if (!isDirectReply(message)) this.link.writer.returned(this.session.number, message);
    },
  };

  constructor(
    readonly link: Link,
    readonly session: Session,
  ) {
    this.work = session;
  }

  send<Name extends MethodName>(name: Name, fields: Fields<Name>): void {
    if (!this.closed) this.link.writer.method(this.session.number, name, fields);
  }

  publish(message: Message, mandatory: boolean): undefined | Promise<void> {
    const addressed = message.property('replyTo') === REPLY_TO ? this.address(message) : message;
    return this.work.publish(addressed, mandatory ? this.mandatory : this.plain);
  }

  queueNamed(name: string): string {
    if (name || this.lastQueue) return name || this.lastQueue;
    throw new BrokerError('not-found', 'no previously declared queue');
  }

  selectConfirms(): void {
    if (this.transaction) throw invalid('cannot switch from tx to confirm mode');
    this.confirms ??= new Confirms(this.link, this.session.number);
    this.plain = { confirm: this.confirms.confirm };
    this.mandatory = { ...this.mandatory, ...this.plain };
  }

  selectTransactions(): void {
    if (this.confirms) throw invalid('cannot switch from confirm to tx mode');
    this.transaction ??= this.session.transaction({ routeAtOnce: true });
    this.work = this.transaction;
  }

  expectTransaction(): Transaction {
    if (!this.transaction) throw invalid('channel is not transactional');
    return this.transaction;
  }

  describe(): JsonObject {
    return {
      confirm: this.confirms !== undefined,
      transactional: this.transaction !== undefined,
      prefetch_count: this.prefetch,
    };
  }

  close(): Promise<void> {
    this.confirms?.end();
    this.closed = true;
    return this.session.close();
  }

  private address(message: Message): Message {
    if (!this.replyQueue) throw invalid('fast reply consumer does not exist');
    return message.with({ properties: { replyTo: this.replyQueue } });
  }
}
