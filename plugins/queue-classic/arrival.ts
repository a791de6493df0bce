// How a message comes into a queue: from a publisher, or from the ledger after a restart.

import type { Message, Receipt, StoredEntry } from 'warrenmq';
import { Entry, UNSTORED } from './backlog/entry.js';
import type { Contents } from './contents.js';

export function restore(contents: Contents, stored: StoredEntry): void {
  const entry = newEntry(contents, stored.position, stored, stored.deadline);
  entry.deliveries = stored.deliveries;
  entry.doubtful = stored.doubtful;
  if (stored.notBefore <= contents.openedAt) contents.backlog.push(entry, false);
  else {
    entry.notBefore = stored.notBefore;
    contents.openSidings().restored.push(entry);
  }
}

export function enqueue(contents: Contents, message: Message, receipt: Receipt | undefined): void {
  const { dispatcher, lengthLimit } = contents;
  dispatcher?.catchUp();
  if (contents.ended) return;
  if (lengthLimit?.exceededBy(1, message.bodySize)) {
    contents.expiry?.catchUp();
    if (lengthLimit.refuses(message, receipt)) return;
  }
  const consumer = dispatcher?.claim();
  const groups = contents.sidings?.groups;
  if (consumer?.noAck && !groups) {
    dispatcher!.deliver(consumer, message, undefined);
    return;
  }
  const entry = admit(contents, message, receipt);
  if (!entry) return;
  const free = !groups?.holdsBack(entry);
  if (free && consumer) {
    dispatcher!.deliver(consumer, contents.checkOut(entry, consumer.noAck), entry);
    return;
  }
  if (!groups) contents.backlog.push(entry, contents.consumers > 0);
  else if (free) contents.backlog.putBack(entry);
  contents.watch(entry.deadline);
  lengthLimit?.trim();
  dispatcher?.noticeArrival();
}

/** Makes the entry of a new message and stores it if it is to last, or refuses the receipt. */
function admit(
  contents: Contents,
  message: Message,
  receipt: Receipt | undefined,
): Entry | undefined {
  const { queue, settings } = contents;
  const ttl = Math.min(settings.messageTtl, message.ttl);
  const deadline = ttl === Infinity ? ttl : contents.shared.clock.now() + ttl;
  const entry = newEntry(contents, UNSTORED, message, deadline);
  entry.message = message;
  const wanted = settings.quorum || message.persistent || contents.store.ledger.movable;
  const lasting = wanted && queue.durable && !queue.owner;
  if (lasting && !contents.store.persist(entry, receipt)) return undefined;
  contents.census?.entered(entry, message);
  return entry;
}

function newEntry(
  contents: Contents,
  position: number,
  message: Pick<Message, 'bodySize' | 'priority'>,
  deadline: number,
): Entry {
  const level = contents.backlog.priorities?.levelOf(message.priority) ?? 0;
  const entry = new Entry(position, message.bodySize, deadline, level);
  entry.serial = ++contents.arrivals;
  return entry;
}
