import type { ISubscribePacket, ISubscription, IUnsubscribePacket } from 'mqtt-packet';
import { forEachPaced, mapPaced } from 'warrenmq';
import { isFilter, isShared } from '../mapping/topics.js';
import type { Subscription } from '../state/subscription.js';
import { Reason, Refusal, violation } from '../wire/reasons.js';
import type { Conversation } from './conversation.js';
import { establish } from './rights.js';

const RetainHandling = { always: 0, ifNew: 1 } as const;

const notAFilter = (filter: string): Refusal =>
  new Refusal(Reason.invalidFilter, `'${filter}' is not a filter`);

/** Subscribes and unsubscribes for one client. */
export class Subscriber {
  constructor(
    private readonly conversation: Conversation,
    private readonly bridge: boolean,
  ) {}

  async subscribe(packet: ISubscribePacket): Promise<void> {
    const { messageId, subscriptions, properties } = packet;
    checkRequest(messageId, subscriptions.length);
    if (properties?.subscriptionIdentifier === 0) throw violation('a subscription id cannot be 0');
    if (subscriptions.some(({ topic, nl }) => nl && isShared(topic))) {
      throw violation('a shared subscription cannot leave out local messages');
    }
    // The replay goes at the pace of the client, so it must not hold up one that takes over.
    const replayed = await this.inTurn(() => this.grant(packet));
    await forEachPaced(replayed, (subscription) => this.conversation.feeds.replay(subscription));
  }

  unsubscribe({ messageId, unsubscriptions }: IUnsubscribePacket): Promise<void> {
    const { link, state } = this.conversation;
    checkRequest(messageId, unsubscriptions.length);
    return this.inTurn(async () => {
      const granted = await mapPaced(unsubscriptions, async (filter) => {
        if (!isFilter(filter)) {
          if (link.writer.version < 5) throw notAFilter(filter);
          return Reason.invalidFilter;
        }
        await this.conversation.feeds.stopSharing(filter);
        const existed = await state.subscriptions.remove(filter);
        return existed ? Reason.success : Reason.noSubscriptionExisted;
      });
      link.writer.packet({ cmd: 'unsuback', messageId: messageId!, granted });
    });
  }

  /** Answers a SUBSCRIBE, and returns the subscriptions that get the retained messages. */
  private async grant({
    messageId,
    subscriptions,
    properties,
  }: ISubscribePacket): Promise<Subscription[]> {
    const { link, state } = this.conversation;
    const granted: number[] = [];
    const made: Subscription[] = [];
    const replayed: Subscription[] = [];
    let fatal: Refusal | undefined;
    await forEachPaced(subscriptions, async (request) => {
      const replay = wantsRetained(request, !state.subscriptions.byFilter.has(request.topic));
      try {
        const subscription = await this.add(request, properties?.subscriptionIdentifier ?? 0);
        granted.push(request.qos);
        made.push(subscription);
        if (replay) replayed.push(subscription);
      } catch (error) {
        const refusal = Refusal.from(error);
        granted.push(link.writer.version === 5 ? refusal.reason : Reason.unspecified);
        if (this.isFatal(refusal)) fatal ??= refusal;
      }
    });
    link.writer.packet({ cmd: 'suback', messageId: messageId!, granted });
    if (fatal) throw fatal;
    for (const subscription of made) await this.conversation.feeds.start(subscription);
    return replayed;
  }

  private inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const { realm, clientId } = this.conversation.state;
    return realm.inTurn(clientId, work);
  }

  private isFatal({ reason }: Refusal): boolean {
    const { service, writer } = this.conversation.link;
    if (reason === Reason.notAuthorized) return service.options.disconnectOnUnauthorized;
    return reason !== Reason.invalidFilter || writer.version < 5;
  }

  private async add(request: ISubscription, id: number): Promise<Subscription> {
    const { state } = this.conversation;
    const { topic: filter, qos } = request;
    if (!isFilter(filter)) throw notAFilter(filter);
    const noLocal = request.nl ?? (this.bridge && !isShared(filter));
    const retainAsPublished = request.rap ?? this.bridge;
    const subscription = { session: state.id, filter, qos, noLocal, retainAsPublished, id };
    await establish(this.conversation, subscription);
    await this.conversation.feeds.stopSharing(filter);
    return subscription;
  }
}

function wantsRetained(
  { topic, rh = RetainHandling.always }: ISubscription,
  isNew: boolean,
): boolean {
  if (isShared(topic)) return false;
  return rh === RetainHandling.always || (rh === RetainHandling.ifNew && isNew);
}

function checkRequest(packetId: number | undefined, filters: number): void {
  if (!packetId || packetId < 0) throw violation('a packet id cannot be 0');
  if (filters === 0) throw violation('at least one filter is needed');
}
