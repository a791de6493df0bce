import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  copyBytes,
  forEachPaced,
  hashText,
  type Ledger,
  Message,
  type Receipt,
  type Services,
  TimedJob,
} from 'warrenmq';
import type { IdCache } from './cache.js';
import { attemptIdOf } from './identity.js';
import { SeenIds } from './seen-ids.js';
import type { Settings } from './settings.js';

const UNSTORED = -1;
const READ_BATCH = 8192;
/** Roughly what a record takes while it is read. Ids are short. */
const RECORD_BYTES = 512;
const EXPIRY_INTERVAL_MS = 1000;
/** More ids than this are forgotten in several turns of the event loop. */
const FORGOTTEN_PER_TURN = 16_384;

// A record is the message that stores an id in a ledger. Its routing key is the format version,
// and its body is the id. Its deadline is the time when the id was seen. An empty message with no
// deadline is a tombstone: all records before it are void.
const VERSION = '1';
const { data: EMPTY } = Message.create({ routingKey: VERSION });
const TOMBSTONE = Message.create({});

/** The records restored from a ledger, the oldest first. */
export interface StoredRecords {
  readonly positions: number[];
  readonly times: number[];
}

/** The body comes last in a message's encoding, which makes this much quicker than `create`. */
function recordOf(id: string): Message {
  const data = Buffer.allocUnsafe(EMPTY.length + Buffer.byteLength(id));
  data.write(id, copyBytes(EMPTY, 0, EMPTY.length, data, 0));
  return Message.decode(data);
}

const idIn = (record: Message | undefined): string | undefined =>
  record?.routingKey === VERSION ? record.body.toString() : undefined;

/**
 * The ids that were seen lately. Those of stored messages are in the ledger too, with the time of
 * the wall clock. In memory they have monotonic times, so setting the time forgets none.
 */
export class RecentIdCache implements IdCache {
  readonly ready: Promise<void>;
  private readonly seen = new SeenIds();
  private readonly job: TimedJob;
  private closed = false;

  /** `stored` fills as the ledger is restored. `storesAll` stores transient ids too. */
  constructor(
    private readonly ledger: Ledger,
    private readonly stored: StoredRecords,
    private readonly services: Pick<Services, 'clock' | 'monotonicClock' | 'log' | 'memory'>,
    private readonly storesAll: boolean,
    private settings: Settings,
  ) {
    this.job = new TimedJob('the expiry of ids', services.monotonicClock, services.log, () =>
      this.expire(),
    );
    this.ready = this.load();
  }

  get size(): number {
    return this.seen.length;
  }

  private get expiredBefore(): number {
    return this.services.monotonicClock.now() - this.settings.ttlMs;
  }

  check(message: Message, receipt: Receipt | undefined): boolean | (() => void) {
    const id = attemptIdOf(message);
    if (id === undefined) return true;
    const hash = hashText(id);
    const seenAt = this.seen.timeOf(id, hash);
    if (seenAt !== undefined && seenAt >= this.expiredBefore) return false;
    return () => this.remember(id, hash, this.storesAll || message.persistent, receipt);
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.expire();
  }

  close(forGood: boolean): void {
    this.closed = true;
    this.job.cancel();
    if (forGood) void this.forgetAll();
  }

  /** This takes many turns, so a tombstone keeps the ids from the next cache and the next start. */
  private async forgetAll(): Promise<void> {
    const { ledger, seen, stored } = this;
    const wasLoading = stored.positions.length > 0;
    if (seen.length === 0 && !wasLoading) return;
    const remove = (position: number): unknown => position === UNSTORED || ledger.remove(position);
    try {
      const tombstone = ledger.append(TOMBSTONE, true);
      await forEachPaced(seen.drain(), remove);
      // Records that were never loaded are left to the next cache, and so is their tombstone.
      if (!wasLoading) ledger.remove(tombstone);
    } catch (err) {
      this.services.log.error({ err }, 'the stored ids cannot be removed');
    }
  }

  /** An id is durable only if its message is. Otherwise a lost message could not be sent again. */
  private remember(id: string, hash: number, durable: boolean, receipt: Receipt | undefined): void {
    if (this.closed) return;
    const { ledger } = this;
    const { clock, monotonicClock } = this.services;
    const position = durable ? ledger.append(recordOf(id), true, clock.now()) : UNSTORED;
    if (durable && receipt) ledger.secure(receipt);
    this.add(id, hash, monotonicClock.now(), position);
  }

  private add(id: string, hash: number, time: number, position: number): void {
    if (this.size >= this.settings.size) this.forgetOldest();
    this.seen.push(id, hash, time, position);
    if (!this.job.scheduled && this.settings.ttlMs !== Infinity) this.arm();
  }

  private forgetOldest(): void {
    const position = this.seen.shift();
    if (position !== UNSTORED) this.ledger.remove(position);
  }

  private expire(): void {
    const { expiredBefore, seen, settings } = this;
    for (let left = FORGOTTEN_PER_TURN; left > 0; left--) {
      if (seen.length <= settings.size && seen.oldestTime >= expiredBefore) {
        this.arm();
        return;
      }
      this.forgetOldest();
    }
    this.job.runAt(this.services.monotonicClock.now() + 1);
  }

  private arm(): void {
    this.job.runAt(this.seen.oldestTime + this.settings.ttlMs + EXPIRY_INTERVAL_MS);
  }

  private async load(): Promise<void> {
    const { positions, times } = this.stored;
    const { ledger } = this;
    await ledger.restored;
    const now = this.services.clock.now();
    const monotonicNow = this.services.monotonicClock.now();
    const toMonotonic = (time: number): number => monotonicNow - Math.max(0, now - time);
    const since = now - this.settings.ttlMs;
    let from = times.lastIndexOf(Infinity) + 1;
    while (from < times.length && times[from]! < since) from++;
    await forEachPaced(positions.slice(0, from), (one) => this.closed || ledger.remove(one));
    for (; !this.closed && from < positions.length; from += READ_BATCH) {
      const batch = positions.slice(from, from + READ_BATCH);
      const [records] = await this.services.memory.withRoom(batch.length * RECORD_BYTES, () =>
        Promise.all([ledger.read(batch), nextTurn()]),
      );
      for (const [at, position] of this.closed ? [] : batch.entries()) {
        const id = idIn(records[at]);
        if (id === undefined) ledger.remove(position);
        else this.add(id, hashText(id), toMonotonic(times[from + at]!), position);
      }
    }
    positions.length = times.length = 0;
  }
}
