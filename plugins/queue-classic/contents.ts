import type {
  BrokerError,
  DeathReason,
  Message,
  Outcome,
  Queue,
  QueueServices,
  Receipt,
  StoredEntry,
} from 'warrenmq';
import { Backlog } from './backlog/backlog.js';
import { Entry, UNSTORED } from './backlog/entry.js';
import { Store } from './backlog/store.js';
import type { Dispatcher, Source } from './consumers/dispatcher.js';
import { Returns } from './consumers/returns.js';
import { Unsettled } from './consumers/unsettled.js';
import type { Shared, Waiting } from './context.js';
import { DeadLetters } from './dead-letters/dead-letters.js';
import type { Browsing } from './features/browsing.js';
import type { Census } from './features/census.js';
import {
  countDelivery,
  isPastDeliveryLimit,
  withDeliveryCount,
} from './features/delivery-limit.js';
import { Expiry } from './features/expiry.js';
import { LengthLimit } from './features/length-limit.js';
import { prioritiesFor } from './features/priority.js';
import { retryTime } from './features/retry.js';
import { type Settings, settingsOf } from './settings.js';
import { Sidings } from './sidings.js';

/**
 * The messages of a queue, from their arrival until they leave. It composes the features, and
 * makes each only if it is used.
 */
export class Contents implements Source {
  settings: Settings;
  readonly store: Store;
  readonly backlog: Backlog;
  readonly unsettled = new Unsettled();
  readonly openedAt: number;
  arrivals = 0;
  dispatcher: Dispatcher | undefined;
  sidings: Sidings | undefined;
  browsing: Browsing | undefined;
  census: Census | undefined;
  /** Why it no longer serves. */
  ended: BrokerError | undefined;
  private lengthLimit: LengthLimit | undefined;
  private returns: Returns | undefined;
  private expiry: Expiry | undefined;
  private deadLetters: DeadLetters | undefined;

  constructor(
    readonly queue: Queue,
    readonly services: QueueServices,
    readonly shared: Shared,
  ) {
    this.settings = settingsOf(queue);
    this.openedAt = shared.clock.now();
    this.store = new Store(services.ledger, shared);
    this.backlog = new Backlog(this.store, shared.memory, prioritiesFor(this.settings));
  }

  get waiting(): Waiting {
    return this.sidings ?? this.backlog;
  }

  get consumers(): number {
    return this.dispatcher?.size ?? 0;
  }

  get returning(): Promise<void> | undefined {
    return this.returns?.pending;
  }

  get pause(): Promise<unknown> | undefined {
    return this.returning ?? this.browsing?.pending;
  }

  restore(stored: StoredEntry): void {
    const entry = this.newEntry(stored.position, stored, stored.deadline);
    entry.deliveries = stored.deliveries;
    entry.doubtful = stored.doubtful;
    if (stored.notBefore <= this.openedAt) this.backlog.push(entry, false);
    else {
      entry.notBefore = stored.notBefore;
      this.openSidings().restored.push(entry);
    }
  }

  start(): void {
    this.sidings?.start();
    // Nothing dies before now, as the queues that dead letters go to were not serving either.
    if (this.waiting.length > 0) this.watch(0);
    this.fitFeatures(undefined);
  }

  reconfigure(): void {
    const { groupHeader } = this.settings;
    this.settings = settingsOf(this.queue);
    this.fitFeatures(groupHeader);
  }

  enqueue(message: Message, receipt: Receipt | undefined): void {
    const { dispatcher, lengthLimit } = this;
    dispatcher?.catchUp();
    if (this.ended) return;
    if (lengthLimit?.exceededBy(1, message.bodySize)) {
      this.expiry?.catchUp();
      if (lengthLimit.refuses(message, receipt)) return;
    }
    const consumer = dispatcher?.claim();
    const groups = this.sidings?.groups;
    if (consumer?.noAck && !groups) {
      dispatcher!.deliver(consumer, message, undefined);
      return;
    }
    const entry = this.admit(message, receipt);
    if (!entry) return;
    const free = !groups?.holdsBack(entry);
    if (free && consumer) {
      dispatcher!.deliver(consumer, this.checkOut(entry, consumer.noAck), entry);
      return;
    }
    if (!groups) this.backlog.push(entry, this.consumers > 0);
    else if (free) this.backlog.putBack(entry);
    this.watch(entry.deadline);
    lengthLimit?.trim();
    dispatcher?.noticeArrival();
  }

  settle(entry: Entry, outcome: Outcome): void {
    if (outcome === 'ack' || outcome === 'reject') {
      this.conclude(entry, outcome);
      return;
    }
    if (outcome === 'requeue') entry.notBefore = retryTime(entry, this);
    this.returns ??= new Returns(this.shared.chores, (one) => this.conclude(one, 'requeue'));
    this.returns.add(entry);
  }

