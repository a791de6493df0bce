import { copyBytes } from 'warrenmq';
import type { File } from '../files/disk.js';
import { HEADER } from '../files/framing.js';
import { RecordBuffer } from '../files/record-buffer.js';
import { DoubleBuffer } from '../files/windows.js';
import type { Annotations } from './annotations.js';
import {
  addEntry,
  findTarget,
  firstTarget,
  isIntactMessage,
  nextTarget,
} from './message-record.js';
import type { Reader } from './reader.js';
import {
  ANNOTATION,
  Ending,
  MESSAGE,
  type Progress,
  writeAnnotationsPaced,
  writeCheckpoint,
} from './records.js';
import { newSegmentName, readWindow, Segment, type Window } from './segment.js';
import { SlotSet } from './slot-set.js';

/** How many rounds a segment must stay sparse. One that is being drained is dead before that. */
const MIN_SPARSE_ROUNDS = 3;

interface Measure {
  readonly live: number;
  readonly liveBytes: number;
  /** The round in which it was first found to be sparse. */
  readonly sparseSince: number;
}

/** Chooses the segments that are worth compacting. */
export class CompactionPlanner {
  private readonly measures = new WeakMap<Segment, Measure>();
  private round = 0;

  constructor(private readonly segmentSize: number) {}

  /** Runs of neighbours that are mostly garbage or very small, each of which fits in a segment. */
  async find(sealed: readonly Segment[]): Promise<Segment[][]> {
    const runs: Segment[][] = [[]];
    let bytes = 0;
    this.round++;
    for (const segment of sealed) {
      const { liveBytes } = await this.measure(segment);
      const joins = this.staysSparse(segment) || segment.size < this.segmentSize / 16;
      if (!joins || bytes + liveBytes > this.segmentSize) {
        runs.push([]);
        bytes = 0;
      }
      if (!joins) continue;
      runs.at(-1)!.push(segment);
      bytes += liveBytes;
    }
    return runs.filter((run) => run.length > 1 || run.some((segment) => this.staysSparse(segment)));
  }

  /** Whether rewriting the segment would free at least as much as it copies, and enough to matter. */
  isSparse(segment: Segment, liveBytes: number): boolean {
    const needed = liveBytes + segment.entries.annotations.size * ANNOTATION;
    return segment.size - needed >= Math.max(needed, this.segmentSize / 16);
  }

  private staysSparse(segment: Segment): boolean {
    return this.round - this.measures.get(segment)!.sparseSince >= MIN_SPARSE_ROUNDS;
  }

  private async measure(segment: Segment): Promise<Measure> {
    const known = this.measures.get(segment);
    if (known?.live === segment.entries.live) return known;
    const { live } = segment.entries;
    const liveBytes = await segment.entries.liveBytes();
    const since = Math.min(known?.sparseSince ?? Infinity, this.round);
    const sparseSince = this.isSparse(segment, liveBytes) ? since : Infinity;
    const measure = { live, liveBytes, sparseSince };
    this.measures.set(segment, measure);
    return measure;
  }
}

/**
 * Copies the live entries of neighbouring segments to one new segment. It uses a snapshot of their
 * states, because a later removal might not be durable when the sources are deleted.
 */
export class Compaction {
  readonly output: Segment;
  private readonly out: RecordBuffer;
  private readonly removed: SlotSet[];
  /** For each source, the slots that have been copied. */
  private readonly copied: SlotSet[];
  private readonly annotations: Annotations[];
  private readonly shifts: number[];

  constructor(readonly sources: readonly Segment[]) {
    const first = sources[0]!;
    const generation = 1 + Math.max(...sources.map(({ name }) => name.generation));
    const name = newSegmentName(first.name.from, sources.at(-1)!.name.to, generation);
    this.output = new Segment(first.folder, name, first.entries.first);
    this.out = new RecordBuffer(name.salt);
    this.removed = sources.map(({ entries }) => entries.removed.copy());
    this.copied = sources.map(() => new SlotSet());
    this.annotations = sources.map(({ entries }) => entries.annotations.copy());
    this.shifts = sources.map(({ entries }) => entries.shifts);
  }

