// How a queue begins to serve, follows its policy, and ends.

import type { BrokerError } from 'warrenmq';
import type { Contents } from './contents.js';
import { countDelivery } from './features/delivery-limit.js';
import { LengthLimit } from './features/length-limit.js';
import { settingsOf } from './settings.js';

export function start(contents: Contents): void {
  contents.sidings?.start();
  // Nothing dies before now, as the queues that dead letters go to were not serving either.
  if (contents.waiting.length > 0) contents.watch(0);
  fitFeatures(contents, undefined);
}

export function reconfigure(contents: Contents): void {
  const { groupHeader } = contents.settings;
  contents.settings = settingsOf(contents.queue);
  fitFeatures(contents, groupHeader);
}

/** The queue is deleted, and its entries leave the ledger. */
export function destroy(contents: Contents, reason: BrokerError): void {
  end(contents, reason);
  contents.deadLetters?.finish();
  void contents.store.discard(contents.waiting.clear());
}

/** The queue goes out of service, and its entries stay in the ledger. */
export function close(contents: Contents, reason: BrokerError): void {
  end(contents, reason);
  contents.deadLetters?.stop();
  for (const entry of contents.unsettled.clear()) countDelivery(entry, contents);
  for (const lane of contents.waiting.clear()) lane.abandon();
}

function fitFeatures(contents: Contents, formerGroupHeader: string | undefined): void {
  const { maxLength, maxBytes, groupHeader } = contents.settings;
  if (groupHeader !== formerGroupHeader) {
    contents.noticeDepartures();
    contents.openSidings().regroup();
  }
  const limited = maxLength !== Infinity || maxBytes !== Infinity;
  contents.lengthLimit = limited ? (contents.lengthLimit ?? new LengthLimit(contents)) : undefined;
  contents.lengthLimit?.trim();
}

function end(contents: Contents, reason: BrokerError): void {
  contents.ended = reason;
  contents.expiry?.stop();
  contents.dispatcher?.stop(reason);
}
