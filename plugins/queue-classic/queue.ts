import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  BrokerError,
  type BrowsedPage,
  type Consumer,
  type DeathReason,
  type DeleteConditions,
  type Fetched,
  type Message,
  type Outcome,
  type Queue,
  type QueueBackend,
  type QueueServices,
  type QueueStats,
  type Receipt,
  type StoredEntry,
  type Withdrawal,
  type WithdrawalReport,
} from 'warrenmq';
import { invalid } from './arguments.js';
import { Backlog } from './backlog/backlog.js';
import { Entry, UNSTORED } from './backlog/entry.js';
import { Store } from './backlog/store.js';
import { Dispatcher, type Source } from './consumers/dispatcher.js';
import { Returns } from './consumers/returns.js';
import { assertMayGet } from './consumers/single-active.js';
import { Unsettled } from './consumers/unsettled.js';
import type { Shared } from './context.js';
import { DeadLetters } from './dead-letters/dead-letters.js';
import { Browsing } from './features/browsing.js';
import {
  countDelivery,
  isPastDeliveryLimit,
  withDeliveryCount,
} from './features/delivery-limit.js';
import { Expiry } from './features/expiry.js';
import { IdleExpiry } from './features/idle-expiry.js';
import { LengthLimit } from './features/length-limit.js';
import { prioritiesFor } from './features/priority.js';
import { type Settings, settingsOf } from './settings.js';

/** A classic or quorum queue. It composes its features, and makes each only if it is used. */
export class ClassicQueue implements QueueBackend, Source {
  settings: Settings;
  readonly store: Store;
  readonly backlog: Backlog;
  readonly unsettled = new Unsettled();
  arrivals = 0;
  private readonly openedAt: number;
  private browsing: Browsing | undefined;
  private lengthLimit: LengthLimit | undefined;
  private idleExpiry: IdleExpiry | undefined;
  private dispatcher: Dispatcher | undefined;
  private returns: Returns | undefined;
  private expiry: Expiry | undefined;
  private deadLetters: DeadLetters | undefined;
  /** Why it no longer serves. */
  private ended: BrokerError | undefined;

  constructor(
    readonly queue: Queue,
    readonly services: QueueServices,
    readonly shared: Shared,
  ) {
    const settings = settingsOf(queue);
    this.settings = settings;
    this.openedAt = shared.clock.now();
    this.store = new Store(services.ledger, shared);
    this.backlog = new Backlog(this.store, shared.memory, prioritiesFor(settings));
    this.fitLimits();
  }

  get singleActive(): Consumer | undefined {
    return this.dispatcher?.singleActive;
  }

  get paused(): boolean {
    return this.pause !== undefined;
  }

  private get pause(): Promise<unknown> | undefined {
    return this.returns?.pending ?? this.browsing?.pending;
  }

  private get consumers(): number {
    return this.dispatcher?.size ?? 0;
  }

  restore(stored: StoredEntry): void {
    const level = this.backlog.priorities?.levelOf(stored.priority) ?? 0;
    const entry = new Entry(stored.position, stored.bodySize, stored.deadline, level);
    entry.serial = ++this.arrivals;
    entry.deliveries = stored.deliveries;
    entry.doubtful = stored.doubtful;
    this.backlog.push(entry, false);
  }

  start(): void {
    // Nothing dies before now, as the queues that dead letters go to were not serving either.
    if (this.backlog.length > 0) this.watch(0);
    this.lengthLimit?.trim();
    this.touch();
  }

  policyChanged(): void {
    if (this.ended) return;
    const { expires } = this.settings;
    this.settings = settingsOf(this.queue);
    const renewed = this.settings.expires !== expires;
    if (renewed) this.idleExpiry?.stop();
    this.fitLimits();
    this.lengthLimit?.trim();
    if (renewed) this.touch();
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
    if (consumer?.noAck) {
      dispatcher!.deliver(consumer, message, undefined);
      return;
    }
    const entry = this.admit(message, receipt);
    if (!entry) return;
    if (consumer) {
      dispatcher!.deliver(consumer, this.checkOut(entry, false), entry);
      return;
    }
    this.backlog.push(entry, this.consumers > 0);
    this.watch(entry.deadline);
    lengthLimit?.trim();
    dispatcher?.noticeArrival();
  }

  settle(token: unknown, outcome: Outcome): void {
    if (outcome === 'ack' || outcome === 'reject') this.conclude(token as Entry, outcome);
    else {
      this.returns ??= new Returns(this.shared.chores, (entry) => this.conclude(entry, 'requeue'));
      this.returns.add(token as Entry);
    }
  }

  credit(consumer: Consumer): void {
    this.dispatcher?.credit(consumer);
  }

  async consume(consumer: Consumer): Promise<void> {
    if (this.ended) throw this.ended;
    this.dispatcher ??= new Dispatcher(this);
    this.dispatcher.add(consumer);
    this.idleExpiry?.stop();
  }

