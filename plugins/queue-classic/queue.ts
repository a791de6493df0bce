import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  BrokerError,
  type BrowsedPage,
  type Consumer,
  type DeathReason,
  type DeleteConditions,
  type DemandWatcher,
  type Fetched,
  type Message,
  type Outcome,
  type OutcomeDetails,
  type Queue,
  type QueueBackend,
  type QueueServices,
  type QueueStats,
  type Receipt,
  type StoredEntry,
  type StoredRun,
  type Watch,
  type Watcher,
  type Withdrawal,
  type WithdrawalReport,
} from 'warrenmq';
import { invalid } from './arguments.js';
import { BackgroundReader } from './backlog/background-reader.js';
import { Backlog, type EntryCollection } from './backlog/backlog.js';
import { Entry, UNSTORED } from './backlog/entry.js';
import { measureMemory } from './backlog/memory-use.js';
import { MessageStore } from './backlog/message-store.js';
import { PageSource } from './backlog/page-source.js';
import { prioritiesFor } from './backlog/priorities.js';
import { Consumers } from './consumers/consumers.js';
import { RequeuePacer } from './consumers/requeue-pacer.js';
import { Unsettled } from './consumers/unsettled.js';
import { Browsing } from './features/browsing.js';
import { DeadLetterPublisher } from './features/dead-letter-publisher.js';
import { Demand } from './features/demand.js';
import { Expiry } from './features/expiry.js';
import type { FeatureHost, SharedServices } from './features/feature-host.js';
import { IdleExpiry } from './features/idle-expiry.js';
import { LengthLimit } from './features/length-limit.js';
import { ReadyMessages } from './features/ready-messages.js';
import { hasFailed, retryTime } from './features/retry.js';
import { Watchers } from './features/watchers.js';
import { type Settings, settingsOf } from './settings.js';

const DELIVERIES_PER_TURN = 4096;
/** The token of a delivery that the queue has forgotten by closing. */
const NO_TOKEN = -1;
/** Consumers' changes add up, so those that would take a message's metadata past this are dropped. */
const MAX_CHANGED_METADATA_BYTES = 1024 * 1024;
/** Nor may its properties grow past this, as they have to fit in one frame of AMQP 0-9-1. */
const MAX_CHANGED_PROPERTIES_BYTES = 112 * 1024;
const LONG_AGO = 1;

/**
 * A classic or quorum queue. The methods follow a message: enqueue, dispatch, settle. After them
 * come the operations on the whole queue, and its life cycle.
 *
 * To add a feature, check its argument in `arguments.ts`, read it in `settings.ts`, and write its
 * class in `features/`. Give it a field below, and create it on first use or in `applySettings`.
 */
export class ClassicQueue implements QueueBackend, FeatureHost {
  settings: Settings;
  lastSerial = 0;
  private readonly openedAt: number;
  private readonly store: MessageStore;
  /** The entries that wait only for a consumer. */
  private readonly backlog: Backlog;
  private readonly unsettled = new Unsettled();
  /** No message expires later than this. It starts anew in a queue that has been empty. */
  private lastDeadline = 0;
  /** No restored message expires before this. */
  private firstDeadline = Infinity;
  private ended: 'deleted' | 'closed' | undefined;

  private consumers: Consumers | undefined;
  private reader: BackgroundReader | undefined;
  private requeues: RequeuePacer | undefined;
  /** The entries that are being requeued, and whose delivery counts as no attempt. */
  private unattempted: Set<Entry> | undefined;
  /** Kept, so that scheduling a dispatch allocates no closure. */
  private dispatchTask: (() => void) | undefined;
  private dispatchScheduled = false;
  /** A hook may call back into the queue during a delivery, and must not start another one. */
  private delivering = false;

