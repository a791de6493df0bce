import { randomInt } from 'node:crypto';
import { type File, isOutOfSpace } from '../files/disk.js';
import type { Folder } from '../files/folder.js';
import { RecordBuffer } from '../files/record-buffer.js';
import { type Extent, scan } from '../files/scan.js';
import { type DoubleBuffer, WINDOW_SIZE } from '../files/windows.js';
import type { FileSizes } from '../manifest.js';
import { Entries } from './entries.js';
import { IndexFile } from './index-file.js';
import { IndexWriter } from './index-writer.js';
import type { MemoryTable } from './memory-table.js';
import { rebuildTable } from './rebuild.js';

/** What a segment's file name says. */
export interface SegmentName {
  /** Segments are numbered as they are begun. A compacted one spans the numbers of its sources. */
  readonly from: number;
  readonly to: number;
  /** 0, or for a compacted segment more than that of each of its sources. */
  readonly generation: number;
  readonly salt: number;
}

const FILE_NAME = /^(\d{10,})-(\d{10,})-(\d+)-([0-9a-f]{8})\.segment$/;

export function parseSegmentName(file: string): SegmentName | undefined {
  const [, from, to, generation, salt] = FILE_NAME.exec(file) ?? [];
  if (!salt) return undefined;
  return {
    from: Number(from),
    to: Number(to),
    generation: Number(generation),
    salt: Number.parseInt(salt, 16),
  };
}

export const newSegmentName = (from: number, to = from, generation = 0): SegmentName => ({
  from,
  to,
  generation,
  salt: randomInt(2 ** 32),
});

/** Whether `other` is among the sources of the compacted segment `one`. */
export const supersedes = (one: SegmentName, other: SegmentName): boolean =>
  one.generation > other.generation && one.from <= other.from && one.to >= other.to;

/** After a segment could not be read, this passes before it is read whole again. */
const REBUILD_PAUSE_MS = 1000;

/** One file of a log, and the index of its entries. */
export class Segment {
  readonly file: string;
  /** The file with the removals and annotations that later segments held for this one. */
  readonly summaryFile: string;
  readonly indexFile: string;
  readonly entries: Entries;
  /** How much of the file is durable. */
  synced = 0;
  /** The part that is not durable yet, while the segment is being written. */
  tail: Tail | undefined;
  /** Whether it is written past the page cache, as it was begun while a backlog grew unread. */
  uncached = false;
  /** Whether it has a durable summary that is not empty. */
  summarised = false;
  /** The oldest later segment with a change to these entries that is not in the summary yet. */
  amendedIn = Infinity;
  /** The last batch in which one of these entries was removed as a part of an atomic change. */
  movedIn = 0;
  /** Set once the segment has left its log. */
  retired = false;
  /** When all of its records were last known to be intact, or 0. */
  checkedAt = Date.now();
  /** The damage in it that this run has reported. */
  readonly reported: Extent[] = [];
  /** Why its index could not be used, until that has been logged. */
  indexFailure: Error | undefined;
  private failedRebuild: { readonly error: unknown; readonly at: number } | undefined;

  constructor(
    readonly folder: Folder,
    readonly name: SegmentName,
    firstPosition: number,
  ) {
    const serials = [name.from, name.to].map((serial) => String(serial).padStart(10, '0'));
    const stem = [...serials, name.generation, name.salt.toString(16).padStart(8, '0')].join('-');
    this.file = `${stem}.segment`;
    this.summaryFile = `${stem}.summary`;
    this.indexFile = `${stem}.index`;
    this.entries = new Entries(firstPosition, (cause) => this.rebuildTable(cause));
  }

  get size(): number {
    return this.tail ? this.tail.buffer.size : this.synced;
  }

  /** Notes which segment holds a removal or an annotation of one of these entries. */
  amendIn(holder: Segment): void {
    if (holder !== this && holder.name.to < this.amendedIn) this.amendedIn = holder.name.to;
  }

  /**
   * Fills `bytes` from the offset `start`: from the file as far as it is durable, then from memory.
   * `once` says that nobody else will want them, so they need not enter the page cache.
   */
  async read(bytes: Buffer, start: number, once = false): Promise<void> {
    const end = start + bytes.length;
    const split = Math.min(Math.max(this.synced, start), end);
    let at = split - start;
    for (const part of this.tail?.buffer.slice(split, end) ?? []) at += part.copy(bytes, at);
    if (split === start) return;
    const stored = bytes.subarray(0, split - start);
    await this.folder.using(this.file, 'read', (file) =>
      once && this.uncached && file.readUncached
        ? file.readUncached(stored, start)
        : file.read(stored, start),
    );
  }

