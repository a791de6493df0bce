import { setImmediate } from 'node:timers/promises';
import { type Logger, SerialQueue } from 'warrenmq';
import { isOutOfSpace } from '../files/disk.js';
import type { Folder } from '../files/folder.js';
import { RecordBuffer } from '../files/record-buffer.js';
import type { Manifest } from '../manifest.js';
import type { StorageOptions } from '../options.js';
import type { Appender } from './appender.js';
import { Compaction, CompactionPlanner } from './compaction.js';
import { Indexer } from './indexer.js';
import type { Reader } from './reader.js';
import { type Progress, writeAnnotationsPaced, writeRemovalsPaced } from './records.js';
import { Scrubber } from './scrubber.js';
import { replaceByTombstone, type Segment, type Segments, TOMBSTONE } from './segment.js';
import type { Writer } from './writer.js';

const isDead = (segment: Segment): boolean => segment.entries.live === 0;

/**
 * Gives disk space back: deletes the segments that are dead, and compacts the sparse ones. It also
 * gives the indexer and the scrubber their turns, so that no segment leaves while they work on it.
 */
export class Reclaimer {
  private readonly planner: CompactionPlanner;
  private readonly indexer: Indexer;
  private readonly scrubber: Scrubber;
  /** Segments whose files are yet to be deleted. They must be deleted in order. */
  private readonly retired: Segment[] = [];
  /** The last segment that was deleted before the summaries it needed were written, or 0. */
  private unsummarised = 0;
  /** Starts true, because an earlier run may have left some. */
  private mayHaveTombstones = true;
  private lastPosition = 0;
  private lastBatch = 0;
  /** The last batch that the manifest is known to cover. */
  private recordedBatch = 0;
  private lastWarning: string | undefined;
  private readonly tasks = new SerialQueue();
  private readonly timer: NodeJS.Timeout;
  private stopped = false;

  constructor(
    private readonly folder: Folder,
    private readonly segments: Segments,
    private readonly progress: Progress,
    private readonly appender: Appender,
    private readonly writer: Writer,
    private readonly reader: Reader,
    private readonly manifest: Manifest,
    settings: StorageOptions,
    private readonly logger: Logger,
  ) {
    this.planner = new CompactionPlanner(settings.segmentSize);
    this.indexer = new Indexer(segments, logger);
    this.scrubber = new Scrubber(segments, reader, settings.segmentSize);
    const tick = async (): Promise<void> => {
      await this.runTask(() => this.round());
      if (!this.stopped)
        await this.runTask(() => this.scrubber.round(), 'a segment cannot be checked');
      if (!this.stopped) this.timer.refresh();
    };
    this.timer = setTimeout(tick, settings.reclaimInterval).unref();
  }

  /** Frees space if the log failed on a full disk. The writer is idle meanwhile. */
  async freeSpaceAfter(error: Error): Promise<void> {
    if (!isOutOfSpace(error)) return;
    await this.runTask(() => {
      const { appender } = this;
      if (this.canDeleteEarly(appender.head) && appender.head.entries.count > 0) appender.roll();
      return this.discard(this.sealed().filter((segment) => this.canDeleteEarly(segment)));
    });
  }

  /** Called when a segment has been sealed, and is durable. */
  indexSoon(): void {
    if (!this.stopped) void this.runTask(() => this.indexer.indexBacklog());
  }

  async stop(): Promise<void> {
    this.stopped = true;
    clearTimeout(this.timer);
    await this.runTask(() => this.settleSummaries());
  }

  /** Called last, so that the next start has little to read. */
  indexAll(): Promise<void> {
    return this.runTask(() => this.indexer.indexAll());
  }

  /** Runs a task after the earlier ones. It logs a failure instead of rejecting. */
  private runTask(task: () => Promise<void>, failure = 'space cannot be reclaimed'): Promise<void> {
    return this.tasks.run(task).catch(({ message }: Error) => {
      if (message !== this.lastWarning) this.logger.warn(`${failure}: ${message}`);
      this.lastWarning = message;
    });
  }

  private async round(): Promise<void> {
    await this.deleteRetired();
    await this.indexer.round();
    await this.rollIdleHead();
    await this.dropDead();
    await this.settleSummaries();
    await this.updateManifest();
    for (const run of await this.planner.find(this.sealed())) {
      if (this.stopped) return;
      await this.compact(run);
      await this.deleteRetired();
      await this.indexer.indexBacklog();
    }
    this.lastWarning = undefined;
  }

  /** Records the head's size once the log is idle, and deletes the tombstones that are obsolete. */
  private async updateManifest(): Promise<void> {
    const { folder, manifest, writer } = this;
    const batch = writer.syncedBatch;
    const due = batch === this.lastBatch && batch !== this.recordedBatch;
    this.lastBatch = batch;
    if (!(due || this.mayHaveTombstones) || !(await manifest.save())) return;
    this.recordedBatch = batch;
    if (!this.mayHaveTombstones) return;
    for (const file of await folder.list()) if (file.endsWith(TOMBSTONE)) await folder.remove(file);
    this.mayHaveTombstones = false;
  }

