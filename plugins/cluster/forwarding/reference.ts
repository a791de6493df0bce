import { setTimeout as sleep } from 'node:timers/promises';
import {
  BrokerError,
  type BrowsedPage,
  type Consumer,
  type DeleteConditions,
  type Fetched,
  type Message,
  type Outcome,
  type QueueBackend,
  type QueueStats,
  type Receipt,
  type Withdrawal,
  type WithdrawalReport,
} from 'warrenmq';
import { NO_LEASE } from '../membership/lease.js';
import { Lobby } from './lobby.js';
import { Activity, type Method, type Resource, type Target } from './place.js';
import type { Routes } from './routes.js';
import { Subscription, type Token } from './subscription.js';

const RETRY_DELAY = 100;

/** A queue as this node's clients use it, wherever its messages are and also while they move. */
export class Reference implements QueueBackend {
  private lazyLobby: Lobby | undefined;
  private subscriptions: Map<Consumer, Subscription> | undefined;
  private closed: BrokerError | undefined;

  constructor(
    private readonly routes: Routes,
    private readonly resource: Resource,
    private readonly log: string,
  ) {}

  get singleActive(): Consumer | undefined {
    const all = [...(this.subscriptions?.values() ?? [])];
    const active = all.find(({ feed }) => feed?.activity === Activity.active);
    // If the active consumer is on another node, anything that is no client's stands for it.
    return active?.consumer ?? all.find(({ feed }) => feed?.activity === Activity.waiting);
  }

  private get lobby(): Lobby {
    this.lazyLobby ??= new Lobby(this.routes, this.resource, this.log);
    return this.lazyLobby;
  }

  private get deadline(): number {
    return performance.now() + this.routes.patience;
  }

  enqueue(message: Message, receipt: Receipt | undefined): void {
    const { target } = this.lobby;
    if (!this.routes.lease.valid) receipt?.refuse(NO_LEASE);
    else if (target) target.enqueue(message, receipt);
    else {
      const kept = message.retained();
      receipt?.hold();
      this.lobby.submit({
        run(target): void {
          target.enqueue(kept, receipt);
          receipt?.release();
        },
        fail: (reason) => receipt?.release(reason),
        bytes: message.end - message.start,
        deadline: this.deadline,
      });
    }
  }

  settle(token: unknown, outcome: Outcome): void {
    const { target, inner } = token as Token;
    target.settle(inner, outcome);
  }

  retain(token: unknown): void {
    const { target, inner } = token as Token;
    target.retain?.(inner);
  }

  credit(consumer: Consumer): void {
    this.subscriptions?.get(consumer)?.feed?.wake();
  }

  async consume(consumer: Consumer): Promise<void> {
    if (this.closed) throw this.closed;
    this.subscriptions ??= new Map();
    const { subscriptions } = this;
    const subscription = new Subscription(consumer, this.lobby, () =>
      subscriptions.delete(consumer),
    );
    subscriptions.set(consumer, subscription);
    await subscription.start(this.deadline);
  }

  async cancel(consumer: Consumer): Promise<void> {
    const subscription = this.subscriptions?.get(consumer);
    this.subscriptions?.delete(consumer);
    await subscription?.cancel();
  }

  get(noAck: boolean): Promise<Fetched | undefined> {
    return this.insist(async (target) => {
      const fetched = await target.get(noAck);
      return fetched && { ...fetched, token: { target, inner: fetched.token } satisfies Token };
    });
  }

  purge(): Promise<number> {
    return this.call('purge');
  }

  stats(): Promise<QueueStats> {
    return this.call<QueueStats>('stats').catch((error) => {
      if (error.code !== 'not-found' || !this.resource.deleted) throw error;
      return { ready: 0, readyBytes: 0, unacked: 0, consumers: 0 };
    });
  }

  browse(after: number, limit: number): Promise<BrowsedPage> {
    return this.call('browse', after, limit);
  }

  withdraw(withdrawals: readonly Withdrawal[]): Promise<WithdrawalReport> {
    return this.call('withdraw', withdrawals);
  }

  touch(): void {
    this.call('touch').catch(() => {});
  }

  /** The holder judges the conditions, and takes the queue out of the topology. */
  delete(conditions: DeleteConditions): Promise<number> {
    return this.call<number>('delete', conditions).catch((error) => {
      if (error.code === 'not-found' && this.resource.deleted) return 0;
      throw error;
    });
  }

  /** The queue has left the topology. */
  close(): void {
    const { name, vhost } = this.resource;
    this.closed = new BrokerError('not-found', `no queue '${name}' in ${vhost.label}`);
    for (const subscription of this.subscriptions?.values() ?? []) subscription.end(this.closed);
    this.lazyLobby?.dismiss(this.closed);
  }

  private call<Result>(method: Method, ...args: unknown[]): Promise<Result> {
    return this.insist((target) => target.call(method, args) as Promise<Result>);
  }

  /** Does the work at the holder and, if that goes meanwhile, at the next. */
  private async insist<Result>(work: (target: Target) => Promise<Result>): Promise<Result> {
    for (const { deadline } = this; ; await sleep(RETRY_DELAY)) {
      try {
        return await new Promise<Result>((resolve, fail) => {
          if (this.closed) throw this.closed;
          this.lobby.submit({ run: (target) => resolve(work(target)), fail, deadline });
        });
      } catch (error) {
        const passing = BrokerError.from(error).code === 'unavailable';
        if (!passing || performance.now() >= deadline) throw error;
      }
    }
  }
}
