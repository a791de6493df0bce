import { randomInt } from 'node:crypto';
import type { Folder } from '../files/folder.js';
import type { DoubleBuffer } from '../files/windows.js';
import { Entries } from './entries.js';
import type { Tail } from './tail.js';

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

/** One file of a log, and the index of its entries. */
export class Segment {
  readonly file: string;
  /** The file that sums up the removals and annotations which later segments held for this one. */
  readonly summaryFile: string;
  readonly entries: Entries;
  /** How much of the file is durable. */
  synced = 0;
  /** The rest of it, for as long as the segment is being written. */
  tail: Tail | undefined;
  /** Whether it has a durable summary that is not empty. */
  summarised = false;
  /** The oldest later segment that holds a change to these entries which no summary has. */
  amendedIn = Infinity;
  /** The last batch in which one of these entries was removed as a part of an atomic change. */
  movedIn = 0;
  /** Set once the segment has left its log. */
  retired = false;

  constructor(
    readonly folder: Folder,
    readonly name: SegmentName,
    firstPosition: number,
  ) {
    const serials = [name.from, name.to].map((serial) => String(serial).padStart(10, '0'));
    const stem = [...serials, name.generation, name.salt.toString(16).padStart(8, '0')].join('-');
    this.file = `${stem}.segment`;
    this.summaryFile = `${stem}.summary`;
    this.entries = new Entries(firstPosition);
  }

  get size(): number {
    return this.tail ? this.tail.buffer.size : this.synced;
  }

  /** Notes which segment holds a removal or an annotation of one of these entries. */
  amendIn(holder: Segment): void {
    if (holder !== this && holder.name.to < this.amendedIn) this.amendedIn = holder.name.to;
  }

  /** A copy of the bytes `[start, end)`, from the file as far as it is durable, then from memory. */
  async read(start: number, end: number, space?: DoubleBuffer): Promise<Buffer> {
    const bytes = space?.next(end - start) ?? Buffer.allocUnsafeSlow(end - start);
    const split = Math.min(Math.max(this.synced, start), end);
    let at = split - start;
    for (const part of this.tail?.buffer.slice(split, end) ?? []) at += part.copy(bytes, at);
    if (split > start) {
      const stored = bytes.subarray(0, split - start);
      await this.folder.using(this.file, 'read', (file) => file.read(stored, start));
    }
    return bytes;
  }
}
