import type { File } from '../files/disk.js';
import { setUint32, setUint48 } from '../files/framing.js';
import { RecordBuffer } from '../files/record-buffer.js';
import { Run } from './entry-table.js';
import {
  FOOTER,
  hasGaps,
  INDEX_VERSION,
  type Outline,
  OVERVIEW,
  type Overview,
  RUNS,
  SLOTS,
  SLOTS_PER_BLOCK,
  TOTALS,
  writeRows,
  writeTotals,
} from './index-records.js';
import type { MemoryTable } from './memory-table.js';
import { writeRemovals } from './records.js';

/** A block of runs ends once it has this many bytes. */
const RUN_BLOCK_BYTES = 8 * 1024;
/** Other work gets a turn after this many bytes. */
const WRITE_BYTES = 192 * 1024;

/**
 * Writes the index of a sealed segment. It holds only what the segment's file does, and nothing
 * that has happened since. So it is as durable as the segment, and can always be made again.
 */
export class IndexWriter {
  private readonly out: RecordBuffer;
  private written = 0;

  constructor(
    private readonly file: File,
    salt: number,
    private readonly table: MemoryTable,
    private readonly outline: Outline,
    /** How many times the usual bytes it writes in a turn. */
    private readonly haste: number,
  ) {
    this.out = new RecordBuffer(salt);
  }

  async write(segmentSize: number): Promise<Overview> {
    const { out } = this;
    const { count, transient, first, last, start, end } = this.outline;
    const slotPositions = await this.writeSlots();
    const runs = await this.writeRuns();
    const amendmentsOffset = out.size;
    await this.writeAmendments();
    const overview: Overview = {
      version: INDEX_VERSION,
      segmentSize,
      ...{ count, transient, first, last, start, end },
      slotPositions,
      ...runs,
      amendmentsOffset,
    };
    const overviewOffset = out.size;
    const json = Buffer.from(JSON.stringify(overview));
    out.begin(OVERVIEW, json.length);
    out.at += json.copy(out.data, out.at);
    out.begin(FOOTER, 6);
    setUint48(out.data, out.at, overviewOffset);
    out.at += 6;
    await this.flush();
    return overview;
  }

  /** The entries by slot, for reading their messages. */
  private async writeSlots(): Promise<number[]> {
    const { out, table } = this;
    const gaps = hasGaps(this.outline);
    const width = gaps ? 10 : 4;
    const firstPositions: number[] = [];
    for (let from = 0; from < table.count; from += SLOTS_PER_BLOCK) {
      const to = Math.min(from + SLOTS_PER_BLOCK, table.count);
      if (gaps) firstPositions.push(table.positionAt(from));
      out.begin(SLOTS, (to - from) * width);
      for (let slot = from; slot < to; slot++, out.at += width) {
        setUint32(out.data, out.at, table.offsetAt(slot));
        if (gaps) setUint48(out.data, out.at + 4, table.positionAt(slot));
      }
      if (this.isDue) await this.flush();
    }
    return firstPositions;
  }

  /** The entries by owner, so that a queue reads no more than its own. Then their totals. */
  private async writeRuns(): Promise<Pick<Overview, 'runOwners' | 'runPositions' | 'runOffsets'>> {
    const { out } = this;
    const gaps = hasGaps(this.outline);
    const [runOwners, runPositions, runOffsets]: [string[], number[], number[]] = [[], [], []];
    // Gathered as bytes: an object for each of thousands of owners would live to be old garbage.
    const totals = new RecordBuffer(0);
    for (const rows of this.table.allRows()) {
      const run = new Run(rows.owner);
      rows.visit((row) => run.add(row));
      if (out.size - (runOffsets.at(-1) ?? -Infinity) >= RUN_BLOCK_BYTES) {
        if (this.isDue) await this.flush();
        runOwners.push(run.owner);
        runPositions.push(run.first);
        runOffsets.push(out.size);
        out.begin(RUNS, 0);
      }
      writeTotals(out, run);
      writeTotals(totals, run);
      totals.reserve(6);
      setUint48(totals.data, totals.at, out.size);
      totals.at += 6;
      writeRows(out, run, rows, gaps);
    }
    runOffsets.push(out.size);
    out.begin(TOTALS, totals.size);
    for (const part of totals.slice(0)) out.at += part.copy(out.data, out.at);
    totals.release(totals.size);
    return { runOwners, runPositions, runOffsets };
  }

  /** A start removes the transient entries, so they are listed among the segment's own removals. */
  private async writeAmendments(): Promise<void> {
    const { out, table } = this;
    const ranges: number[] = [];
    for (let slot = 0; this.outline.transient > 0 && slot < table.count; slot++) {
      if (!table.isTransient(slot)) continue;
      ranges.push(table.positionAt(slot));
      while (slot + 1 < table.count && table.isTransient(slot + 1)) slot++;
      ranges.push(table.positionAt(slot));
    }
    writeRemovals(out, ranges);
    const { amendments } = table;
    out.reserve(amendments.length);
    out.at += amendments.copy(out.data, out.at);
  }

  private get isDue(): boolean {
    return this.out.size - this.written >= WRITE_BYTES * this.haste;
  }

  private async flush(): Promise<void> {
    const { out } = this;
    out.end();
    await this.file.write(out.slice(this.written), this.written);
    this.written = out.size;
    out.release(out.size);
  }
}
