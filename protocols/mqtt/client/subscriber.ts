import { forEachPaced, mapPaced } from 'warrenmq';
import { isFilter, isShared } from '../mapping/topics.js';
import type { Subscription } from '../state/subscription.js';
import { Reason, Refusal, violation } from '../wire/reasons.js';
import type { FilterRequest, Subscribe, Unsubscribe } from '../wire/requests.js';
import type { Conversation } from './conversation.js';
import { establish } from './rights.js';

const RetainHandling = { always: 0, ifNew: 1 } as const;

/** Subscribes and unsubscribes for one client. */
export class Subscriber {
  constructor(
    private readonly conversation: Conversation,
    private readonly bridge: boolean,
  ) {}

  async subscribe(packet: Subscribe): Promise<void> {
    if (packet.requests.some(({ filter, noLocal }) => noLocal && isShared(filter))) {
      throw violation('a shared subscription cannot leave out local messages');
    }
    // The replay goes at the pace of the client, so it must not hold up one that takes over.
    const replayed = await this.inTurn(() => this.grant(packet));
    await forEachPaced(replayed, (subscription) => this.conversation.feeds.replay(subscription));
  }

  unsubscribe({ packetId, filters }: Unsubscribe): Promise<void> {
    const { link, state } = this.conversation;
    return this.inTurn(async () => {
      const granted = await mapPaced(filters, async (filter) => {
        if (!isFilter(filter)) return Reason.invalidFilter;
        await this.conversation.feeds.stopSharing(filter);
        const existed = await state.subscriptions.remove(filter);
        return existed ? Reason.success : Reason.noSubscriptionExisted;
      });
      link.writer.packet({ cmd: 'unsuback', messageId: packetId, granted });
    });
  }

  /** Answers a SUBSCRIBE, and returns the subscriptions that get the retained messages. */
  private async grant({ packetId, requests, id }: Subscribe): Promise<Subscription[]> {
    const { link, state } = this.conversation;
    const granted: number[] = [];
    const made: Subscription[] = [];
    const replayed: Subscription[] = [];
    let fatal: Refusal | undefined;
    let refused: Refusal | undefined;
    await forEachPaced(requests, async (request) => {
      const replay = wantsRetained(request, !state.subscriptions.byFilter.has(request.filter));
      try {
        const subscription = await this.add(request, id);
        granted.push(request.qos);
        made.push(subscription);
        if (replay) replayed.push(subscription);
      } catch (error) {
        const refusal = Refusal.from(error);
        granted.push(link.writer.version === 5 ? refusal.reason : Reason.unspecified);
        if (this.isFatal(refusal)) fatal ??= refusal;
        else refused ??= refusal;
      }
    });
    link.writer.packet({ cmd: 'suback', messageId: packetId, granted });
    if (fatal) throw fatal;
    if (refused)
      link.service.ctx.log.warn({ client: state.clientId }, `not subscribed: ${refused.message}`);
    for (const subscription of made) await this.conversation.feeds.start(subscription);
    return replayed;
  }

  private inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const { realm, clientId } = this.conversation.state;
    return realm.inTurn(clientId, work);
  }

  private isFatal({ reason }: Refusal): boolean {
    const { service } = this.conversation.link;
    if (reason === Reason.notAuthorized) return service.options.disconnectOnUnauthorized;
    return reason !== Reason.invalidFilter;
  }

  private async add(request: FilterRequest, id: number): Promise<Subscription> {
    const { state } = this.conversation;
    const { filter, qos } = request;
    if (!isFilter(filter)) throw new Refusal(Reason.invalidFilter, `'${filter}' is not a filter`);
    const noLocal = request.noLocal ?? (this.bridge && !isShared(filter));
    const retainAsPublished = request.retainAsPublished ?? this.bridge;
    const subscription = { session: state.id, filter, qos, noLocal, retainAsPublished, id };
    await establish(this.conversation, subscription);
    await this.conversation.feeds.stopSharing(filter);
    return subscription;
  }
}

function wantsRetained(
  { filter, retainHandling = RetainHandling.always }: FilterRequest,
  isNew: boolean,
): boolean {
  if (isShared(filter)) return false;
  return (
    retainHandling === RetainHandling.always || (retainHandling === RetainHandling.ifNew && isNew)
  );
}