  // The features. Each exists only in a queue that uses it.
  private expiry: Expiry | undefined;
  private idleExpiry: IdleExpiry | undefined;
  private lengthLimit: LengthLimit | undefined;
  private deadLetters: DeadLetterPublisher | undefined;
  /** For retries and groups, whose entries wait outside the backlog. */
  private readyMessages: ReadyMessages | undefined;
  private browsing: Browsing | undefined;
  private watchers: Watchers | undefined;
  private demand: Demand | undefined;

  constructor(
    private readonly queue: Queue,
    private readonly services: QueueServices,
    private readonly shared: SharedServices,
  ) {
    this.settings = settingsOf(queue);
    this.openedAt = shared.clock.now();
    const entryOf = (stored: StoredEntry): Entry => this.entryOf(stored);
    const pages = new PageSource(services.ledger, entryOf, shared.memory.pages, shared.log);
    this.store = new MessageStore(services.ledger, pages, shared.memory, shared.tasks);
    this.backlog = new Backlog(this.store, prioritiesFor(this.settings));
  }

  get label(): string {
    return this.queue.label;
  }

  get ready(): EntryCollection {
    return this.readyMessages ?? this.backlog;
  }

  get consumerCount(): number {
    return this.consumers?.size ?? 0;
  }

  get singleActive(): Consumer | undefined {
    return this.consumers?.selector.active;
  }

  /** Set while messages are being requeued or withdrawn. Nothing may be delivered meanwhile. */
  private get pause(): Promise<unknown> | undefined {
    return this.requeues?.pending ?? this.browsing?.pending;
  }

  /** Made only for someone who must be told, as an error costs more than the rest of a deletion. */
  private get endReason(): BrokerError {
    const { label, name, vhost } = this.queue;
    const reason =
      this.ended === 'deleted'
        ? `no queue '${name}' in ${vhost.label}`
        : `${label} is out of service`;
    return new BrokerError('not-found', reason);
  }

  // Enqueue

  enqueue(message: Message, receipt: Receipt | undefined): void {
    const { lengthLimit, backlog } = this;
    this.runScheduledDispatch();
    if (this.ended) return;
    if (lengthLimit?.exceededBy(1, message.bodySize)) {
      this.expiry?.expireOverdue();
      if (lengthLimit.refuses(message, receipt)) return;
    }
    // With nothing ahead of it, the message goes straight to a consumer.
    const direct = !this.delivering && !this.pause && backlog.length === 0;
    const consumer = direct ? this.consumers?.selector.peek() : undefined;
    const groups = this.readyMessages?.groups;
    if (consumer?.noAck && !groups) {
      this.deliver(consumer, message, undefined);
      return;
    }
    const entry = this.accept(message, receipt);
    if (!entry) return;
    const deliverable = !groups?.holdsBack(entry);
    if (deliverable && consumer) {
      this.deliver(consumer, this.checkOut(entry, consumer.noAck), entry);
      return;
    }
    if (!groups) backlog.push(entry, this.consumerCount > 0);
    else if (deliverable) backlog.putBack(entry);
    // A consumer can lose its credit without a delivery from here, as to a prefetch that it shares.
    this.demand?.check();
    this.watchDeadline(entry.deadline);
    lengthLimit?.trim();
    // Only a message that arrived during a delivery can have missed a consumer with credit.
    if (this.delivering) this.scheduleDispatch();
  }

  restore(stored: StoredEntry): void {
    const entry = this.entryOf(stored);
    entry.serial = this.countRestored(1, stored.position, stored.deadline, stored.deadline);
    if (stored.notBefore <= this.openedAt) this.backlog.push(entry, false);
    else {
      entry.notBefore = stored.notBefore;
      this.openReadyMessages().restoreRetry(entry);
    }
  }

  restoreRun(run: StoredRun): boolean {
    const { backlog } = this;
    if (run.mixedPriorities && backlog.priorities) return false;
    const { first, last, count: length, bodyBytes: bytes, earliestDeadline: earliest } = run;
    const firstSerial = this.countRestored(length, last, earliest, run.latestDeadline);
    const latest = earliest === run.latestDeadline ? earliest : undefined;
    const bounds = { first, last, length, bytes, earliest, latest, firstSerial };
    backlog.pushStored(this.levelOf(run), bounds);
    return true;
  }