  head(): Entry | undefined {
    const { backlog } = this;
    for (let entry = backlog.peek(); entry; entry = backlog.peek()) {
      if (entry.damaged) this.store.remove(backlog.shift());
      else if (isPastDeliveryLimit(entry, this.settings)) {
        this.bury(backlog.shift(), 'delivery_limit');
      } else if (entry.deadline === Infinity) return entry;
      else {
        const now = this.shared.clock.now();
        if (entry.deadline > now) return entry;
        if (!this.expiry!.expireHeads(now)) break;
      }
    }
    return undefined;
  }

  checkOut(entry: Entry, noAck: boolean): Message {
    if (noAck) this.store.remove(entry);
    else this.unsettled.add(entry);
    this.sidings?.groups?.sortSoon();
    return withDeliveryCount(entry, this.settings);
  }

  bury(entry: Entry, reason: DeathReason): void {
    this.store.whenGone?.(entry);
    this.deadLetters ??= new DeadLetters(this);
    this.deadLetters.add(entry, reason);
  }

  wake(): void {
    this.dispatcher?.schedule();
  }

  /** From now on, the features that care are told of each entry that leaves for good. */
  noticeDepartures(): void {
    this.store.whenGone ??= (entry) => {
      this.sidings?.groups?.release(entry);
      this.census?.left(entry);
    };
  }

  countReady(): number {
    this.dispatcher?.catchUp();
    this.expiry?.catchUp();
    return this.waiting.length;
  }

  delete(reason: BrokerError): void {
    this.end(reason);
    this.deadLetters?.finish();
    void this.waiting.discard();
  }

  close(reason: BrokerError): void {
    this.end(reason);
    this.deadLetters?.stop();
    for (const entry of this.unsettled.clear()) countDelivery(entry, this);
    this.waiting.abandon();
  }

  private fitFeatures(formerGroupHeader: string | undefined): void {
    const { maxLength, maxBytes, groupHeader } = this.settings;
    if (groupHeader !== formerGroupHeader) {
      this.noticeDepartures();
      this.openSidings().regroup();
    }
    const limited = maxLength !== Infinity || maxBytes !== Infinity;
    this.lengthLimit = limited ? (this.lengthLimit ?? new LengthLimit(this)) : undefined;
    this.lengthLimit?.trim();
  }

  private openSidings(): Sidings {
    this.sidings ??= new Sidings(this);
    return this.sidings;
  }

  private newEntry(
    position: number,
    message: Pick<Message, 'bodySize' | 'priority'>,
    deadline: number,
  ): Entry {
    const level = this.backlog.priorities?.levelOf(message.priority) ?? 0;
    const entry = new Entry(position, message.bodySize, deadline, level);
    entry.serial = ++this.arrivals;
    return entry;
  }

  /** Makes the entry of a new message and stores it if it is to last, or refuses the receipt. */
  private admit(message: Message, receipt: Receipt | undefined): Entry | undefined {
    const { queue, settings } = this;
    const ttl = Math.min(settings.messageTtl, message.ttl);
    const deadline = ttl === Infinity ? ttl : this.shared.clock.now() + ttl;
    const entry = this.newEntry(UNSTORED, message, deadline);
    entry.message = message;
    const wanted = settings.quorum || message.persistent || this.store.ledger.movable;
    const lasting = wanted && queue.durable && !queue.owner;
    if (lasting && !this.store.persist(entry, receipt)) return undefined;
    this.census?.entered(entry, message);
    return entry;
  }

  private conclude(entry: Entry, outcome: Outcome): void {
    if (!this.unsettled.delete(entry)) return;
    if (outcome === 'ack' || this.ended) this.store.remove(entry);
    else if (outcome === 'reject') this.bury(entry, 'rejected');
    else this.requeue(entry);
    // After the last ack, a single active consumer may take over from its predecessor.
    if (outcome === 'requeue' || this.unsettled.length === 0) this.wake();
  }

  private requeue(entry: Entry): void {
    countDelivery(entry, this);
    if (isPastDeliveryLimit(entry, this.settings)) {
      this.bury(entry, 'delivery_limit');
      return;
    }
    (entry.notBefore ? this.openSidings() : this.backlog).putBack(entry);
    this.watch(entry.deadline);
    this.lengthLimit?.trim();
  }

  private watch(deadline: number): void {
    if (deadline === Infinity) return;
    this.expiry ??= new Expiry(this);
    this.expiry.watch(deadline);
  }

  private end(reason: BrokerError): void {
    this.ended = reason;
    this.expiry?.stop();
    this.dispatcher?.stop(reason);
  }
}
