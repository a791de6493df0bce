import type { Logger } from 'warrenmq';
import { isOutOfSpace } from '../files/disk.js';
import type { Folder } from '../files/folder.js';
import type { Manifest } from '../manifest.js';
import type { Appender } from './appender.js';
import { Compaction } from './compaction.js';
import type { Reader } from './reader.js';
import type { Progress } from './records.js';
import type { Segment } from './segment.js';
import type { Segments } from './segments.js';
import type { Settings } from './settings.js';
import { SparseRuns } from './sparse.js';
import { summarise } from './summaries.js';
import { replaceByTombstone, TOMBSTONE } from './tombstones.js';
import type { Writer } from './writer.js';

interface LogParts {
  readonly folder: Folder;
  readonly segments: Segments;
  readonly progress: Progress;
  readonly appender: Appender;
  readonly writer: Writer;
  readonly reader: Reader;
  readonly manifest: Manifest;
}

const isDead = (segment: Segment): boolean => segment.entries.live === 0;

/** Gives disk space back: deletes the segments that are dead, and compacts the sparse ones. */
export class Reclaimer {
  private readonly sparse: SparseRuns;
  /** Segments whose files are yet to be deleted. One may only go after those before it. */
  private readonly retired: Segment[] = [];
  /** The last segment that went without the summaries that it called for, or 0. */
  private unsummarised = 0;
  /** At first it is not known whether an earlier run has left any. */
  private mayHaveTombstones = true;
  private lastPosition = 0;
  private lastBatch = 0;
  /** The last batch that the manifest is known to cover. */
  private recordedBatch = 0;
  private lastComplaint: string | undefined;
  private work: Promise<void> = Promise.resolve();
  private readonly timer: NodeJS.Timeout;
  private stopped = false;

  constructor(
    private readonly log: LogParts,
    settings: Settings,
    private readonly logger: Logger,
  ) {
    this.sparse = new SparseRuns(settings.segmentSize);
    const tick = async (): Promise<void> => {
      await this.inTurn(() => this.round());
      if (!this.stopped) this.timer.refresh();
    };
    this.timer = setTimeout(tick, settings.reclaimInterval).unref();
  }

  /** Makes room, if a lack of it is why the log failed. The writer is idle meanwhile. */
  async relieve(error: Error): Promise<void> {
    if (!isOutOfSpace(error)) return;
    await this.inTurn(() => {
      const { appender } = this.log;
      if (this.isExpendable(appender.head) && appender.head.entries.count > 0) appender.roll();
      return this.discard(this.sealed().filter((segment) => this.isExpendable(segment)));
    });
  }

  async stop(): Promise<void> {
    this.stopped = true;
    clearTimeout(this.timer);
    await this.inTurn(() => this.settleSummaries());
  }

  private inTurn(task: () => Promise<void>): Promise<void> {
    this.work = this.work.then(task).catch(({ message }: Error) => {
      if (message !== this.lastComplaint) this.logger.warn(`space cannot be reclaimed: ${message}`);
      this.lastComplaint = message;
    });
    return this.work;
  }

  private async round(): Promise<void> {
    await this.deleteRetired();
    this.rollIdleHead();
    await this.dropDead();
    await this.settleSummaries();
    await this.updateManifest();
    for (const run of await this.sparse.find(this.sealed())) {
      if (this.stopped) return;
      await this.compact(run);
      await this.deleteRetired();
    }
    this.lastComplaint = undefined;
  }

  /** Records the head's size once the log is quiet, and deletes the tombstones, which ends their job. */
  private async updateManifest(): Promise<void> {
    const { folder, manifest, writer } = this.log;
    const batch = writer.syncedBatch;
    const due = batch === this.lastBatch && batch !== this.recordedBatch;
    this.lastBatch = batch;
    if (!(due || this.mayHaveTombstones) || !(await manifest.save())) return;
    this.recordedBatch = batch;
    if (!this.mayHaveTombstones) return;
    for (const file of await folder.list()) if (file.endsWith(TOMBSTONE)) await folder.remove(file);
    this.mayHaveTombstones = false;
  }

  /** The head cannot be reclaimed, so one that is mostly garbage is sealed once it is left alone. */
  private rollIdleHead(): void {
    const { appender, progress, writer } = this.log;
    const idle = progress.nextPosition === this.lastPosition;
    this.lastPosition = progress.nextPosition;
    if (!idle || appender.tails.length > 1 || !this.sparse.isSparse(appender.head)) return;
    appender.roll();
    writer.wake();
  }

  private async dropDead(): Promise<void> {
    const dead = this.sealed().filter(isDead);
    if (dead.length === 0) return;
    await this.log.writer.sync();
    try {
      await this.summariseFor(dead.at(-1)!.name.to, dead);
    } catch (error) {
      if (!isOutOfSpace(error as Error)) throw error;
      return this.discard(dead);
    }
    for (const segment of dead) this.retire([segment]);
    await this.deleteRetired();
  }

  private async compact(run: readonly Segment[]): Promise<void> {
    const { folder, progress, reader, writer } = this.log;
    const compaction = new Compaction(run);
    const { output } = compaction;
    await writer.sync();
    await this.summariseFor(output.name.to, run);
    await folder.replace(output.file, (file) => compaction.write(file, progress, reader));
    compaction.catchUp();
    this.retire(run, output);
  }

  /** Saves what the segments up to this one say of older entries, except those that are `going`. */
  private async summariseFor(serial: number, going: readonly Segment[]): Promise<void> {
    const exempt = new Set(going);
    const amended = this.sealed().filter((one) => one.amendedIn <= serial && !exempt.has(one));
    if (amended.length > 0) await summarise(amended, () => this.log.writer.sync());
  }

  private async settleSummaries(): Promise<void> {
    if (this.unsummarised > 0) await this.summariseFor(this.unsummarised, []);
    this.unsummarised = 0;
  }

  /** Whether it can go before its removals are durable: none of them is half of a move. */
  private isExpendable(segment: Segment): boolean {
    return isDead(segment) && segment.movedIn <= this.log.writer.syncedBatch;
  }

  /**
   * On a full disk nothing can be written until something is deleted, so dead segments go first
   * and summaries follow. A crash in between brings back some removed entries, and loses none.
   */
  private discard(dead: readonly Segment[]): Promise<void> {
    for (const segment of dead) {
      if (segment.tail) this.log.appender.dropTail(segment.tail);
      this.unsummarised = Math.max(this.unsummarised, segment.name.to);
      this.retire([segment]);
    }
    return this.deleteRetired();
  }

  private retire(run: readonly Segment[], successor?: Segment): void {
    this.log.segments.retire(run, successor);
    for (const segment of run) this.retired.push(segment);
  }

  private async deleteRetired(): Promise<void> {
    const { folder, manifest } = this.log;
    if (this.retired.length === 0) return;
    await folder.sync();
    // The manifest must not list a file that is gone, and on a full disk it cannot be changed.
    const unlisted = await manifest.save();
    if (!unlisted) this.mayHaveTombstones = true;
    for (let segment = this.retired[0]; segment; segment = this.retired[0]) {
      await (unlisted ? folder.remove(segment.file) : replaceByTombstone(folder, segment.file));
      await folder.sync();
      await folder.remove(segment.summaryFile);
      this.retired.shift();
    }
  }

  private sealed(): Segment[] {
    return this.log.segments.all.slice(0, -1);
  }
}