  /** Returns the serial of the first of them. */
  private countRestored(count: number, last: number, earliest: number, latest: number): number {
    this.lastSerial += count;
    this.store.pages.stored(this.lastSerial, last);
    this.firstDeadline = Math.min(this.firstDeadline, earliest);
    this.lastDeadline = Math.max(this.lastDeadline, latest);
    return this.lastSerial - count + 1;
  }

  private entryOf(stored: StoredEntry): Entry {
    const entry = new Entry(
      stored.position,
      stored.bodySize,
      stored.deadline,
      this.levelOf(stored),
    );
    entry.deliveries = stored.deliveries;
    // One that has waited was delivered, even if that counted as no failure.
    entry.doubtful = stored.doubtful || (stored.notBefore > 0 && stored.deliveries === 0);
    return entry;
  }

  unsettledPositions(): Iterable<number> {
    return this.unsettled.positions();
  }

  /** Makes the entry of a new message, and stores it if it is durable. Storing may refuse it. */
  private accept(message: Message, receipt: Receipt | undefined): Entry | undefined {
    const { settings, store } = this;
    const ttl = Math.min(settings.messageTtl, message.ttl);
    const deadline = ttl === Infinity ? ttl : this.shared.clock.now() + ttl;
    if (ttl !== Infinity && this.ready.length + this.unsettled.length === 0) this.lastDeadline = 0;
    if (deadline > this.lastDeadline) this.lastDeadline = deadline;
    const entry = new Entry(UNSTORED, message.bodySize, deadline, this.levelOf(message));
    entry.serial = ++this.lastSerial;
    entry.message = message;
    if (this.isDurable(message) && !store.persist(entry, receipt)) return undefined;
    this.watchers?.entered(entry, message);
    return entry;
  }

  private isDurable(message: Message): boolean {
    const { queue } = this;
    const persistent = this.settings.quorum || message.persistent || this.store.ledger.movable;
    // The original of a moved message is removed once this copy is confirmed.
    return queue.durable && !queue.owner && (persistent || message.annotation('moved') === true);
  }

  private levelOf(message: Pick<Message, 'priority'>): number {
    return this.backlog.priorities?.levelOf(message.priority) ?? 0;
  }

  private watchDeadline(deadline: number): void {
    if (deadline === Infinity) return;
    this.expiry ??= new Expiry(this, this.backlog, this.shared);
    this.expiry.watch(deadline);
  }

  // Dispatch

  async consume(consumer: Consumer): Promise<void> {
    if (this.ended) throw this.endReason;
    this.consumers ??= new Consumers(this.queue, this.settings, this.unsettled);
    const dispatch = (): void => this.runScheduledDispatch();
    this.dispatchTask ??= () => this.shared.dispatches.run(dispatch);
    this.consumers.add(consumer);
    this.scheduleDispatch();
    this.readyMessages?.groups?.sortSoon();
    this.idleExpiry?.stop();
  }

  async cancel(consumer: Consumer): Promise<void> {
    if (!this.consumers?.remove(consumer)) return;
    this.scheduleDispatch();
    if (this.consumerCount > 0) return;
    if (this.queue.autoDelete) this.services.delete();
    else this.touch();
  }

  credit(consumer: Consumer): void {
    this.consumers?.selector.resume(consumer);
    this.scheduleDispatch();
  }

  async drain(consumer: Consumer): Promise<boolean> {
    const { backlog, store } = this;
    for (;;) {
      while (this.pause) await this.pause;
      if (this.ended) return true;
      this.credit(consumer);
      this.runScheduledDispatch();
      if (consumer.credit <= 0) return false;
      const { selector } = this.consumers!;
      if (!selector.peek() || (selector.active ?? consumer) !== consumer) return true;
      const groups = this.readyMessages?.groups;
      if (backlog.length > 0) {
        const unread = backlog.peek()?.message === undefined;
        await Promise.all([unread && store.readAhead.read(backlog.front), nextTurn()]);
      } else if (groups?.canSort) await groups.sortNow();
      else return true;
    }
  }

