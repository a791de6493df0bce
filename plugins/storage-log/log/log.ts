import type { Log, LogEvents, Logger, Memory, Message, StoredEntry, StoredRun } from 'warrenmq';
import type { Folder } from '../files/folder.js';
import type { Quarantine } from '../files/quarantine.js';
import type { Manifest } from '../manifest.js';
import type { StorageOptions } from '../options.js';
import type { FileStreams } from '../stream/streams.js';
import { Appender } from './appender.js';
import { Reader } from './reader.js';
import { Reclaimer } from './reclaimer.js';
import { type Recovered, recover } from './recovery.js';
import { replay, replayRuns, segmentsBetween } from './replay.js';
import { Writer } from './writer.js';

const RETRY_DELAY_MS = 1000;
/** A listing reads the index of each segment that it spans, and other clients wait meanwhile. */
const MAX_LISTED_SEGMENTS = 32;

/** What the logs of one storage share. */
export interface SharedByLogs {
  readonly settings: StorageOptions;
  readonly quarantine: Quarantine;
  readonly logger: Logger;
  readonly memory: Memory;
  readonly manifest: Manifest;
  /** The path of the file that asks for entries without an owner to be kept, if it is there. */
  readonly keepOrphans: string | undefined;
}

/** A log that is a directory of segment files. */
export class SegmentedLog implements Log {
  readonly epoch: number;
  readonly keepOrphans: string | undefined;
  readonly streams: readonly string[];
  private readonly appender: Appender;
  private readonly writer: Writer;
  private readonly reader: Reader;
  private readonly reclaimer: Reclaimer;
  private readonly logger: Logger;
  /** The first position since the log was opened. */
  private readonly openedAt: number;
  /** Changes whose entries could not be looked up, as neither index nor segment could be read. */
  private readonly unapplied: (() => void)[] = [];
  private retry: NodeJS.Timeout | undefined;

  private constructor(
    folder: Folder,
    private readonly state: Recovered,
    private readonly streamFiles: FileStreams,
    events: LogEvents,
    { settings, quarantine, logger, memory, manifest, keepOrphans }: SharedByLogs,
  ) {
    const { segments, progress } = state;
    this.epoch = progress.epoch;
    this.openedAt = progress.nextPosition;
    this.logger = logger;
    this.streams = streamFiles.names;
    this.keepOrphans =
      keepOrphans && `the catalog was salvaged; to drop them, delete ${keepOrphans} and restart`;
    this.appender = new Appender(folder, state, settings);
    this.writer = new Writer(
      this.appender,
      settings,
      events,
      memory,
      (error) => this.reclaimer.freeSpaceAfter(error),
      () => {
        this.reclaimer.indexSoon();
        return manifest.save();
      },
    );
    this.reader = new Reader(segments, quarantine, (position) => this.remove(position));
    this.reclaimer = new Reclaimer(
      folder,
      segments,
      progress,
      this.appender,
      this.writer,
      this.reader,
      manifest,
      settings,
      logger,
    );
  }

  static async open(
    folder: Folder,
    streams: FileStreams,
    events: LogEvents,
    shared: SharedByLogs,
  ): Promise<Log> {
    await folder.create();
    const { manifest, quarantine } = shared;
    const state = await recover(folder, manifest.sizesIn(folder.name), quarantine);
    manifest.track(folder.name, () => state.segments.durableFiles());
    const log = new SegmentedLog(folder, state, streams, events, shared);
    // The first checkpoint records the epoch, and that the log is open. A failure has been reported
    // to `events`, and is ignored here so that consumers can drain a full disk.
    log.appender.touch();
    await log.sync().catch(() => {});
    await manifest.save();
    return log;
  }

  append(owner: string, message: Message, durable: boolean, deadline: number): number {
    const position = this.appender.append(owner, message, durable, deadline);
    this.writer.wake();
    this.writer.checkCongestion();
    return position;
  }

  annotate(position: number, deliveries: number, notBefore: number): void {
    try {
      this.appender.annotate(position, deliveries, notBefore);
    } catch (error) {
      this.retryLater(() => this.annotate(position, deliveries, notBefore), error as Error);
    }
    this.writer.wake();
  }

  deliveriesOf(position: number): number {
    const entries = this.state.segments.covering(position)?.entries;
    const slot = entries?.find(position) ?? -1;
    return slot < 0 ? 0 : (entries!.annotations.at(slot)?.deliveries ?? 0);
  }

  remove(position: number): void {
    try {
      this.appender.remove(position);
    } catch (error) {
      // The record needs only the position, and may be a part of an atomic change.
      this.appender.recordRemoval(this.state.segments.covering(position)!, position);
      this.retryLater(() => this.remove(position), error as Error);
    }
    this.writer.wake();
  }

  atomically(work: () => void): void {
    this.appender.atomically(work);
  }

  sync(): Promise<void> {
    return this.writer.sync();
  }

  async read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    this.appender.completeRecords();
    return this.reader.read(positions);
  }

  async readUpTo(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]> {
    this.appender.completeRecords();
    return this.read(positions.slice(0, this.reader.countFitting(positions, maxBytes)));
  }

  replay(visit: (owner: string, entry: StoredEntry) => void): Promise<void> {
    const { nextPosition: stop, doubtfulBelow } = this.state.progress;
    this.appender.completeRecords();
    return replay(this.state.segments, this.reader, { visit, stop, doubtfulBelow });
  }

  replayRuns(visit: (owner: string, run: StoredRun) => void): Promise<void> {
    const { segments, progress } = this.state;
    this.appender.completeRecords();
    return replayRuns(segments, this.openedAt, progress.nextPosition, visit);
  }

  entriesBetween(owner: string, first: number, last: number, limit = Infinity): StoredEntry[] {
    const { segments, progress } = this.state;
    const found: StoredEntry[] = [];
    this.appender.completeRecords();
    for (const { entries } of segmentsBetween(segments, first, last)) {
      entries.visit(
        owner,
        first,
        last,
        ({ slot, position, bodySize, priority, deadline, transient }) => {
          if (found.length >= limit) return;
          const annotation = entries.annotations.at(slot);
          found.push({
            position,
            bodySize,
            priority,
            deadline,
            deliveries: annotation?.deliveries ?? 0,
            notBefore: annotation?.notBefore ?? 0,
            doubtful: position < progress.doubtfulBelow,
            transient: transient || undefined,
          });
        },
      );
      if (found.length >= limit) break;
    }
    return found;
  }

  listableUpTo(first: number): number {
    return this.state.segments.endOfRun(first, MAX_LISTED_SEGMENTS);
  }

  removeBetween(owner: string, first: number, last: number): number {
    let removed = 0;
    this.appender.completeRecords();
    for (const segment of segmentsBetween(this.state.segments, first, last)) {
      const { entries } = segment;
      entries.visit(owner, first, last, ({ slot, position, transient }) => {
        removed++;
        if (segment.tail) return this.appender.remove(position);
        entries.removeAt(slot);
        if (!transient) this.appender.recordRemoval(segment, position);
      });
    }
    this.writer.wake();
    return removed;
  }

  async close(): Promise<void> {
    clearTimeout(this.retry);
    await this.reclaimer.stop();
    await this.streamFiles.close().finally(() => this.writer.close());
    await this.reclaimer.indexAll();
  }

  private retryLater(change: () => void, { message }: Error): void {
    if (this.unapplied.push(change) > 1) return;
    this.logger.error(`the entries of a segment cannot be looked up: ${message}`);
    this.retry = setTimeout(() => {
      for (const again of this.unapplied.splice(0)) again();
    }, RETRY_DELAY_MS).unref();
  }
}
