import type { BrokerError, DeathReason, Message, Queue, QueueServices } from 'warrenmq';
import { Backlog } from './backlog/backlog.js';
import type { Entry } from './backlog/entry.js';
import { Store } from './backlog/store.js';
import type { Dispatcher, Source } from './consumers/dispatcher.js';
import type { Returns } from './consumers/returns.js';
import { Unsettled } from './consumers/unsettled.js';
import type { Shared, Waiting } from './context.js';
import { DeadLetters } from './dead-letters/dead-letters.js';
import type { Browsing } from './features/browsing.js';
import type { Census } from './features/census.js';
import { isPastDeliveryLimit, withDeliveryCount } from './features/delivery-limit.js';
import { Expiry } from './features/expiry.js';
import type { LengthLimit } from './features/length-limit.js';
import { prioritiesFor } from './features/priority.js';
import { type Settings, settingsOf } from './settings.js';
import { Sidings } from './sidings.js';

/** The messages of a queue, and the features that act on them. Each is made only if it is used. */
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
  lengthLimit: LengthLimit | undefined;
  returns: Returns | undefined;
  expiry: Expiry | undefined;
  deadLetters: DeadLetters | undefined;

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

  openSidings(): Sidings {
    this.sidings ??= new Sidings(this);
    return this.sidings;
  }

  /** An entry with this deadline has begun to wait. */
  watch(deadline: number): void {
    if (deadline === Infinity) return;
    this.expiry ??= new Expiry(this);
    this.expiry.watch(deadline);
  }

  countReady(): number {
    this.dispatcher?.catchUp();
    this.expiry?.catchUp();
    return this.waiting.length;
  }
}