  /** Dispatches in a microtask, so that one dispatch serves a whole run of acks or requeues. */
  scheduleDispatch(): void {
    this.demand?.check();
    if (this.dispatchScheduled || !this.dispatchTask || this.backlog.length === 0) return;
    this.dispatchScheduled = true;
    queueMicrotask(this.dispatchTask);
  }

  /** Also called early, by an operation that must not overtake the scheduled dispatch. */
  private runScheduledDispatch(): void {
    if (!this.dispatchScheduled || this.delivering) return;
    this.dispatchScheduled = false;
    if (!this.pause) this.dispatch();
  }

  private dispatch(): void {
    const { backlog, store } = this;
    const { selector } = this.consumers!;
    let left = DELIVERIES_PER_TURN;
    for (; left > 0 && backlog.length > 0; left--) {
      const consumer = selector.peek();
      let entry: Entry | undefined;
      try {
        entry = consumer && this.nextDeliverable();
      } catch {
        // The ledger's index cannot be read. The reader logs that, and tries again.
        this.readAhead();
        return;
      }
      if (!consumer || !entry) break;
      if (!entry.message) {
        this.readAhead();
        return;
      }
      this.deliver(consumer, this.checkOut(backlog.shift(), consumer.noAck), entry);
    }
    this.demand?.check();
    if (left === 0) setImmediate(() => this.scheduleDispatch());
    const flowing = left < DELIVERIES_PER_TURN && backlog.length > 0;
    if (flowing && store.readAhead.isDue(backlog.front)) this.readAhead();
  }

  /** Drops dead entries from the head and returns the first live one. It may still need reading. */
  private nextDeliverable(): Entry | undefined {
    const { backlog } = this;
    for (let entry = backlog.peek(); entry; entry = backlog.peek()) {
      if (entry.damaged) this.store.remove(backlog.shift());
      else if (entry.deliveries > this.settings.deliveryLimit) {
        this.deadLetter(backlog.shift(), 'delivery_limit');
      } else if (entry.deadline === Infinity) return entry;
      else {
        const now = this.shared.clock.now();
        if (entry.deadline > now) return entry;
        if (!this.expiry!.expireHeads(now)) break;
      }
    }
    return undefined;
  }

  private readAhead(): void {
    this.reader ??= new BackgroundReader(
      this,
      this.store,
      this.shared,
      () => this.scheduleDispatch(),
      () => this.consumers!.selector.peek() !== undefined,
    );
    this.reader.request(this.backlog.front);
  }

  /** Records that an entry goes to a client, and returns the message to send. */
  private checkOut(entry: Entry, noAck: boolean): Message {
    const groups = this.readyMessages?.groups;
    groups?.delivered(entry);
    if (noAck) this.store.remove(entry);
    else this.unsettled.add(entry);
    groups?.sortSoon();
    return this.asDelivered(entry, entry.message!);
  }

  private asDelivered(entry: Entry, message: Message): Message {
    if (entry.deliveries === 0 || !this.settings.countsDeliveries) return message;
    const headers = { 'x-delivery-count': BigInt(entry.deliveries) };
    return message.with({ properties: { headers } });
  }

  /** `consumer` must be the one that the selector has just named. */
  private deliver(consumer: Consumer, message: Message, entry: Entry | undefined): void {
    this.consumers!.selector.advance();
    this.demand?.check();
    this.delivering = true;
    try {
      consumer.deliver(message, entry?.redelivered ?? false, entry, entry?.deliveries);
    } finally {
      this.delivering = false;
    }
  }

