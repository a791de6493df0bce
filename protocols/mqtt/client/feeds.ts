import type { Message } from 'warrenmq';
import { annotate } from '../mapping/notes.js';
import { isShared } from '../mapping/topics.js';
import { ownQueue, queueOf, type Subscription } from '../state/subscription.js';
import type { Conversation } from './conversation.js';
import { Feed } from './feed.js';

/** Keeps a feed on each queue of one client. */
export class Feeds {
  constructor(private readonly conversation: Conversation) {}

  async resume(): Promise<void> {
    const { realm, clientId, subscriptions } = this.conversation.state;
    // This queue can hold messages though every subscription has since gone down to QoS 0.
    const acknowledged = ownQueue(clientId, 1);
    if (realm.vhost.queues.has(acknowledged)) await this.consume(acknowledged, false);
    for (const subscription of subscriptions.byFilter.values()) await this.start(subscription);
  }

  start(subscription: Subscription): Promise<void> {
    const queue = queueOf(this.conversation.state.clientId, subscription);
    const shared = isShared(subscription.filter) ? subscription : undefined;
    return this.consume(queue, subscription.qos === 0, shared);
  }

  /** Stops consuming for the shared subscription with this filter, if there is one. */
  async stopSharing(filter: string): Promise<void> {
    const { session, state } = this.conversation;
    const subscription = state.subscriptions.byFilter.get(filter);
    if (!subscription || !isShared(filter)) return;
    await session.subscriptions.get(queueOf(state.clientId, subscription))?.cancel();
  }

  /** Retained messages go through the queue, and so get its flow control and its durability. */
  replay(subscription: Subscription): Promise<void> {
    const { link, state } = this.conversation;
    const { realm, clientId } = state;
    const queue = realm.vhost.queue(queueOf(clientId, subscription));
    const take = (message: Message): void => {
      if (queue.deleted) return;
      queue.backend.enqueue(annotate(message, { replayFor: subscription.filter }), undefined);
    };
    return realm.retained.replay(subscription.filter, take, () => link.writable());
  }

  private async consume(queue: string, noAck: boolean, shared?: Subscription): Promise<void> {
    const { link, session } = this.conversation;
    if (!link.open || session.subscriptions.has(queue)) return;
    await session.consume(queue, new Feed(this.conversation, queue, noAck, shared));
  }
}
