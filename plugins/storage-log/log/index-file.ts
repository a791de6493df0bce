import { firstIndexWhere } from 'warrenmq';
import type { Folder } from '../files/folder.js';
import { getUint32, getUint48, HEADER, isIntact, kindOf, lengthOf } from '../files/framing.js';
import type { EntryTable, Rows, Run } from './entry-table.js';
import {
  FOOTER,
  hasGaps,
  INDEX_VERSION,
  OVERVIEW,
  type Overview,
  RUNS,
  readRows,
  readTotals,
  rowsLength,
  SLOTS,
  SLOTS_PER_BLOCK,
  TOTALS,
  totalsEnd,
} from './index-records.js';

const FOOTER_LENGTH = HEADER + 6;
export const CACHED_BLOCKS = 256;

/** One block of an index, in a buffer that is reused. */
interface Cached {
  data: Buffer;
  index: IndexFile | undefined;
  number: number;
}

/** The blocks of slots that were read last, by all logs. The oldest makes room for the next. */
const slotCache: Cached[] = [];
let nextEvicted = 0;
const lastRunBlock: Cached = { data: Buffer.alloc(0), index: undefined, number: 0 };

/**
 * The entries of a sealed segment, read from its index file a block at a time. The reads are
 * synchronous, like page faults: each is a few kilobytes, and serves a thousand entries. Every
 * method throws if the file is missing or damaged.
 */
export class IndexFile implements EntryTable {
  private readonly slotWidth: number;
  private slotBlocks: (Buffer | undefined)[] | undefined;

  constructor(
    private readonly folder: Folder,
    private readonly file: string,
    private readonly salt: number,
    readonly overview: Overview,
  ) {
    this.slotWidth = hasGaps(overview) ? 10 : 4;
    // Thousands of blocks name the same few owners, which can share their strings.
    for (const [at, owner] of overview.runOwners.entries()) {
      if (owner === overview.runOwners[at - 1])
        overview.runOwners[at] = overview.runOwners[at - 1]!;
    }
  }

  /** Returns the index, and the records of its segment that are not messages. */
  static open(folder: Folder, file: string, salt: number): [IndexFile, amendments: Buffer] {
    return folder.usingSync(file, (opened) => {
      const read = (start: number, end: number): Buffer => {
        if (start < 0 || end < start) throw new Error('it is cut short');
        const data = Buffer.allocUnsafe(end - start);
        opened.readSync(data, start);
        return data;
      };
      const footerOffset = opened.size() - FOOTER_LENGTH;
      const footer = read(footerOffset, footerOffset + FOOTER_LENGTH);
      verify(footer, FOOTER_LENGTH, FOOTER, salt);
      const overviewOffset = getUint48(footer, HEADER);
      const json = read(overviewOffset, footerOffset);
      verify(json, json.length, OVERVIEW, salt);
      const overview: Overview = JSON.parse(json.toString('utf8', HEADER));
      if (overview.version !== INDEX_VERSION) throw new Error('it is of another version');
      const index = new IndexFile(folder, file, salt, overview);
      return [index, read(overview.amendmentsOffset, overviewOffset)];
    });
  }

  positionAt(slot: number): number {
    return getUint48(this.slotBlockOf(slot), this.placeOf(slot) + 4);
  }

  offsetAt(slot: number): number {
    return getUint32(this.slotBlockOf(slot), this.placeOf(slot));
  }

  slotFrom(position: number): number {
    const { slotPositions, count } = this.overview;
    const block = firstIndexWhere(slotPositions.length, (at) => slotPositions[at]! > position) - 1;
    const from = block * SLOTS_PER_BLOCK;
    const length = Math.min(SLOTS_PER_BLOCK, count - from);
    const data = this.slotBlockOf(from);
    const isReached = (at: number): boolean => getUint48(data, this.placeOf(at) + 4) >= position;
    return from + firstIndexWhere(length, isReached);
  }