  /** Takes the message that a consumer would get next, however long it takes to find. */
  async get(noAck: boolean): Promise<Fetched | undefined> {
    const { backlog, store, settings } = this;
    if (settings.quorum && settings.singleActiveConsumer) {
      throw new BrokerError(
        'resource-locked',
        `cannot obtain access to locked ${this.label}. basic.get operations are not supported by ` +
          'quorum queues with single active consumer',
      );
    }
    this.touch();
    for (;;) {
      while (this.pause) await this.pause;
      this.runScheduledDispatch();
      if (this.ended) throw this.endReason;
      const entry = this.nextDeliverable();
      if (entry?.message) {
        const message = this.checkOut(backlog.shift(), noAck);
        const { redelivered } = entry;
        return { message, redelivered, token: entry, remaining: this.countReady() };
      }
      const groups = this.readyMessages?.groups;
      if (backlog.length > 0) await (entry ? store.readAhead.read(backlog.front) : nextTurn());
      else if (groups?.canSort) await groups.sortNow();
      else return undefined;
    }
  }

  // Settle

  evict(token: unknown): number {
    const entry = token as Entry;
    if (!this.unsettled.has(entry)) return NO_TOKEN;
    this.store.evict(entry);
    return this.unsettled.pack(entry);
  }

  async readEvicted(tokens: readonly unknown[]): Promise<(Message | undefined)[]> {
    const entries = tokens.map((token) => this.unsettled.evicted?.get(token as number));
    const positions = entries.flatMap((entry) => entry?.position ?? []);
    const messages = await this.store.ledger.read(positions);
    let at = 0;
    return entries.map((entry) => {
      const message = entry && messages[at++];
      return message && this.asDelivered(entry, message);
    });
  }

  positionOf(token: unknown): number | undefined {
    const entry = typeof token === 'number' ? this.unsettled.evicted?.get(token) : (token as Entry);
    return entry?.stored ? entry.position : undefined;
  }

  settle(token: unknown, outcome: Outcome, details?: OutcomeDetails): void {
    const entry = typeof token === 'number' ? this.unsettled.unpack(token) : (token as Entry);
    if (!entry) return;
    if (typeof token === 'number') this.readyMessages?.groups?.unpacked(entry);
    if (details?.changes && outcome !== 'ack') this.settleWithChanges(entry, outcome, details);
    else this.settleEntry(entry, outcome, details);
  }

  private settleWithChanges(entry: Entry, outcome: Outcome, details: OutcomeDetails): void {
    const proceed = (message: Message | undefined): void => {
      if (!this.unsettled.has(entry)) return;
      if (message && !this.ended) this.change(entry, message, details.changes!);
      this.settleEntry(entry, outcome, details);
    };
    if (entry.message) proceed(entry.message);
    else {
      // If the read fails, the message still goes its way, unchanged.
      void this.store
        .read([entry])
        .catch(() => [])
        .then(([message]) => proceed(message));
    }
  }

  private change(
    entry: Entry,
    message: Message,
    changes: OutcomeDetails['changes'] & object,
  ): void {
    const { headers, annotations } = changes;
    const changed = message.with({ annotations, properties: headers && { headers } });
    const { start, propertiesStart, bodyStart } = changed;
    const room = Math.max(
      MAX_CHANGED_PROPERTIES_BYTES,
      message.bodyStart - message.propertiesStart,
    );
    if (bodyStart - start <= MAX_CHANGED_METADATA_BYTES && bodyStart - propertiesStart <= room) {
      this.store.replace(entry, changed, this.isDurable(changed));
    } else {
      const reason = `its properties would exceed ${room} bytes, or all its metadata ${MAX_CHANGED_METADATA_BYTES}`;
      this.shared.log.warn(`a consumer cannot change a message of ${this.label}: ${reason}`);
    }
  }

