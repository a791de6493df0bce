import type { Message } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { QueueContext } from '../context.js';
import type { Settings } from '../settings.js';

const countsDeliveries = (settings: Settings): boolean =>
  settings.quorum || settings.deliveryLimit !== Infinity || settings.retry !== undefined;

/** Notes that a delivery has ended without settling its entry. */
export function countDelivery(entry: Entry, { settings, store }: QueueContext): void {
  entry.deliveries++;
  // A queue that does not count needs only the first, for `redelivered` after a restart.
  if (!entry.stored || (entry.deliveries > 1 && !countsDeliveries(settings))) return;
  store.ledger.annotate(entry.position, entry.deliveries, entry.notBefore);
}

export function isPastDeliveryLimit(entry: Entry, settings: Settings): boolean {
  return entry.deliveries > settings.deliveryLimit;
}

/** The entry's message as a consumer is to get it. */
export function withDeliveryCount(entry: Entry, settings: Settings): Message {
  const message = entry.message!;
  if (entry.deliveries === 0 || !countsDeliveries(settings)) return message;
  const headers = { 'x-delivery-count': BigInt(entry.deliveries) };
  return message.with({ properties: { headers } });
}
