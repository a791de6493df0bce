import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock, Ledger, Message, Receipt, Timer } from 'warrenmq';
import type { Cache } from './cache.js';
import { visitOf } from './identity.js';
import { idIn, markOf, type StoredMarks } from './marks.js';
import type { Settings } from './settings.js';
import { Sightings } from './sightings.js';

const UNSTORED = -1;
const READ_AT_ONCE = 8192;
const TIDY_INTERVAL = 1000;

/** The ids that were seen lately. Those of stored messages are in the ledger too. */
export class Window implements Cache {
  readonly ready: Promise<void>;
  private readonly sightings = new Sightings();
  private timer: Timer | undefined;
  private closed = false;

  /** `stored` fills as the ledger is restored. `storesAll` is for transient messages too. */
  constructor(
    private readonly ledger: Ledger,
    stored: StoredMarks,
    private readonly clock: Clock,
    private readonly storesAll: boolean,
    private settings: Settings,
  ) {
    this.ready = this.load(stored);
  }

  get size(): number {
    return this.sightings.length;
  }

  check(message: Message, receipt: Receipt | undefined): boolean | (() => void) {
    const { sightings } = this;
    const id = visitOf(message);
    if (id === undefined) return true;
    const hash = sightings.hashOf(id);
    if (sightings.has(id, hash)) {
      this.trim();
      if (sightings.has(id, hash)) return false;
    }
    return () => this.note(id, hash, this.storesAll || message.persistent, receipt);
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.tidy();
  }

  close(forGood: boolean): void {
    this.closed = true;
    this.timer?.cancel();
    if (forGood) while (this.size > 0) this.forgetOldest();
  }

  /** An id lasts as its message does. If it lasted longer, a lost message could not be sent again. */
  private note(id: string, hash: number, lasting: boolean, receipt: Receipt | undefined): void {
    if (this.closed) return;
    const { ledger } = this;
    const time = this.clock.now();
    const position = lasting ? ledger.append(markOf(id), true, time) : UNSTORED;
    if (lasting && receipt) ledger.secure(receipt);
    this.add(id, hash, time, position);
  }

  private add(id: string, hash: number, time: number, position: number): void {
    if (this.size >= this.settings.size) this.forgetOldest();
    this.sightings.push(id, hash, time, position);
    if (!this.timer) this.arm();
  }

  private forgetOldest(): void {
    const position = this.sightings.shift();
    if (position !== UNSTORED) this.ledger.remove(position);
  }

  private trim(): void {
    const { ttl, size } = this.settings;
    const since = this.clock.now() - ttl;
    while (this.size > size || this.sightings.oldestTime < since) this.forgetOldest();
  }

  private tidy(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.trim();
    this.arm();
  }

  private arm(): void {
    const due = this.sightings.oldestTime + this.settings.ttl;
    if (due !== Infinity) this.timer = this.clock.at(due + TIDY_INTERVAL, () => this.tidy());
  }

  private async load({ positions, times }: StoredMarks): Promise<void> {
    const { ledger, sightings } = this;
    await ledger.restored;
    const since = this.clock.now() - this.settings.ttl;
    let from = 0;
    while (!this.closed && from < times.length && times[from]! < since)
      ledger.remove(positions[from++]!);
    for (; !this.closed && from < positions.length; from += READ_AT_ONCE) {
      const batch = positions.slice(from, from + READ_AT_ONCE);
      const [marks] = await Promise.all([ledger.read(batch), nextTurn()]);
      for (const [at, position] of this.closed ? [] : batch.entries()) {
        const id = idIn(marks[at]);
        if (id === undefined) ledger.remove(position);
        else this.add(id, sightings.hashOf(id), times[from + at]!, position);
      }
    }
    positions.length = times.length = 0;
  }
}