  private settleEntry(entry: Entry, outcome: Outcome, details?: OutcomeDetails): void {
    if (outcome === 'ack' || outcome === 'reject') {
      if (outcome === 'reject' && details?.attempted !== false) entry.deliveries++;
      this.applyOutcome(entry, outcome);
      return;
    }
    if (!this.unsettled.has(entry)) return;
    const { settings } = this;
    const seen = !details?.unseen;
    entry.notBefore = seen
      ? retryTime(entry, settings, this.shared.clock, outcome, details)
      : undefined;
    if (!hasFailed(settings, outcome, details)) {
      // Its count stays 0, so only a wait that is over can keep it `redelivered` after a restart.
      if (seen && entry.stored && !entry.redelivered) {
        this.store.ledger.annotate(entry.position, 0, LONG_AGO);
      }
      entry.doubtful ||= seen;
      this.unattempted ??= new Set();
      this.unattempted.add(entry);
    }
    this.openRequeues().add(entry);
  }

  private applyOutcome(entry: Entry, outcome: Outcome): void {
    if (!this.unsettled.delete(entry)) return;
    if (outcome === 'ack' || this.ended) this.store.remove(entry, outcome === 'ack');
    else if (outcome === 'reject') this.deadLetter(entry, 'rejected');
    else this.requeue(entry);
    // After the last ack, a single active consumer may take over from its predecessor.
    if (outcome === 'requeue' || this.unsettled.length === 0) this.scheduleDispatch();
  }

  private requeue(entry: Entry): void {
    this.countFailedDelivery(entry);
    if (entry.deliveries > this.settings.deliveryLimit) {
      this.deadLetter(entry, 'delivery_limit');
      return;
    }
    if (entry.notBefore) this.openReadyMessages().putBack(entry);
    else this.backlog.putBack(entry);
    this.watchDeadline(entry.deadline);
    this.lengthLimit?.trim();
  }

  private countFailedDelivery(entry: Entry): void {
    const failed = !this.unattempted?.delete(entry);
    if (failed) entry.deliveries++;
    // A wait is always stored, and so is the first failed delivery, so that `redelivered` survives a
    // restart. Later ones are stored only if the queue counts deliveries.
    const counted = failed && (entry.deliveries === 1 || this.settings.countsDeliveries);
    if (!entry.stored || !(counted || entry.notBefore)) return;
    this.store.ledger.annotate(entry.position, entry.deliveries, entry.notBefore);
  }

  deadLetter(entry: Entry, reason: DeathReason): void {
    const { queue, services, store, shared } = this;
    store.onDeparture?.(entry);
    this.deadLetters ??= new DeadLetterPublisher(this, queue, services, store, shared);
    this.deadLetters.add(entry, reason);
  }

  // Operations on the whole queue

  async purge(): Promise<number> {
    if (this.requeues?.pending) await this.requeues.pending;
    const count = this.countReady();
    this.demand?.check();
    await this.store.discard(this.ready.clear());
    // A failure is logged by the storage, and the messages are gone from the queue all the same.
    if (count > 0) await this.store.ledger.sync().catch(() => {});
    return count;
  }

  async stats(withMemory = false): Promise<QueueStats> {
    if (this.requeues?.pending) await this.requeues.pending;
    const ready = this.countReady();
    const { quorum, deliveryLimit } = this.settings;
    return {
      ready,
      readyBytes: this.ready.bytes,
      unacked: this.unsettled.length,
      unackedBytes: this.unsettled.bytes,
      consumers: this.consumerCount,
      // A sample of this moment. An average over time would cost a clock reading per message.
      consumerCapacity: this.consumerCount > 0 && this.backlog.length === 0 ? 1 : 0,
      ...(withMemory && {
        memory: measureMemory(this.ready, this.unsettled, this.store.pages.unloaded),
      }),
      ...(withMemory &&
        ready > 0 &&
        this.expiry && { details: this.expiry.outlook(this.lastDeadline) }),
      ...(quorum && { deliveryLimit: deliveryLimit === Infinity ? 'unlimited' : deliveryLimit }),
    };
  }

  browse(after: number, limit: number): Promise<BrowsedPage> {
    return this.openBrowsing().page(after, limit);
  }

  withdraw(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    return this.openBrowsing().withdraw(withdrawals);
  }

