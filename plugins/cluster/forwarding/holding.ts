import {
  BrokerError,
  type Consumer,
  type DeleteConditions,
  type Fetched,
  type Member,
  type Message,
  type Outcome,
  type Queue,
  type QueueBackend,
  type Receipt,
} from 'warrenmq';
import { type Lease, NO_LEASE } from '../membership/lease.js';
import { LocalFeed } from './local-feed.js';
import { type Feed, type Method, MOVED, type Place, type Resource, type Target } from './place.js';

/** A log that is open on this node. Nothing enters or leaves its queues without the lease. */
export class Holding implements Place {
  /** While it is `leaving`, it delivers nothing, so that what is out can be settled. */
  state: 'serving' | 'leaving' | 'closed' = 'serving';
  unsettled = 0;

  constructor(
    readonly node: string,
    readonly member: Member,
    readonly lease: Lease,
  ) {}

  get obstacle(): BrokerError | undefined {
    if (this.state === 'closed') return MOVED;
    return this.lease.valid ? undefined : NO_LEASE;
  }

  target(resource: Resource): Target {
    return new LocalTarget(this, resource);
  }
}

class LocalTarget implements Target {
  /** The backend that the latest tokens are from. */
  private source: QueueBackend | undefined;

  constructor(
    readonly holding: Holding,
    private readonly resource: Resource,
  ) {}

  enqueue(message: Message, receipt: Receipt | undefined): void {
    const { holding, resource } = this;
    if (resource.deleted) return;
    try {
      const { obstacle } = holding;
      if (obstacle) receipt?.refuse(obstacle);
      else holding.member.receive(resource, message, receipt);
    } catch (error) {
      receipt?.refuse(BrokerError.from(error));
    }
  }

  subscribe(consumer: Consumer): Feed {
    this.source = this.backend();
    return new LocalFeed(this.holding, this.source, consumer);
  }

  async get(noAck: boolean): Promise<Fetched | undefined> {
    const { holding } = this;
    if (holding.obstacle || holding.state === 'leaving') throw holding.obstacle ?? MOVED;
    this.source = this.backend();
    const fetched = await this.source.get(noAck).catch((error) => this.rethrow(error));
    if (fetched && !noAck) holding.unsettled++;
    return fetched;
  }

  settle(token: unknown, outcome: Outcome): void {
    if (this.holding.state === 'closed') return;
    this.holding.unsettled--;
    this.source!.settle(token, outcome);
  }

  retain(token: unknown): void {
    this.source!.retain?.(token);
  }

  async call(method: Method, args: readonly unknown[]): Promise<unknown> {
    const { obstacle } = this.holding;
    const { vhost, name, label, deleted } = this.resource;
    if (obstacle && method !== 'stats') throw obstacle;
    if (method === 'delete') {
      return deleted ? 0 : vhost.deleteQueue(name, args[0] as DeleteConditions);
    }
    const backend = this.backend();
    const run = backend[method] as ((...args: unknown[]) => unknown) | undefined;
    if (run || method === 'touch') {
      return Promise.resolve(run?.call(backend, ...args)).catch((error) => this.rethrow(error));
    }
    throw new BrokerError('not-implemented', `the type of ${label} cannot ${method}`);
  }

  private rethrow(error: unknown): never {
    throw this.holding.state === 'closed' ? MOVED : error;
  }

  private backend(): QueueBackend {
    const { holding, resource } = this;
    if (holding.state === 'closed') throw MOVED;
    const backend = holding.member.backend(resource as Queue);
    if (backend) return backend;
    const absent = `${resource.label} is deleted, or its type is not enabled on '${holding.node}'`;
    throw new BrokerError('not-found', absent);
  }
}
