// What becomes of a message once its client has settled it.

import type { Outcome } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { Contents } from '../contents.js';
import { countDelivery, isPastDeliveryLimit } from '../features/delivery-limit.js';
import { retryTime } from '../features/retry.js';
import { Returns } from './returns.js';

export function settle(contents: Contents, entry: Entry, outcome: Outcome): void {
  if (outcome === 'ack' || outcome === 'reject') {
    conclude(contents, entry, outcome);
    return;
  }
  if (outcome === 'requeue') entry.notBefore = retryTime(entry, contents);
  contents.returns ??= new Returns(
    contents.shared.chores,
    (one) => conclude(contents, one, 'requeue'),
    () => contents.wake(),
  );
  contents.returns.add(entry);
}

function conclude(contents: Contents, entry: Entry, outcome: Outcome): void {
  if (!contents.unsettled.delete(entry)) return;
  if (outcome === 'ack' || contents.ended) contents.store.remove(entry);
  else if (outcome === 'reject') contents.bury(entry, 'rejected');
  else requeue(contents, entry);
  // After the last ack, a single active consumer may take over from its predecessor.
  if (outcome === 'requeue' || contents.unsettled.length === 0) contents.wake();
}

function requeue(contents: Contents, entry: Entry): void {
  countDelivery(entry, contents);
  if (isPastDeliveryLimit(entry, contents.settings)) {
    contents.bury(entry, 'delivery_limit');
    return;
  }
  (entry.notBefore ? contents.openSidings() : contents.backlog).putBack(entry);
  contents.watch(entry.deadline);
  contents.lengthLimit?.trim();
}
