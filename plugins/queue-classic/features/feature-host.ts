import type { Clock, DeathReason, Logger, Memory, SendWindow } from 'warrenmq';
import type { BackgroundTasks } from '../background-tasks.js';
import type { EntryCollection } from '../backlog/backlog.js';
import type { Entry } from '../backlog/entry.js';
import type { QueueMemory } from '../backlog/queue-memory.js';
import type { DispatchPacer } from '../consumers/dispatch-pacer.js';
import type { Settings } from '../settings.js';

/** What a feature can ask of its queue. The values change, so a feature keeps no copy of them. */
export interface FeatureHost {
  readonly label: string;
  readonly settings: Settings;
  /** All ready entries, including those that wait for a retry or for their group. */
  readonly ready: EntryCollection;
  readonly consumerCount: number;
  /** The serial of the newest entry. */
  readonly lastSerial: number;
  /** Takes an entry that is no longer ready or unsettled, and dead-letters or drops it. */
  deadLetter(entry: Entry, reason: DeathReason): void;
  /** Call it when an entry may have become deliverable. */
  scheduleDispatch(): void;
}

/** What all the queues of a broker share. */
export interface SharedServices {
  /** For times that are stored: when a message expires, and when it is tried again. */
  readonly clock: Clock;
  readonly monotonicClock: Clock;
  readonly log: Logger;
  readonly memory: QueueMemory;
  /** Counts the locks of ordering by key. They cannot be evicted, so they have their own budget. */
  readonly groupLockMemory: Memory;
  /** Bounds the dead letters, and the messages that operators move, on their way to queues. */
  readonly sendWindow: SendWindow;
  readonly tasks: BackgroundTasks;
  readonly dispatches: DispatchPacer;
}
