import type { Clock, DeathReason, Logger, Queue, QueueServices } from 'warrenmq';
import type { Backlog } from './backlog/backlog.js';
import type { Entry } from './backlog/entry.js';
import type { Memory } from './backlog/memory.js';
import type { Store } from './backlog/store.js';
import type { Chores } from './chores.js';
import type { Settings } from './settings.js';

/** What all the queues of a broker share. */
export interface Shared {
  readonly clock: Clock;
  readonly log: Logger;
  readonly memory: Memory;
  readonly chores: Chores;
}

/** A queue as its features see it. They look a setting up when they need it, and keep no copy. */
export interface QueueContext {
  readonly queue: Queue;
  readonly services: QueueServices;
  readonly shared: Shared;
  readonly settings: Settings;
  readonly store: Store;
  readonly backlog: Backlog;
  /** The serial of the newest entry. */
  readonly arrivals: number;
  /** Hands over an entry that has left the backlog for good, to be dead-lettered or dropped. */
  bury(entry: Entry, reason: DeathReason): void;
  /** Something may have become deliverable. */
  wake(): void;
}