  watchDemand(watcher: DemandWatcher): () => void {
    if (this.ended) throw this.endReason;
    this.demand ??= new Demand(() =>
      this.consumers && this.backlog.length === 0 ? this.consumers.waitingPriority : -Infinity,
    );
    return this.demand.add(watcher);
  }

  watch(watcher: Watcher, reach: number): Watch {
    this.watchers ??= new Watchers(this, this.unsettled, this.store);
    this.reportDepartures();
    return this.watchers.add(watcher, reach);
  }

  /** First does the deliveries and expiries that are due, so that the count is exact. */
  private countReady(): number {
    this.runScheduledDispatch();
    this.expiry?.expireOverdue();
    return this.ready.length;
  }

  // Life cycle

  start(): void {
    this.readyMessages?.start();
    // Expiry starts only now: until now, the queues that dead letters go to were not serving.
    this.watchDeadline(this.firstDeadline);
    this.applySettings(undefined);
    this.touch();
  }

  policyChanged(): void {
    if (this.ended) return;
    const previous = this.settings;
    this.settings = settingsOf(this.queue);
    this.applySettings(previous);
    if (this.settings.expires === previous.expires) return;
    this.idleExpiry?.stop();
    this.touch();
  }

  touch(): void {
    if (this.settings.expires === Infinity || this.consumerCount > 0 || this.ended) return;
    this.idleExpiry ??= new IdleExpiry(this, this.services, this.shared);
    this.idleExpiry.renew();
  }

  async delete({ ifUnused, ifEmpty }: DeleteConditions): Promise<number> {
    if (this.requeues?.pending) await this.requeues.pending;
    if (this.ended) return 0;
    const count = this.countReady();
    if (ifEmpty && count > 0) throw invalid(`${this.label} not empty`);
    if (ifUnused && this.consumerCount > 0) throw invalid(`${this.label} in use`);
    this.end('deleted');
    this.deadLetters?.finish();
    void this.store.discard(this.ready.clear());
    return count;
  }

  /** Takes the queue out of service. Its entries stay in the ledger. */
  close(): void {
    this.end('closed');
    this.deadLetters?.stop();
    this.unsettled.clear((entry) => this.countFailedDelivery(entry));
    for (const list of this.ready.clear()) list.abandon();
  }

  private end(how: 'deleted' | 'closed'): void {
    this.ended = how;
    this.idleExpiry?.stop();
    this.expiry?.stop();
    this.reader?.stop();
    this.readyMessages?.groups?.stop();
    this.demand?.end(this.endReason);
    if (this.consumerCount > 0) this.consumers!.cancelAll(this.endReason);
  }

  // Creating features

  private applySettings(previous: Settings | undefined): void {
    const { maxLength, maxBytes, groupHeader } = this.settings;
    if (groupHeader !== previous?.groupHeader) {
      this.reportDepartures();
      this.openReadyMessages().regroup();
    }
    if (maxLength === Infinity && maxBytes === Infinity) this.lengthLimit = undefined;
    else this.lengthLimit ??= new LengthLimit(this, this.shared.tasks);
    this.lengthLimit?.trim();
  }

  /** From now on, groups and watchers are told of each entry that leaves the queue. */
  private reportDepartures(): void {
    this.store.onDeparture ??= (entry) => {
      this.readyMessages?.groups?.release(entry);
      this.watchers?.left(entry);
    };
  }

  private openRequeues(): RequeuePacer {
    this.requeues ??= new RequeuePacer(
      this.shared.tasks,
      (entry) => this.applyOutcome(entry, 'requeue'),
      () => this.scheduleDispatch(),
    );
    return this.requeues;
  }

  private openReadyMessages(): ReadyMessages {
    const { backlog, unsettled, store, shared } = this;
    this.readyMessages ??= new ReadyMessages(this, backlog, unsettled, store, shared);
    return this.readyMessages;
  }

  private openBrowsing(): Browsing {
    this.countReady();
    this.browsing ??= new Browsing(this, this.queue.vhost, this.store, this.openedAt);
    return this.browsing;
  }
}
