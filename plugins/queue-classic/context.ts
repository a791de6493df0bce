import type { Clock, DeathReason, Logger, Queue, QueueServices } from 'warrenmq';
import type { Backlog } from './backlog/backlog.js';
import type { Entry } from './backlog/entry.js';
import type { Lane } from './backlog/lane.js';
import type { Memory } from './backlog/memory.js';
import type { Selection } from './backlog/selection.js';
import type { Store } from './backlog/store.js';
import type { Sweep } from './backlog/sweep.js';
import type { Chores } from './chores.js';
import type { Unsettled } from './consumers/unsettled.js';
import type { Settings } from './settings.js';

/** What all the queues of a broker share. */
export interface Shared {
  /** For times that are stored: when a message expires, and when it is tried again. */
  readonly clock: Clock;
  readonly monotonicClock: Clock;
  readonly log: Logger;
  readonly memory: Memory;
  readonly chores: Chores;
}

/** Somewhere that entries wait. */
export interface Place {
  readonly length: number;
  readonly bytes: number;
  /** The entry that `shift` would take. */
  peek(): Entry | undefined;
  shift(): Entry;
  sweep(sweep: Sweep): void;
  show(selection: Selection): void;
  extract(selection: Selection, taken: Entry[]): void;
  /** Empties it, and returns the lanes that its entries are in. */
  clear(): Lane[];
}

/** All the ready entries of a queue, whether or not they could be delivered now. */
export type Waiting = Omit<Place, 'peek'>;

/** A queue as its features see it. They look a setting up when they need it, and keep no copy. */
export interface QueueContext {
  readonly queue: Queue;
  readonly services: QueueServices;
  readonly shared: Shared;
  readonly settings: Settings;
  readonly store: Store;
  /** The entries that need only a consumer. */
  readonly backlog: Backlog;
  readonly waiting: Waiting;
  readonly unsettled: Unsettled;
  readonly consumers: number;
  /** The serial of the newest entry. */
  readonly arrivals: number;
  /** Hands over an entry that has left the backlog for good, to be dead-lettered or dropped. */
  bury(entry: Entry, reason: DeathReason): void;
  /** Something may have become deliverable. */
  wake(): void;
}
