import {
  BrokerError,
  type Consumer,
  type Exchange,
  type Fetched,
  type Message,
  type Outcome,
  type Queue,
  type Receipt,
} from 'warrenmq';

export const MOVED = new BrokerError('unavailable', 'the queue is moving to another node');

export type Resource = Exchange | Queue;

/** What a consumer is to its queue: one of equals, the single active one, or one that stands by. */
export const Activity = { equal: 0, active: 1, waiting: 2 } as const;

/** The methods of a queue's backend that take and return JSON, and so are forwarded as they are. */
export type Method = 'purge' | 'stats' | 'touch' | 'browse' | 'withdraw' | 'delete';

/** Where a log is served: on this node, or over a link. */
export interface Place {
  readonly node: string;
  target(resource: Resource, log: string): Target;
}

/** A queue or exchange at one place. Once it has left there, all fails with `unavailable`. */
export interface Target {
  enqueue(message: Message, receipt: Receipt | undefined): void;
  subscribe(consumer: Consumer): Feed;
  get(noAck: boolean): Promise<Fetched | undefined>;
  settle(token: unknown, outcome: Outcome): void;
  retain?(token: unknown): void;
  call(method: Method, args: readonly unknown[]): Promise<unknown>;
}

/** One consumer of a target. */
export interface Feed {
  readonly started: Promise<void>;
  readonly activity: number;
  /** The consumer has credit again. */
  wake(): void;
  cancel(): Promise<void>;
}
