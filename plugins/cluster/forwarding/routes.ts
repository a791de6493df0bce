import type { Member } from 'warrenmq';
import type { Lease } from '../membership/lease.js';
import type { Holding } from './holding.js';
import type { Lobby } from './lobby.js';
import type { Place } from './place.js';

/** Beyond this many bytes of messages that wait for a holder, publishers wait too. */
const MOST_WAITING = 32 * 1024 * 1024;

/** Where each log is served, as its holder has announced, and who waits for one that is not. */
export class Routes {
  /** The logs that are open here, including those that are about to leave. */
  readonly holdings = new Map<string, Holding>();
  readonly lobbies = new Set<Lobby>();
  /** Grows with every change, so that a reference knows when to look again. */
  generation = 0;
  /** How many exchanges on other nodes the message that is being routed has come through. */
  hops = 0;
  private readonly places = new Map<string, Place>();
  private waitingBytes = 0;
  private releasePublishers: (() => void) | undefined;

  /** `patience` is how long a request waits for a holder, in milliseconds. */
  constructor(
    readonly member: Member,
    readonly lease: Lease,
    readonly patience: number,
    private readonly changed: () => void,
  ) {}

  placeOf(log: string): Place | undefined {
    return this.places.get(log);
  }

  /** From now on, a place serves these logs and no others. */
  set(place: Place, logs: readonly string[]): void {
    for (const [log, other] of this.places) if (other === place) this.places.delete(log);
    for (const log of logs) this.places.set(log, place);
    this.generation++;
    for (const lobby of this.lobbies) lobby.proceed();
    this.changed();
  }

  countWaiting(bytes: number): void {
    this.waitingBytes += bytes;
    if (this.waitingBytes > MOST_WAITING) this.releasePublishers ??= this.member.holdPublishers();
    else {
      this.releasePublishers?.();
      this.releasePublishers = undefined;
    }
  }

  tick(): void {
    for (const lobby of this.lobbies) lobby.expire();
  }
}
