import { type Binding, fieldIdentity } from 'warrenmq';
import { assertFormat } from './journal.js';
import type { Realm } from './realm.js';
import { MqttSession } from './session.js';
import { isSharedQueue, subscriptionOf } from './subscription.js';

/** Brings back a vhost's sessions and retained messages, and clears up what a crash has left. */
export async function restore(realm: Realm): Promise<void> {
  const { vhost, journal, monotonicClock } = realm;
  const records = [...realm.records.entries()].filter(([, record]) => record.vhost === vhost.id);
  const sessions = new Map<string, MqttSession>();
  for (const [id, { format, clientId }] of records) {
    assertFormat(format);
    const session = new MqttSession(realm, id, clientId, true);
    sessions.set(id, session);
    realm.sessions.set(clientId, session);
  }
  restoreSubscriptions(realm, sessions);

  // A will may be due already, and must not be overwritten by an older retained message.
  const wills: (() => void)[] = [];
  await journal.replay((entry, message, position) => {
    if (entry.kind === 'retained') return realm.retained.index(message, position);
    const session = sessions.get(entry.session);
    if (!session) journal.ledger.remove(position);
    else if (entry.kind === 'packetIds') session.packetIds.restore(message, position);
    else if (entry.kind !== 'will') session.qos2.restore(entry, message, position);
    else wills.push(() => session.holdWill(message, realm.fromWallTime(entry.dueAt), position));
  });
  for (const hold of wills) hold();

  for (const [id, { expiry, leftAt }] of records) {
    const session = sessions.get(id)!;
    // A client that was connected at a crash has not been told, so its time starts now.
    if (leftAt === undefined) realm.background(session.putAway(expiry, monotonicClock.now()));
    else session.expireAfter(expiry, realm.fromWallTime(leftAt));
  }
}

function restoreSubscriptions(realm: Realm, sessions: ReadonlyMap<string, MqttSession>): void {
  const { vhost } = realm;
  const stale: Binding[] = [];
  for (const binding of vhost.exchanges.get(realm.exchange)?.bindings ?? []) {
    const subscription = subscriptionOf(binding);
    if (!subscription) continue;
    const subscriptions = sessions.get(subscription.session)?.subscriptions;
    const known = subscriptions?.byFilter.get(subscription.filter);
    // Two that differ are left by a crash while one replaced the other, before the SUBACK.
    if (subscriptions && !known) subscriptions.note(subscription);
    else if (fieldIdentity(known) !== fieldIdentity(subscription)) stale.push(binding);
  }
  for (const { source, destination, key, arguments: args } of stale) {
    const binding = { source: source.name, destination: destination.name, key, arguments: args };
    realm.background(vhost.unbind(binding));
  }
  for (const queue of vhost.queues.values()) {
    const abandoned = isSharedQueue(queue.name) && [...queue.bindings].length === 0;
    if (abandoned) realm.background(vhost.deleteQueue(queue.name));
  }
}