  /** Reads all of a sealed segment, or of its index, and returns what is not an intact record. */
  findDamage(name = this.file): Promise<Extent[]> {
    return this.folder.using(name, 'read', (file) => {
      const size = name === this.file ? this.synced : file.size();
      return scan(file, size, this.name.salt, () => true);
    });
  }

  /** Returns false if some of these bytes have been reported as damaged before. */
  claimDamage({ start, end }: Extent): boolean {
    if (this.reported.some((known) => known.start < end && start < known.end)) return false;
    this.reported.push({ start, end });
    return true;
  }

  /** Moves its table of entries from memory to the index file. It must be sealed and durable. */
  async writeIndex(haste = 1): Promise<void> {
    const { folder, indexFile, entries } = this;
    const { salt } = this.name;
    let index!: IndexFile;
    await folder.replace(indexFile, async (file) => {
      const writer = new IndexWriter(file, salt, entries.table, entries, haste);
      const overview = await writer.write(this.synced);
      index = new IndexFile(folder, indexFile, salt, overview);
    });
    entries.unload(index);
  }

  /** Other clients wait for this, but it takes a fault of the disk or of an operator to get here. */
  private rebuildTable(cause: Error): MemoryTable {
    const { failedRebuild } = this;
    if (failedRebuild && performance.now() < failedRebuild.at + REBUILD_PAUSE_MS) {
      throw failedRebuild.error;
    }
    try {
      const bytes = Buffer.allocUnsafeSlow(this.synced);
      this.folder.usingSync(this.file, (file) => file.readSync(bytes, 0));
      this.indexFailure = cause;
      this.checkedAt = 0;
      return rebuildTable(bytes, this.name.salt, this.entries);
    } catch (error) {
      this.failedRebuild = { error, at: performance.now() };
      throw error;
    }
  }
}

const MAX_PREALLOCATION = 256 * 1024;
/** A batch is small if at least this many of its size fit in the preallocated space. */
const SMALL_BATCHES = 8;

/** The part of a segment that is not durable yet. It stays in memory until it is. */
export class Tail {
  readonly buffer: RecordBuffer;
  /** The segment's final size, once it has been sealed or its log closed. */
  sealedAt = Infinity;
  private file: File | undefined;
  private written: number;
  /** The file's length, including preallocated zeros. */
  private length: number;
  private readonly preallocation: number;

  constructor(
    readonly segment: Segment,
    segmentSize: number,
  ) {
    this.buffer = new RecordBuffer(segment.name.salt, segment.synced);
    this.written = segment.synced;
    this.length = segment.synced;
    this.preallocation = Math.min(MAX_PREALLOCATION, segmentSize >>> 2);
  }

  /** Writes the segment up to this size. A sealed one is always synced, before the next exists. */
  async flush(size: number, sync: boolean): Promise<void> {
    const { segment, buffer } = this;
    const file = this.file ?? (await this.open());
    if (size > this.written) await this.writeUpTo(size, file);
    this.written = size;
    if (size === segment.synced || !(sync || size === this.sealedAt)) return;
    if (size === this.sealedAt) await file.truncate(size);
    else if (size > this.length && size - segment.synced <= this.preallocation / SMALL_BATCHES) {
      await this.preallocate(file);
    }
    if (buffer.settledSize - size > this.preallocation) await this.syncAndWriteAhead(file);
    else await file.sync();
    segment.synced = size;
    buffer.release(size);
  }

  /**
   * Forgets what was written but not synced. After a failed sync the kernel may have dropped those
   * pages, and a second sync would succeed without them, so the next flush writes them again.
   */
  async rewind(): Promise<void> {
    this.written = this.segment.synced;
    this.length = this.written;
    // If this fails, opening the file cuts it.
    await this.file?.truncate(this.written).catch(() => {});
    this.close();
  }

  close(): void {
    const { file } = this;
    this.file = undefined;
    try {
      file?.close();
    } catch {
      // The descriptor is freed all the same, and only a sync says what is stored.
    }
  }

  private writeUpTo(end: number, file: File): Promise<void> {
    const { written } = this;
    const parts = this.buffer.slice(written, end);
    // Preallocated zeros are in the page cache, and no block may be written both ways.
    const isDirect = this.segment.uncached && this.length <= written;
    return isDirect && file.writeUncached
      ? file.writeUncached(parts, written)
      : file.write(parts, written);
  }

