import type { Message } from 'warrenmq';
import type { Group } from '../groups/keys.js';
import type { Pin } from './memory.js';

/** The position of an entry that is only in memory. */
export const UNSTORED = -1;

/** One message in one queue. It is also the token by which a delivery is settled. */
export class Entry {
  /** Absent while the message is only in the ledger. */
  message: Message | undefined = undefined;
  /** Set while the entry waits in a lane with its message in memory. */
  pin: Pin | undefined = undefined;
  /** Whether a lane holds this object. */
  waiting = false;
  /** The ledger could not give the message back. */
  damaged = false;
  /** How many deliveries have ended without settling it. */
  deliveries = 0;
  /** It outlived a crash, so it may have been delivered more often than that. */
  doubtful = false;
  /** Counts the arrivals of its queue. */
  serial = 0;
  /** Its index among the unsettled entries. */
  slot = 0;
  /** Set while it has to wait for a retry. */
  notBefore: number | undefined = undefined;
  /** The key that it holds, in a queue that orders by key. */
  group: Group | undefined = undefined;

  constructor(
    public position: number,
    readonly size: number,
    readonly deadline: number,
    /** The index of its lane. */
    public level: number,
  ) {}

  get stored(): boolean {
    return this.position !== UNSTORED;
  }

  get redelivered(): boolean {
    return this.deliveries > 0 || this.doubtful;
  }
}
