import { forEachPaced } from '../../collections/paced.js';
import { PositionSet } from '../../collections/position-set.js';
import type { Log, StoredEntry, StoredRun } from '../../contracts/index.js';
import type { Message } from '../../message/message.js';
import { type OpenLog, readUpTo } from './open-log.js';

type Visit = (owner: string, entry: StoredEntry) => void;

/**
 * As an entry's earliest next delivery, this says that its removal was postponed. It is stored as
 * the removal would have been, so a replay after a crash can carry that out.
 */
export const REMOVED = -1;

/**
 * Keeps the entries of a log readable while the broker carries on. It takes the place of the
 * storage's log, and postpones the removal of each entry until that has been copied. To everyone
 * else the entry is gone at once. Snapshots of one log nest.
 */
export class LogSnapshot implements Log {
  private readonly log: Log;
  private readonly postponed = new PositionSet();
  /** The snapshot has the positions below `end`. It needs those from `copied` on. */
  private copied = 0;
  private end = Infinity;
  private endsAtNextAppend = false;
  private released = false;

  constructor(private readonly openLog: OpenLog) {
    this.log = openLog.log!;
    openLog.log = this;
  }

  /** Entries that are appended from now on are no part of the snapshot. */
  cut(): void {
    this.endsAtNextAppend = true;
  }

  /** Visits the snapshot's durable entries, with those that have been removed since it began. */
  scan(visit: Visit): Promise<void> {
    return this.log.replay((owner, entry) => {
      if (entry.position >= this.end || entry.transient) return;
      visit(owner, entry.notBefore === REMOVED ? { ...entry, notBefore: 0 } : entry);
    });
  }

  /** Reads as many of the first entries as fit, and lets go of them. Call it in order of position. */
  async take(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]> {
    const messages = await readUpTo(this.log, positions, maxBytes);
    if (this.copied === Infinity) return messages;
    for (const position of positions.slice(0, messages.length)) {
      if (this.postponed.delete(position)) this.log.remove(position);
      this.copied = position + 1;
    }
    return messages;
  }

  /** Carries out the removals that are left, and puts the storage's log back. */
  async release(): Promise<void> {
    const { openLog, postponed } = this;
    this.copied = Infinity;
    await forEachPaced(postponed, (one) => postponed.delete(one) && this.log.remove(one));
    this.released = true;
    while (openLog.log instanceof LogSnapshot && openLog.log.released) {
      openLog.log = openLog.log.log;
    }
  }

  // The rest is the log as its users see it.

  get keepOrphans(): string | undefined {
    return this.log.keepOrphans;
  }

  append(owner: string, message: Message, durable: boolean, deadline: number): number {
    const position = this.log.append(owner, message, durable, deadline);
    if (this.endsAtNextAppend) {
      this.endsAtNextAppend = false;
      this.end = position;
    }
    return position;
  }

  annotate(position: number, deliveries: number, notBefore: number): void {
    if (!this.postponed.has(position)) this.log.annotate(position, deliveries, notBefore);
  }

  deliveriesOf(position: number): number {
    return this.log.deliveriesOf?.(position) ?? 0;
  }

  remove(position: number): void {
    if (position >= this.copied && position < this.end) {
      this.annotate(position, this.deliveriesOf(position), REMOVED);
      this.postponed.add(position);
    } else this.log.remove(position);
  }

  atomically(work: () => void): void {
    this.log.atomically(work);
  }

  sync(): Promise<void> {
    return this.log.sync();
  }

  async read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    return this.withoutRemoved(positions, await this.log.read(positions));
  }

  async readUpTo(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]> {
    return this.withoutRemoved(positions, await readUpTo(this.log, positions, maxBytes));
  }

  replay(visit: Visit): Promise<void> {
    return this.log.replay((owner, entry) => {
      if (!this.postponed.has(entry.position)) visit(owner, entry);
    });
  }

  /** A run with a postponed removal is `waiting`, so its entries are listed one by one. */
  replayRuns(visit: (owner: string, run: StoredRun) => void): Promise<void> {
    return this.log.replayRuns!(visit);
  }

  /** It takes no limit, as the entries whose removal is postponed would count against that. */
  entriesBetween(owner: string, first: number, last: number): StoredEntry[] {
    const entries = this.log.entriesBetween?.(owner, first, last) ?? [];
    return entries.filter(({ position }) => !this.postponed.has(position));
  }

  listableUpTo(first: number): number {
    return this.log.listableUpTo?.(first) ?? Infinity;
  }

  close(): Promise<void> {
    for (const one of this.postponed) if (this.postponed.delete(one)) this.log.remove(one);
    return this.log.close();
  }

  private withoutRemoved(
    positions: readonly number[],
    messages: readonly (Message | undefined)[],
  ): (Message | undefined)[] {
    return messages.map((one, index) => (this.postponed.has(positions[index]!) ? undefined : one));
  }
}