  /**
   * Writes the next batch's first records during the sync. Either call may be the one that reports
   * a failed writeback, so both must succeed, and both must end before the file is closed.
   */
  private async syncAndWriteAhead(file: File): Promise<void> {
    const end = this.buffer.settledSize;
    const calls = [file.sync(), this.writeUpTo(end, file)];
    await Promise.allSettled(calls);
    await Promise.all(calls);
    this.written = end;
  }

  /** Grows the file in steps, because a sync is a third faster if the length has not changed. */
  private async preallocate(file: File): Promise<void> {
    this.length = this.written + this.preallocation;
    await file.write([Buffer.alloc(this.preallocation)], this.written).catch((error) => {
      if (!isOutOfSpace(error)) throw error;
    });
  }

  private async open(): Promise<File> {
    const { folder, file: name, synced } = this.segment;
    this.file = folder.open(name, synced === 0 ? 'create' : 'update');
    await (synced === 0 ? folder.sync() : this.file.truncate(synced));
    return this.file;
  }
}

/** The records of the slots `[from, to)` of a segment. `data[0]` lies at `base` in its file. */
export interface Window {
  readonly data: Buffer;
  readonly base: number;
  readonly from: number;
  readonly to: number;
}

/** Reads one turn's worth of records, starting with the first live one at or after `slot`. */
export async function readWindow(
  segment: Segment,
  buffers: DoubleBuffer,
  slot: number,
  stop: number,
  isLive = (one: number): boolean => segment.entries.isLive(one),
): Promise<Window | undefined> {
  const { entries } = segment;
  let from = slot;
  while (from < stop && !isLive(from)) from++;
  if (from >= stop) return undefined;
  const base = entries.offsetAt(from);
  let last = from;
  for (let next = from + 1; next < stop && entries.offsetAt(next) < base + WINDOW_SIZE; next++) {
    if (isLive(next)) last = next;
  }
  const data = buffers.next(entries.limitAt(last) - base);
  await segment.read(data, base);
  return { data, base, from, to: last + 1 };
}

/** Ends the name of an empty file that stands for a deleted segment, which the manifest still lists. */
export const TOMBSTONE = '.deleted';

export const tombstoneOf = (segmentFile: string): string =>
  segmentFile.replace(/\.segment$/, TOMBSTONE);

/** Deletes a segment without needing free space, and leaves proof that it was on purpose. */
export async function replaceByTombstone(folder: Folder, file: string): Promise<void> {
  const tombstone = tombstoneOf(file);
  // An earlier attempt may have got half-way.
  if (await folder.has(file)) {
    await folder.rename(file, tombstone).catch(async (error) => {
      // Even a rename can need a block, so free the file's own blocks first.
      if (!isOutOfSpace(error)) throw error;
      await folder.makeEmpty(file);
      await folder.rename(file, tombstone);
    });
  }
  await folder.sync();
  if (await folder.has(tombstone)) await folder.makeEmpty(tombstone);
}

/** The segments of a log, oldest first, which is also the order of their positions. */
export class Segments {
  readonly all: Segment[] = [];

  /** The only segment that can have this position. */
  covering(position: number): Segment | undefined {
    return this.all[this.rank(position) - 1];
  }

  /** The first segment with an entry, live or not, at this position or a later one. */
  reaching(position: number): Segment | undefined {
    for (let index = Math.max(this.rank(position) - 1, 0); index < this.all.length; index++) {
      if (position <= this.all[index]!.entries.last) return this.all[index];
    }
    return undefined;
  }

  /** The last position of `count` segments, from the one that covers this position on. */
  endOfRun(position: number, count: number): number {
    const next = this.all[Math.max(this.rank(position) - 1, 0) + count];
    return next ? next.entries.first - 1 : Infinity;
  }

  /** Removes a run of neighbours, and puts their successor, if there is one, in their place. */
  retire(run: readonly Segment[], successor?: Segment): void {
    this.all.splice(this.all.indexOf(run[0]!), run.length, ...(successor ? [successor] : []));
    for (const segment of run) segment.retired = true;
  }

  /** What the manifest may list. A summary can shrink when it is replaced, but not to nothing. */
  durableFiles(): FileSizes {
    const sizes: FileSizes = {};
    for (const { file, synced, summaryFile, summarised } of this.all) {
      if (synced > 0) sizes[file] = synced;
      if (summarised) sizes[summaryFile] = 1;
    }
    return sizes;
  }

  /** How many segments start at or below this position. */
  private rank(position: number): number {
    let low = 0;
    for (let high = this.all.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.all[middle]!.entries.first <= position) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
