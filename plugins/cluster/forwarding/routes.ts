import type { Member } from 'warrenmq';
import type { Lease } from '../membership/lease.js';
import type { Holding } from './holding.js';
import type { Lobby } from './lobby.js';
import type { Place } from './place.js';

/** Beyond this many bytes of messages that wait for a holder, publishers wait too. */
const MOST_WAITING = 32 * 1024 * 1024;

/** Logs by name, each with the epoch in which it is open. */
export type Epochs = Readonly<Record<string, number>>;

/** Where each log is served, as its holder has announced, and who waits for one that is not. */
export class Routes {
  /** The logs that are open here, including those that are about to leave. */
  readonly holdings = new Map<string, Holding>();
  readonly lobbies = new Set<Lobby>();
  /** Grows with every change, so that a reference knows when to look again. */
  generation = 0;
  /** How many exchanges on other nodes the message that is being routed has come through. */
  hops = 0;
  private readonly announced = new Map<Place, Epochs>();
  private places = new Map<string, { readonly place: Place; readonly epoch: number }>();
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
    return this.places.get(log)?.place;
  }

  /** From now on, a place serves these logs and no others. Of two claims, the later epoch holds. */
  set(place: Place, logs: Epochs): void {
    const { announced } = this;
    if (Object.keys(logs).length > 0) announced.set(place, logs);
    else announced.delete(place);
    this.places = new Map();
    for (const [place, logs] of announced) {
      for (const [log, epoch] of Object.entries(logs)) {
        if (epoch > (this.places.get(log)?.epoch ?? 0)) this.places.set(log, { place, epoch });
      }
    }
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
