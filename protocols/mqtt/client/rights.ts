// A session belongs to a client id, and not to a user, so each user that comes to it is checked.

import { type Connection, forEachPaced, type Permission } from 'warrenmq';
import { patternOf } from '../mapping/topics.js';
import { Filters } from '../state/filters.js';
import { queueOf, type Subscription } from '../state/subscription.js';
import { Reason, Refusal } from '../wire/reasons.js';
import type { Conversation } from './conversation.js';
import type { Link } from './link.js';

export async function requireQueue(
  { service }: Link,
  { user, vhost }: Connection,
  permission: Permission,
  name: string,
): Promise<void> {
  const request = { kind: 'queue', vhost: vhost.name, name, permission } as const;
  if (await service.ctx.access.allows(user, request)) return;
  const what = `${permission} access to queue '${name}' in ${vhost.label}`;
  throw new Refusal(Reason.notAuthorized, `${what} refused for user '${user.name}'`);
}

/** Makes a subscription, or confirms it, if the present user may. */
export async function establish(
  conversation: Conversation,
  subscription: Subscription,
): Promise<void> {
  const { link, connection, session, state } = conversation;
  await requireQueue(link, connection, 'read', queueOf(state.clientId, subscription));
  await conversation.topicOwner().check('read', patternOf(subscription.filter));
  await state.subscriptions.add(subscription, session.topology);
}

/** Drops the subscriptions of a resumed session that its present user may not make. */
export async function reviewSubscriptions(conversation: Conversation): Promise<void> {
  const { link, state } = conversation;
  await forEachPaced([...state.subscriptions.byFilter.values()], async (subscription) => {
    try {
      await establish(conversation, subscription);
    } catch (error) {
      const { reason, message } = Refusal.from(error);
      if (reason !== Reason.notAuthorized) throw error;
      link.service.ctx.log.warn({ client: state.clientId }, `unsubscribed: ${message}`);
      await state.subscriptions.remove(subscription.filter);
      recall(conversation, subscription);
    }
  });
}

/** Calls off the deliveries that have begun, which would otherwise outlast their subscription. */
function recall({ link, state }: Conversation, subscription: Subscription): void {
  state.packetIds.clear();
  const revoked = new Filters();
  revoked.add(subscription);
  for (const [packetId, { publish }] of state.qos2.flights) {
    const outgoing = publish && link.service.presenter.present(publish.message);
    if (!outgoing || state.subscriptions.filters.match(outgoing, false)) continue;
    if (revoked.match(outgoing, false)) state.qos2.complete(packetId);
  }
}