  async write(file: File, progress: Progress, reader: Reader): Promise<void> {
    const buffers = new DoubleBuffer();
    for (const [index, source] of this.sources.entries()) {
      const { count } = source.entries;
      const isLive = (slot: number): boolean => !this.removed[index]!.has(slot);
      let window = await readWindow(source, buffers, 0, count, isLive);
      while (window) {
        for (const slot of this.copy(index, window)) await reader.quarantineRecord(source, slot);
        await this.drain(file);
        window = await readWindow(source, buffers, window.to, count, isLive);
      }
      await writeAnnotationsPaced(this.out, this.annotations[index]!.byPosition(source.entries));
      await this.drainAmendments(file);
    }
    writeCheckpoint(this.out, progress, 0, Ending.segment);
    await this.drainAmendments(file);
    if (this.sources.some(({ entries }, index) => entries.shifts !== this.shifts[index])) {
      throw new Error('a segment was found to be damaged while it was compacted');
    }
  }

  /**
   * Brings the output's entries up to date with what has happened to the sources meanwhile. It reads
   * nothing, since it must not fail: on disk, the output has replaced the sources already.
   */
  catchUp(): void {
    const { output } = this;
    let slot = 0;
    for (const [index, { entries, amendedIn, movedIn }] of this.sources.entries()) {
      const copied = this.copied[index]!;
      for (let from = copied.next(0); from >= 0; from = copied.next(from + 1), slot++) {
        const annotation = entries.annotations.at(from);
        if (!entries.isLive(from)) output.entries.removeAt(slot);
        else if (annotation) output.entries.annotations.set(slot, annotation);
      }
      output.amendedIn = Math.min(output.amendedIn, amendedIn);
      output.movedIn = Math.max(output.movedIn, movedIn);
    }
  }

  /** Copies from the source with this index, and returns the slots whose records are damaged. */
  private copy(index: number, { data, base, from, to }: Window): number[] {
    const source = this.sources[index]!;
    const { out, output } = this;
    const damaged: number[] = [];
    let start = -1;
    let target = 0;
    let offset = 0;
    for (let slot = from; slot < to; slot++) {
      if (this.removed[index]!.has(slot)) continue;
      const recordStart = source.entries.offsetAt(slot) - base;
      const isNext = recordStart !== start;
      const intact = !isNext || isIntactMessage(data, recordStart, source.name.salt);
      const position = source.entries.positionAt(slot);
      const searchFrom = isNext ? firstTarget(data, recordStart) : target;
      const found = intact ? findTarget(data, recordStart, searchFrom, position) : -1;
      if (found < 0) {
        damaged.push(slot);
        continue;
      }
      target = found;
      if (isNext) {
        start = recordStart;
        offset = out.size;
        out.begin(MESSAGE, 0);
        this.add(data, start + HEADER, searchFrom);
      }
      this.add(data, target, nextTarget(data, target));
      addEntry(output.entries, data, start, target, offset);
      this.copied[index]!.add(slot);
      output.entries.end = out.size;
    }
    return damaged;
  }

  private add(data: Buffer, start: number, end: number): void {
    const { out } = this;
    out.reserve(end - start);
    out.at = copyBytes(data, start, end, out.data, out.at);
  }

  /** For records that are not messages, which the output's index will need. */
  private drainAmendments(file: File): Promise<void> {
    const { out, output } = this;
    for (const part of out.slice(output.synced)) output.entries.table.keep(part);
    return this.drain(file);
  }

  private async drain(file: File): Promise<void> {
    const { out, output } = this;
    out.end();
    if (out.size > output.synced) await file.write(out.slice(output.synced), output.synced);
    output.synced = out.size;
    out.release(out.size);
  }
}