  /** The head cannot be reclaimed, so it is sealed when it is idle and mostly garbage. */
  private async rollIdleHead(): Promise<void> {
    const { appender, progress, writer } = this;
    const idle = progress.nextPosition === this.lastPosition;
    this.lastPosition = progress.nextPosition;
    const { head } = appender;
    if (!idle || !this.planner.isSparse(head, await head.entries.liveBytes())) return;
    if (this.stopped || appender.head !== head || appender.tails.length > 1) return;
    appender.roll();
    writer.wake();
  }

  private async dropDead(): Promise<void> {
    const dead = this.sealed().filter(isDead);
    if (dead.length === 0) return;
    await this.writer.sync();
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
    const { folder, progress, reader, writer } = this;
    const compaction = new Compaction(run);
    const { output } = compaction;
    await writer.sync();
    await this.summariseFor(output.name.to, run);
    await folder.replace(output.file, (file) => compaction.write(file, progress, reader));
    compaction.catchUp();
    this.retire(run, output);
  }

  /**
   * Summarises the segments that have changes stored in segments up to `serial`, except `leaving`.
   */
  private async summariseFor(serial: number, leaving: readonly Segment[]): Promise<void> {
    const exempt = new Set(leaving);
    const amended = this.sealed().filter((one) => one.amendedIn <= serial && !exempt.has(one));
    if (amended.length > 0) await summarise(amended, () => this.writer.sync());
  }

  private async settleSummaries(): Promise<void> {
    if (this.unsummarised > 0) await this.summariseFor(this.unsummarised, []);
    this.unsummarised = 0;
  }

  /** Whether it can be deleted before its removals are durable: none is half of an atomic move. */
  private canDeleteEarly(segment: Segment): boolean {
    return isDead(segment) && segment.movedIn <= this.writer.syncedBatch;
  }

  /**
   * On a full disk nothing can be written until something is deleted, so dead segments go first
   * and summaries follow. A crash in between brings back some removed entries, and loses none.
   */
  private discard(dead: readonly Segment[]): Promise<void> {
    for (const segment of dead) {
      if (segment.tail) this.appender.dropTail(segment.tail);
      this.unsummarised = Math.max(this.unsummarised, segment.name.to);
      this.retire([segment]);
    }
    return this.deleteRetired();
  }

  private retire(run: readonly Segment[], successor?: Segment): void {
    this.segments.retire(run, successor);
    for (const segment of run) {
      segment.entries.unload();
      this.retired.push(segment);
    }
  }

  private async deleteRetired(): Promise<void> {
    const { folder, manifest } = this;
    if (this.retired.length === 0) return;
    await folder.sync();
    // The manifest must not list a file that is gone, and on a full disk it cannot be changed.
    const unlisted = await manifest.save();
    if (!unlisted) this.mayHaveTombstones = true;
    for (let segment = this.retired[0]; segment; segment = this.retired[0]) {
      await (unlisted ? folder.remove(segment.file) : replaceByTombstone(folder, segment.file));
      await folder.sync();
      await folder.remove(segment.summaryFile);
      await folder.remove(segment.indexFile);
      this.retired.shift();
    }
  }

  private sealed(): Segment[] {
    return this.segments.all.slice(0, -1);
  }
}

interface Summary {
  readonly segment: Segment;
  readonly bytes: Buffer;
  readonly amendedIn: number;
}

/**
 * Stores the removals and annotations of these segments in summary files, so that the later
 * segments which hold them can be deleted. A summary may hold only durable changes, or half of an
 * atomic change could survive. So `sync` runs between the snapshots and the writes.
 */
async function summarise(segments: readonly Segment[], sync: () => Promise<void>): Promise<void> {
  const summaries: Summary[] = [];
  try {
    for (const segment of segments) {
      summaries.push(await snapshot(segment));
      await setImmediate();
    }
    await sync();
    for (const { segment, bytes } of summaries) {
      await segment.folder.replace(segment.summaryFile, (file) => file.write([bytes], 0));
    }
    await segments[0]?.folder.sync();
    for (const { segment, bytes } of summaries) segment.summarised = bytes.length > 0;
  } catch (error) {
    for (const { segment, amendedIn } of summaries) {
      segment.amendedIn = Math.min(segment.amendedIn, amendedIn);
    }
    throw error;
  }
}

/** A change made during the snapshot counts as not summarised, even if the snapshot has it. */
async function snapshot(segment: Segment): Promise<Summary> {
  const { amendedIn, entries } = segment;
  segment.amendedIn = Infinity;
  const out = new RecordBuffer(segment.name.salt);
  try {
    await writeRemovalsPaced(out, await entries.removedRanges());
    await writeAnnotationsPaced(out, entries.annotations.byPosition(entries));
  } catch (error) {
    segment.amendedIn = Math.min(segment.amendedIn, amendedIn);
    throw error;
  }
  const bytes = Buffer.concat(out.slice(0));
  out.release(out.size);
  return { segment, bytes, amendedIn };
}
