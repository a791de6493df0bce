import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Clock, type Ledger, type Message, type Receipt, Ring, type Timer } from 'warrenmq';
import type { Cache } from './cache.js';
import { visitOf } from './identity.js';
import { idIn, markOf } from './marks.js';
import type { Settings } from './settings.js';

const UNSTORED = -1;
const READ_AT_ONCE = 8192;
const TIDY_INTERVAL = 1000;

export interface Sighting {
  /** Absent until its mark has been read, and if that is damaged. */
  id: string | undefined;
  readonly time: number;
  readonly position: number;
}

/** The ids that were seen lately. Those of stored messages are in the ledger too. */
export class Window implements Cache {
  readonly ready: Promise<void>;
  private readonly ids = new Set<string>();
  /** The oldest first. */
  private readonly sightings = new Ring<Sighting>();
  private timer: Timer | undefined;
  private closed = false;

  /** `stored` fills as the ledger is restored. `storesAll` is for transient messages too. */
  constructor(
    private readonly ledger: Ledger,
    stored: Ring<Sighting>,
    private readonly clock: Clock,
    private readonly storesAll: boolean,
    private settings: Settings,
  ) {
    this.ready = this.load(stored);
  }

  get size(): number {
    return this.ids.size;
  }

  check(message: Message, receipt: Receipt | undefined): boolean | (() => void) {
    const id = visitOf(message);
    if (id === undefined) return true;
    if (this.ids.has(id)) {
      this.trim();
      // An operator who moves or replays a message wants it back, though it has been here before.
      if (this.ids.has(id)) return message.annotations.moved === true;
    }
    return () => this.note(id, this.storesAll || message.persistent, receipt);
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.tidy();
  }

  close(forGood: boolean): void {
    this.closed = true;
    this.timer?.cancel();
    if (forGood) while (this.sightings.length > 0) this.forget(this.sightings.shift()!);
  }

  /** An id lasts as its message does. If it lasted longer, a lost message could not be sent again. */
  private note(id: string, lasting: boolean, receipt: Receipt | undefined): void {
    if (this.closed) return;
    const { ledger } = this;
    const time = this.clock.now();
    const position = lasting ? ledger.append(markOf(id), true, time) : UNSTORED;
    if (lasting && receipt) ledger.secure(receipt);
    this.add({ id, time, position });
  }

  private add(sighting: Sighting): void {
    const { ids, sightings } = this;
    if (sighting.id !== undefined) ids.add(sighting.id);
    sightings.push(sighting);
    if (sightings.length > this.settings.size) this.forget(sightings.shift()!);
    if (!this.timer) this.arm();
  }

  private forget({ id, position }: Sighting): void {
    if (id !== undefined) this.ids.delete(id);
    if (position !== UNSTORED) this.ledger.remove(position);
  }

  private trim(): void {
    const { sightings, settings } = this;
    const oldest = this.clock.now() - settings.ttl;
    while (sightings.length > settings.size || (sightings.at(0)?.time ?? oldest) < oldest) {
      this.forget(sightings.shift()!);
    }
  }

  private tidy(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.trim();
    this.arm();
  }

  private arm(): void {
    const due = (this.sightings.at(0)?.time ?? Infinity) + this.settings.ttl;
    if (due !== Infinity) this.timer = this.clock.at(due + TIDY_INTERVAL, () => this.tidy());
  }

  private async load(stored: Ring<Sighting>): Promise<void> {
    await this.ledger.restored;
    while (stored.length > 0 && !this.closed) {
      const oldest = this.clock.now() - this.settings.ttl;
      const batch: Sighting[] = [];
      for (let left = Math.min(stored.length, READ_AT_ONCE); left > 0; left--) {
        const sighting = stored.shift()!;
        if (sighting.time < oldest) this.forget(sighting);
        else batch.push(sighting);
      }
      const reading = this.ledger.read(batch.map(({ position }) => position));
      const [marks] = await Promise.all([reading, nextTurn()]);
      if (this.closed) return;
      for (const [at, sighting] of batch.entries()) {
        sighting.id = idIn(marks[at]);
        this.add(sighting);
      }
    }
  }
}