  *allRows(): Iterable<Rows> {
    const { runOffsets, amendmentsOffset } = this.overview;
    const start = runOffsets.at(-1)!;
    const data = Buffer.allocUnsafe(amendmentsOffset - start);
    this.read(data, start, data.length, TOTALS);
    let block = 0;
    for (let at = HEADER; at < data.length; at = totalsEnd(data, at) + 6) {
      const rowsOffset = getUint48(data, totalsEnd(data, at));
      while (runOffsets[block + 1]! <= rowsOffset) block++;
      yield this.rowsAt(readTotals(data, at), block, rowsOffset - runOffsets[block]!);
    }
  }

  *rowsOf(owner: string, first: number, last: number): Iterable<Rows> {
    const { runOwners, runPositions, runOffsets } = this.overview;
    const blocksUpTo = (position: number): number =>
      firstIndexWhere(runOwners.length, (at) =>
        runOwners[at] === owner ? runPositions[at]! > position : runOwners[at]! > owner,
      );
    const gaps = hasGaps(this.overview);
    const stop = blocksUpTo(last);
    for (let block = Math.max(blocksUpTo(first) - 1, 0); block < stop; block++) {
      for (let at = HEADER; at < runOffsets[block + 1]! - runOffsets[block]!; ) {
        const data = this.runBlock(block);
        const run = readTotals(data, at);
        const start = totalsEnd(data, at);
        at = start + rowsLength(run, gaps);
        if (run.owner > owner) return;
        if (run.owner !== owner || run.last < first || run.first > last) continue;
        yield this.rowsAt(run, block, start);
      }
    }
  }

  private rowsAt(totals: Run, block: number, start: number): Rows {
    return {
      owner: totals.owner,
      totals,
      visit: (visitor) => readRows(this.runBlock(block), start, totals, this.overview, visitor),
    };
  }

  /** Where a slot lies within its block. */
  private placeOf(slot: number): number {
    return HEADER + (slot % SLOTS_PER_BLOCK) * this.slotWidth;
  }

  private slotBlockOf(slot: number): Buffer {
    const number = (slot / SLOTS_PER_BLOCK) | 0;
    return this.slotBlocks?.[number] ?? this.loadSlotBlock(number);
  }

  private loadSlotBlock(number: number): Buffer {
    const { slotWidth } = this;
    const { count } = this.overview;
    nextEvicted = (nextEvicted + 1) % CACHED_BLOCKS;
    slotCache[nextEvicted] ??= { data: Buffer.alloc(0), index: undefined, number: 0 };
    const cached = slotCache[nextEvicted]!;
    if (cached.index) cached.index.slotBlocks![cached.number] = undefined;
    const length = HEADER + Math.min(SLOTS_PER_BLOCK, count - number * SLOTS_PER_BLOCK) * slotWidth;
    this.fill(cached, number, number * (HEADER + SLOTS_PER_BLOCK * slotWidth), length, SLOTS);
    this.slotBlocks ??= new Array(Math.ceil(count / SLOTS_PER_BLOCK));
    this.slotBlocks[number] = cached.data;
    return cached.data;
  }

  private runBlock(number: number): Buffer {
    if (lastRunBlock.index !== this || lastRunBlock.number !== number) {
      const { runOffsets } = this.overview;
      const start = runOffsets[number]!;
      this.fill(lastRunBlock, number, start, runOffsets[number + 1]! - start, RUNS);
    }
    return lastRunBlock.data;
  }

  private fill(cached: Cached, number: number, offset: number, length: number, kind: number): void {
    cached.index = undefined;
    if (cached.data.length < length) cached.data = Buffer.allocUnsafeSlow(length);
    this.read(cached.data, offset, length, kind);
    cached.index = this;
    cached.number = number;
  }

  private read(data: Buffer, offset: number, length: number, kind: number): void {
    this.folder.usingSync(this.file, (file) => file.readSync(data.subarray(0, length), offset));
    verify(data, length, kind, this.salt);
  }
}

function verify(data: Buffer, length: number, kind: number, salt: number): void {
  const fits = length >= HEADER && lengthOf(data, 0) === length && kindOf(data, 0) === kind;
  if (!fits || !isIntact(data, 0, salt)) throw new Error('it is damaged');
}
