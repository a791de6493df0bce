import type { ISubscribePacket, ISubscription, IUnsubscribePacket } from 'mqtt-packet';
import type { Message } from 'warrenmq';
import { annotate } from '../mapping/notes.js';
import { isFilter, isShared } from '../mapping/topics.js';
import { queueOf, type Subscription } from '../state/subscription.js';
import { Reason, Refusal, violation } from '../wire/reasons.js';
import type { Conversation } from './conversation.js';
import { Feed } from './feed.js';
import { requireQueue } from './login.js';

const RetainHandling = { always: 0, ifNew: 1 } as const;

/** Subscribes and unsubscribes for one client, and keeps a feed on each of its queues. */
export class Subscriber {
  constructor(
    private readonly conversation: Conversation,
    private readonly bridge: boolean,
  ) {}

  /** Drops the subscriptions of a resumed session that its present user may not make. */
  async review(): Promise<void> {
    const { link, state } = this.conversation;
    for (const subscription of [...state.subscriptions.byFilter.values()]) {
      try {
        await this.establish(subscription);
      } catch (error) {
        const { reason, message } = Refusal.from(error);
        if (reason !== Reason.notAuthorized) throw error;
        link.service.ctx.log.warn({ client: state.clientId }, `unsubscribed: ${message}`);
        await state.subscriptions.remove(subscription.filter);
      }
    }
  }

  async resume(): Promise<void> {
    for (const one of this.conversation.state.subscriptions.byFilter.values()) await this.feed(one);
  }

  subscribe({ messageId, subscriptions, properties }: ISubscribePacket): Promise<void> {
    const { link } = this.conversation;
    const id = properties?.subscriptionIdentifier;
    checkRequest(messageId, subscriptions.length);
    if (id === 0) throw violation('a subscription identifier cannot be 0');
    if (subscriptions.some(({ topic, nl }) => nl && isShared(topic))) {
      throw violation('a shared subscription cannot leave out local messages');
    }
    return this.inTurn(async () => {
      const granted: number[] = [];
      const made: [subscription: Subscription, replay: boolean][] = [];
      let fatal: Refusal | undefined;
      for (const request of subscriptions) {
        try {
          made.push(await this.add(request, id ?? 0));
          granted.push(request.qos);
        } catch (error) {
          const refusal = Refusal.from(error);
          granted.push(link.writer.version === 5 ? refusal.reason : Reason.unspecified);
          if (this.isFatal(refusal)) fatal ??= refusal;
        }
      }
      if (!link.open) return;
      link.writer.packet({ cmd: 'suback', messageId: messageId!, granted });
      if (fatal) throw fatal;
      for (const [subscription, replay] of made) {
        await this.feed(subscription);
        if (replay) await this.replay(subscription);
      }
    });
  }

  unsubscribe({ messageId, unsubscriptions }: IUnsubscribePacket): Promise<void> {
    const { link, state } = this.conversation;
    checkRequest(messageId, unsubscriptions.length);
    return this.inTurn(async () => {
      const granted: number[] = [];
      for (const filter of unsubscriptions) {
        await this.stopSharing(filter);
        const existed = await state.subscriptions.remove(filter);
        granted.push(existed ? Reason.success : Reason.noSubscriptionExisted);
      }
      link.writer.packet({ cmd: 'unsuback', messageId: messageId!, granted });
    });
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const { realm, clientId } = this.conversation.state;
    return realm.inTurn(clientId, work);
  }

  private isFatal({ reason }: Refusal): boolean {
    const { service, writer } = this.conversation.link;
    if (reason === Reason.notAuthorized) return service.options.disconnectOnUnauthorized;
    return reason !== Reason.invalidFilter || writer.version < 5;
  }

  private async add(request: ISubscription, id: number): Promise<[Subscription, boolean]> {
    const { state } = this.conversation;
    const { topic: filter, qos, rh = RetainHandling.always } = request;
    if (!isFilter(filter)) throw new Refusal(Reason.invalidFilter, `'${filter}' is not a filter`);
    const noLocal = request.nl ?? (this.bridge && !isShared(filter));
    const retainAsPublished = request.rap ?? this.bridge;
    const subscription = { session: state.id, filter, qos, noLocal, retainAsPublished, id };
    const isNew = !state.subscriptions.byFilter.has(filter);
    await this.establish(subscription);
    await this.stopSharing(filter);
    const wanted = rh === RetainHandling.always || (rh === RetainHandling.ifNew && isNew);
    return [subscription, wanted && !isShared(filter)];
  }

  private async establish(subscription: Subscription): Promise<void> {
    const { link, connection, session, state } = this.conversation;
    await requireQueue(link, connection, 'read', queueOf(state.clientId, subscription));
    await state.subscriptions.add(subscription, session.topology);
  }

  private async feed(subscription: Subscription): Promise<void> {
    const { conversation } = this;
    const { link, session, state } = conversation;
    const queue = queueOf(state.clientId, subscription);
    if (!link.open || session.subscriptions.has(queue)) return;
    const shared = isShared(subscription.filter) ? subscription : undefined;
    await session.consume(queue, new Feed(conversation, queue, subscription.qos === 0, shared));
  }

  /** Stops consuming for the shared subscription with this filter, if there is one. */
  private async stopSharing(filter: string): Promise<void> {
    const { session, state } = this.conversation;
    const subscription = state.subscriptions.byFilter.get(filter);
    if (!subscription || !isShared(filter)) return;
    await session.subscriptions.get(queueOf(state.clientId, subscription))?.cancel();
  }

  /** Retained messages go through the queue, and so get its flow control and its durability. */
  private replay(subscription: Subscription): Promise<void> {
    const { link, state } = this.conversation;
    const { realm, clientId } = state;
    const queue = realm.vhost.queue(queueOf(clientId, subscription));
    const take = (message: Message): void => {
      if (queue.deleted) return;
      queue.backend.enqueue(annotate(message, { replayFor: subscription.filter }), undefined);
    };
    return realm.retained.replay(subscription.filter, take, () => link.writable());
  }
}

function checkRequest(packetId: number | undefined, filters: number): void {
  if (!packetId || packetId < 0) throw violation('a packet id cannot be 0');
  if (filters === 0) throw violation('at least one filter is needed');
}
