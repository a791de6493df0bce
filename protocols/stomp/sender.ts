import type { BrokerError, Message, PublishOptions } from 'warrenmq';
import { type Destination, destinationOf, TEMP_QUEUE } from './destination.js';
import { asStompError, StompError } from './errors.js';
import type { Frame } from './frame.js';
import type { Link } from './link.js';
import type { SharedQueues } from './shared-queues.js';
import type { Subscriptions } from './subscriptions.js';
import { toMessage } from './to-message.js';
import type { OpenTransaction, Transactions } from './transactions.js';

/** Publishes what SEND frames bring. A receipt is the kernel's confirm. */
export class Sender {
  private last: Destination | undefined;
  private readonly confirming: PublishOptions = { confirm: (error) => this.confirm(error) };

  constructor(
    private readonly link: Link,
    private readonly queues: SharedQueues,
    private readonly subscriptions: Subscriptions,
    private readonly transactions: Transactions,
  ) {}

  /** Returns a promise only if it has to wait, as for a queue that is yet to be declared. */
  send(frame: Frame): undefined | Promise<void> {
    const { headers } = frame;
    const destination = this.destination(frame);
    const transaction = this.transactions.of(frame);
    if (headers.has('message-id')) {
      throw new StompError('Invalid header', "'message-id' is not allowed on 'SEND'.\n");
    }
    let replyTo = headers.get('reply-to');
    if (replyTo?.startsWith(TEMP_QUEUE)) {
      const queue = this.subscriptions.temporaryQueue(replyTo);
      if (!queue)
        return this.subscriptions.openTemporaryQueue(replyTo).then(() => this.send(frame));
      replyTo = queue;
    }
    const message = toMessage(frame, destination, replyTo);
    const receipt = headers.get('receipt');
    if (!this.queues.lacks(destination)) return this.publish(message, receipt, transaction);
    const declared = this.queues.declare(destination, frame);
    return declared.then(() => this.publish(message, receipt, transaction));
  }

  private destination(frame: Frame): Destination {
    if (!this.last || this.last.text !== frame.headers.get('destination')) {
      this.last = destinationOf(frame, this.link.options.exchange);
    }
    return this.last;
  }

  private publish(
    message: Message,
    receipt: string | undefined,
    transaction: OpenTransaction | undefined,
  ): undefined | Promise<void> {
    const { session, replies } = this.link;
    if (receipt === undefined) return (transaction?.work ?? session).publish(message);
    if (transaction) {
      this.transactions.holdReceipt(transaction, receipt);
      return transaction.work.publish(message);
    }
    const held = replies.hold(receipt);
    try {
      return session.publish(message, this.confirming)?.catch((error) => {
        replies.withdraw(held);
        throw error;
      });
    } catch (error) {
      replies.withdraw(held);
      throw error;
    }
  }

  private confirm(error: BrokerError | undefined): void {
    const { link } = this;
    if (!error) {
      link.replies.confirm();
      return;
    }
    link.replies.refuse(asStompError(error));
    link.hangUp();
  }
}
