import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Ledger, type Message, type Receipt, type Services, TimedJob } from 'warrenmq';
import type { Cache } from './cache.js';
import { visitOf } from './identity.js';
import { idIn, markOf, type StoredMarks } from './marks.js';
import type { Settings } from './settings.js';
import { Sightings } from './sightings.js';

const UNSTORED = -1;
const READ_AT_ONCE = 8192;
const TIDY_INTERVAL = 1000;

/**
 * The ids that were seen lately. Those of stored messages are in the ledger too, with the time of
 * the wall clock. In memory they have monotonic times, so setting the time forgets none.
 */
export class Window implements Cache {
  readonly ready: Promise<void>;
  private readonly sightings = new Sightings();
  private readonly job: TimedJob;
  private closed = false;

  /** `stored` fills as the ledger is restored. `storesAll` is for transient messages too. */
  constructor(
    private readonly ledger: Ledger,
    stored: StoredMarks,
    private readonly ctx: Services,
    private readonly storesAll: boolean,
    private settings: Settings,
  ) {
    this.job = new TimedJob('the expiry of ids', ctx.monotonicClock, ctx.log, () => this.tidy());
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
    this.job.cancel();
    if (forGood) while (this.size > 0) this.forgetOldest();
  }

  /** An id lasts as its message does. If it lasted longer, a lost message could not be sent again. */
  private note(id: string, hash: number, lasting: boolean, receipt: Receipt | undefined): void {
    if (this.closed) return;
    const { ledger } = this;
    const { clock, monotonicClock } = this.ctx;
    const position = lasting ? ledger.append(markOf(id), true, clock.now()) : UNSTORED;
    if (lasting && receipt) ledger.secure(receipt);
    this.add(id, hash, monotonicClock.now(), position);
  }

  private add(id: string, hash: number, time: number, position: number): void {
    if (this.size >= this.settings.size) this.forgetOldest();
    this.sightings.push(id, hash, time, position);
    if (!this.job.scheduled && this.settings.ttl !== Infinity) this.arm();
  }

  private forgetOldest(): void {
    const position = this.sightings.shift();
    if (position !== UNSTORED) this.ledger.remove(position);
  }

  private trim(): void {
    const { ttl, size } = this.settings;
    const since = this.ctx.monotonicClock.now() - ttl;
    while (this.size > size || this.sightings.oldestTime < since) this.forgetOldest();
  }

  private tidy(): void {
    this.trim();
    this.arm();
  }

  private arm(): void {
    this.job.runAt(this.sightings.oldestTime + this.settings.ttl + TIDY_INTERVAL);
  }

  private async load({ positions, times }: StoredMarks): Promise<void> {
    const { ledger, sightings } = this;
    await ledger.restored;
    const now = this.ctx.clock.now();
    const monotonicNow = this.ctx.monotonicClock.now();
    const toMonotonic = (time: number): number => monotonicNow - Math.max(0, now - time);
    const since = now - this.settings.ttl;
    let from = 0;
    while (!this.closed && from < times.length && times[from]! < since)
      ledger.remove(positions[from++]!);
    for (; !this.closed && from < positions.length; from += READ_AT_ONCE) {
      const batch = positions.slice(from, from + READ_AT_ONCE);
      const [marks] = await Promise.all([ledger.read(batch), nextTurn()]);
      for (const [at, position] of this.closed ? [] : batch.entries()) {
        const id = idIn(marks[at]);
        if (id === undefined) ledger.remove(position);
        else this.add(id, sightings.hashOf(id), toMonotonic(times[from + at]!), position);
      }
    }
    positions.length = times.length = 0;
  }
}
