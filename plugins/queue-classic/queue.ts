import {
  BrokerError,
  type BrowsedPage,
  type Consumer,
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
  type Watch,
  type Watcher,
  type Withdrawal,
  type WithdrawalReport,
} from 'warrenmq';
import { invalid } from './arguments.js';
import { enqueue, restore } from './arrival.js';
import type { Entry } from './backlog/entry.js';
import { Dispatcher } from './consumers/dispatcher.js';
import { fetchOne } from './consumers/fetch.js';
import { settle } from './consumers/settling.js';
import { assertMayGet } from './consumers/single-active.js';
import { Contents } from './contents.js';
import type { Shared } from './context.js';
import { Browsing } from './features/browsing.js';
import { Census } from './features/census.js';
import { IdleExpiry } from './features/idle-expiry.js';
import { close, destroy, reconfigure, start } from './life-cycle.js';

/** A classic or quorum queue as the kernel sees it. */
export class ClassicQueue implements QueueBackend {
  private readonly contents: Contents;
  private idleExpiry: IdleExpiry | undefined;

  constructor(queue: Queue, services: QueueServices, shared: Shared) {
    this.contents = new Contents(queue, services, shared);
  }

  get singleActive(): Consumer | undefined {
    return this.contents.dispatcher?.singleActive;
  }

  restore(stored: StoredEntry): void {
    restore(this.contents, stored);
  }

  start(): void {
    start(this.contents);
    this.touch();
  }

  policyChanged(): void {
    const { contents } = this;
    if (contents.ended) return;
    const { expires } = contents.settings;
    reconfigure(contents);
    if (contents.settings.expires === expires) return;
    this.idleExpiry?.stop();
    this.touch();
  }

  enqueue(message: Message, receipt: Receipt | undefined): void {
    enqueue(this.contents, message, receipt);
  }

  settle(token: unknown, outcome: Outcome): void {
    settle(this.contents, token as Entry, outcome);
  }

  retain(token: unknown): void {
    const entry = token as Entry;
    entry.message = entry.message?.retained();
  }

  credit(consumer: Consumer): void {
    this.contents.dispatcher?.credit(consumer);
  }

  async consume(consumer: Consumer): Promise<void> {
    const { contents } = this;
    if (contents.ended) throw contents.ended;
    contents.dispatcher ??= new Dispatcher(contents);
    contents.dispatcher.add(consumer);
    contents.sidings?.groups?.sortSoon();
    this.idleExpiry?.stop();
  }

  async cancel(consumer: Consumer): Promise<void> {
    const { contents } = this;
    if (!contents.dispatcher?.remove(consumer) || contents.consumers > 0) return;
    if (contents.queue.autoDelete) contents.services.delete();
    else this.touch();
  }

  async get(noAck: boolean): Promise<Fetched | undefined> {
    assertMayGet(this.contents);
    this.touch();
    return fetchOne(this.contents, noAck);
  }

  async purge(): Promise<number> {
    const { contents } = this;
    if (contents.returning) await contents.returning;
    const ready = contents.countReady();
    await contents.store.discard(contents.waiting.clear());
    if (ready > 0) await contents.store.synced();
    return ready;
  }

  async stats(): Promise<QueueStats> {
    const { contents } = this;
    if (contents.returning) await contents.returning;
    const ready = contents.countReady();
    const { waiting, backlog, unsettled, consumers, settings } = contents;
    const { quorum, deliveryLimit } = settings;
    return {
      ready,
      readyBytes: waiting.bytes,
      unacked: unsettled.length,
      unackedBytes: unsettled.bytes,
      consumers,
      // A sample of this moment. An average over time would cost a clock reading per message.
      consumerCapacity: consumers > 0 && backlog.length === 0 ? 1 : 0,
      ...(quorum && { deliveryLimit: deliveryLimit === Infinity ? 'unlimited' : deliveryLimit }),
    };
  }

  browse(after: number, limit: number): Promise<BrowsedPage> {
    return this.browsing().page(after, limit);
  }

  withdraw(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    return this.browsing().withdraw(withdrawals);
  }

  watch(watcher: Watcher, reach: number): Watch {
    const { contents } = this;
    contents.census ??= new Census(contents);
    contents.noticeDepartures();
    return contents.census.add(watcher, reach);
  }

  touch(): void {
    const { contents } = this;
    if (contents.settings.expires === Infinity || contents.consumers > 0 || contents.ended) return;
    this.idleExpiry ??= new IdleExpiry(contents);
    this.idleExpiry.renew();
  }

  async delete({ ifUnused, ifEmpty }: DeleteConditions): Promise<number> {
    const { contents } = this;
    if (contents.returning) await contents.returning;
    if (contents.ended) return 0;
    const { label, name, vhost } = contents.queue;
    const ready = contents.countReady();
    if (ifEmpty && ready > 0) throw invalid(`${label} not empty`);
    if (ifUnused && contents.consumers > 0) throw invalid(`${label} in use`);
    this.idleExpiry?.stop();
    destroy(contents, new BrokerError('not-found', `no queue '${name}' in ${vhost.label}`));
    return ready;
  }

  close(): void {
    const { contents } = this;
    this.idleExpiry?.stop();
    close(contents, new BrokerError('not-found', `${contents.queue.label} is out of service`));
  }

  private browsing(): Browsing {
    const { contents } = this;
    contents.countReady();
    contents.browsing ??= new Browsing(contents, contents.openedAt);
    return contents.browsing;
  }
}
