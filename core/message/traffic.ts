/**
 * Counts of messages, which only grow. Sessions, queues and exchanges all use this one shape, so
 * that counting is a plain increment; the counts that do not apply to one of them stay 0.
 */
export class Traffic {
  /** Published by a session or to an exchange, or routed to a queue. */
  published = 0;
  /** One for each queue that a published message has reached. */
  routed = 0;
  /** Published with a request for a confirm, and those that have had a positive one. */
  publishedForConfirm = 0;
  confirmed = 0;
  /** Unroutable, and given back to the publisher. */
  returned = 0;
  /** Unroutable, and dropped. */
  dropped = 0;
  /** Sent to a consumer that acknowledges, and to one that does not. */
  delivered = 0;
  deliveredNoAck = 0;
  /** Taken by a `get` that acknowledges, and by one that does not. */
  fetched = 0;
  fetchedNoAck = 0;
  /** Each `get` that found no message. */
  foundEmpty = 0;
  redelivered = 0;
  acked = 0;

  add(other: Readonly<Traffic>): this {
    for (const count of counts) this[count] += other[count];
    return this;
  }

  /** @internal */
  countDelivery(subscribed: boolean, noAck: boolean, redelivered: boolean): void {
    if (redelivered) this.redelivered++;
    if (subscribed && noAck) this.deliveredNoAck++;
    else if (subscribed) this.delivered++;
    else if (noAck) this.fetchedNoAck++;
    else this.fetched++;
  }
}

const counts = Object.keys(new Traffic()) as Exclude<keyof Traffic, 'add' | 'countDelivery'>[];
