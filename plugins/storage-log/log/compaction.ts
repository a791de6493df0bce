import { setImmediate } from 'node:timers/promises';
import { copyBytes } from 'warrenmq';
import type { File } from '../files/disk.js';
import { HEADER, isIntact } from '../files/framing.js';
import { RecordBuffer } from '../files/record-buffer.js';
import { DoubleBuffer } from '../files/windows.js';
import { type Annotations, State } from './entries.js';
import { firstTarget, nextTarget, positionOf } from './message-record.js';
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
  isSparse(segment: Segment, liveBytes = segment.entries.liveBytes()): boolean {
    const needed = liveBytes + segment.entries.annotations.size * ANNOTATION;
    return segment.size - needed >= Math.max(needed, this.segmentSize / 16);
  }

  private staysSparse(segment: Segment): boolean {
    return this.round - this.measures.get(segment)!.sparseSince >= MIN_SPARSE_ROUNDS;
  }

  private async measure(segment: Segment): Promise<Measure> {
    const known = this.measures.get(segment);
    if (known?.live === segment.entries.live) return known;
    await setImmediate();
    const { live } = segment.entries;
    const liveBytes = segment.entries.liveBytes();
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
  private readonly states: Uint8Array[];
  private readonly annotations: Annotations[];

  constructor(readonly sources: readonly Segment[]) {
    const first = sources[0]!;
    const generation = 1 + Math.max(...sources.map(({ name }) => name.generation));
    const name = newSegmentName(first.name.from, sources.at(-1)!.name.to, generation);
    this.output = new Segment(first.folder, name, first.entries.first);
    this.out = new RecordBuffer(name.salt);
    this.states = sources.map(({ entries }) => entries.copyStates());
    this.annotations = sources.map(({ entries }) => entries.annotations.copy());
  }

  async write(file: File, progress: Progress, reader: Reader): Promise<void> {
    const buffers = new DoubleBuffer();
    for (const [index, source] of this.sources.entries()) {
      const states = this.states[index]!;
      const isLive = (slot: number): boolean => states[slot] !== State.removed;
      let window = await readWindow(source, buffers, 0, states.length, isLive);
      while (window) {
        for (const slot of this.copy(source, states, window))
          await reader.quarantineRecord(source, slot);
        await this.drain(file);
        window = await readWindow(source, buffers, window.to, states.length, isLive);
      }
      await writeAnnotationsPaced(this.out, this.annotations[index]!.byPosition(source.entries));
    }
    writeCheckpoint(this.out, progress, 0, Ending.segment);
    await this.drain(file);
  }

  /** Brings the output's index up to date with what has happened to the sources meanwhile. */
  catchUp(): void {
    const { output } = this;
    let slot = 0;
    for (const { entries, amendedIn, movedIn } of this.sources) {
      const stop = entries.count > 0 ? entries.positionAt(entries.count - 1) : -1;
      for (; slot < output.entries.count && output.entries.positionAt(slot) <= stop; slot++) {
        const from = entries.find(output.entries.positionAt(slot));
        const annotation = from >= 0 && entries.annotations.at(from);
        if (from < 0) output.entries.removeAt(slot);
        else if (annotation) output.entries.annotations.set(slot, annotation);
      }
      output.amendedIn = Math.min(output.amendedIn, amendedIn);
      output.movedIn = Math.max(output.movedIn, movedIn);
    }
    output.entries.trim();
  }

  /** Returns the slots whose records are damaged. */
  private copy(source: Segment, states: Uint8Array, { data, base, from, to }: Window): number[] {
    const { out, output } = this;
    const damaged: number[] = [];
    let start = -1;
    let target = 0;
    let offset = 0;
    for (let slot = from; slot < to; slot++) {
      if (states[slot] === State.removed) continue;
      const recordStart = source.entries.offsetAt(slot) - base;
      if (recordStart !== start) {
        if (!isIntact(data, recordStart, source.name.salt)) {
          damaged.push(slot);
          continue;
        }
        start = recordStart;
        target = firstTarget(data, start);
        offset = out.size;
        out.begin(MESSAGE, 0);
        this.add(data, start + HEADER, target);
      }
      const position = source.entries.positionAt(slot);
      while (positionOf(data, target) < position) target = nextTarget(data, target);
      this.add(data, target, nextTarget(data, target));
      output.entries.add(position, offset, states[slot] as State);
      output.entries.end = out.size;
    }
    return damaged;
  }

  private add(data: Buffer, start: number, end: number): void {
    const { out } = this;
    out.reserve(end - start);
    out.at = copyBytes(data, start, end, out.data, out.at);
  }

  private async drain(file: File): Promise<void> {
    const { out, output } = this;
    out.end();
    if (out.size > output.synced) await file.write(out.slice(output.synced), output.synced);
    output.synced = out.size;
    out.release(out.size);
  }
}