  async cancel(consumer: Consumer): Promise<void> {
    if (!this.dispatcher?.remove(consumer) || this.consumers > 0) return;
    if (this.queue.autoDelete) this.services.delete();
    else this.touch();
  }

  async get(noAck: boolean): Promise<Fetched | undefined> {
    const { backlog } = this;
    assertMayGet(this);
    this.touch();
    for (;;) {
      while (this.pause) await this.pause;
      this.dispatcher?.catchUp();
      if (this.ended) throw this.ended;
      const entry = this.head();
      if (backlog.length === 0) return undefined;
      if (entry?.message) {
        const message = this.checkOut(backlog.shift(), noAck);
        this.expiry?.catchUp();
        return { message, redelivered: entry.redelivered, token: entry, remaining: backlog.length };
      }
      await (entry ? this.store.readAhead.read(backlog.front) : nextTurn());
    }
  }

  async purge(): Promise<number> {
    if (this.returns?.pending) await this.returns.pending;
    const ready = this.countReady();
    await this.backlog.discard();
    if (ready > 0) await this.store.synced();
    return ready;
  }

  async stats(): Promise<QueueStats> {
    if (this.returns?.pending) await this.returns.pending;
    const ready = this.countReady();
    const { backlog, unsettled, consumers } = this;
    return {
      ready,
      readyBytes: backlog.bytes,
      unacked: unsettled.length,
      unackedBytes: unsettled.bytes,
      consumers,
    };
  }

  browse(after: number, limit: number): Promise<BrowsedPage> {
    return this.browser().page(after, limit);
  }

  withdraw(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    return this.browser().withdraw(withdrawals);
  }

  touch(): void {
    if (this.consumers === 0 && !this.ended) this.idleExpiry?.renew();
  }

  async delete({ ifUnused, ifEmpty }: DeleteConditions): Promise<number> {
    if (this.returns?.pending) await this.returns.pending;
    if (this.ended) return 0;
    const { label, name, vhost } = this.queue;
    const ready = this.countReady();
    if (ifEmpty && ready > 0) throw invalid(`${label} not empty`);
    if (ifUnused && this.consumers > 0) throw invalid(`${label} in use`);
    this.end(`no queue '${name}' in ${vhost.label}`);
    this.deadLetters?.finish();
    void this.backlog.discard();
    return ready;
  }

  close(): void {
    this.end(`${this.queue.label} is out of service`);
    this.deadLetters?.stop();
    for (const entry of this.unsettled.clear()) countDelivery(entry, this);
    this.backlog.abandon();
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
    return withDeliveryCount(entry, this.settings);
  }

  bury(entry: Entry, reason: DeathReason): void {
    this.deadLetters ??= new DeadLetters(this);
    this.deadLetters.add(entry, reason);
  }

  wake(): void {
    this.dispatcher?.schedule();
  }

  private fitLimits(): void {
    const { maxLength, maxBytes, expires } = this.settings;
    const limited = maxLength !== Infinity || maxBytes !== Infinity;
    this.lengthLimit = limited ? (this.lengthLimit ?? new LengthLimit(this)) : undefined;
    this.idleExpiry = expires === Infinity ? undefined : (this.idleExpiry ?? new IdleExpiry(this));
  }

  /** Makes the entry of a new message and stores it if it is to last, or refuses the receipt. */
  private admit(message: Message, receipt: Receipt | undefined): Entry | undefined {
    const { queue, settings } = this;
    const ttl = Math.min(settings.messageTtl, message.ttl);
    const deadline = ttl === Infinity ? ttl : this.shared.clock.now() + ttl;
    const level = this.backlog.priorities?.levelOf(message.priority) ?? 0;
    const entry = new Entry(UNSTORED, message.bodySize, deadline, level);
    entry.serial = ++this.arrivals;
    entry.message = message;
    const lasting = queue.durable && !queue.owner && (settings.quorum || message.persistent);
    return !lasting || this.store.persist(entry, receipt) ? entry : undefined;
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
    this.backlog.putBack(entry);
    this.watch(entry.deadline);
    this.lengthLimit?.trim();
  }

  private browser(): Browsing {
    this.countReady();
    this.browsing ??= new Browsing(this, this.openedAt);
    return this.browsing;
  }

  private watch(deadline: number): void {
    if (deadline === Infinity) return;
    this.expiry ??= new Expiry(this);
    this.expiry.watch(deadline);
  }

  private countReady(): number {
    this.dispatcher?.catchUp();
    this.expiry?.catchUp();
    return this.backlog.length;
  }

  private end(reason: string): void {
    this.ended = new BrokerError('not-found', reason);
    this.expiry?.stop();
    this.idleExpiry?.stop();
    this.dispatcher?.stop(this.ended);
  }
}
