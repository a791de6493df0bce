import { setImmediate } from 'node:timers/promises';
import { ANNOTATION } from './records.js';
import type { Segment } from './segment.js';

/** How many rounds a segment must stay sparse. One that is being drained is dead before that. */
const PATIENCE = 3;

interface Measure {
  readonly live: number;
  readonly liveBytes: number;
  /** The round in which it was first found to be sparse. */
  readonly sparseSince: number;
}

/** Chooses the segments that are worth compacting. */
export class SparseRuns {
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
      const joins = this.isRipe(segment) || segment.size < this.segmentSize / 16;
      if (!joins || bytes + liveBytes > this.segmentSize) {
        runs.push([]);
        bytes = 0;
      }
      if (!joins) continue;
      runs.at(-1)!.push(segment);
      bytes += liveBytes;
    }
    return runs.filter((run) => run.length > 1 || run.some((segment) => this.isRipe(segment)));
  }

  /** Whether rewriting the segment would free at least as much as it copies, and enough to matter. */
  isSparse(segment: Segment, liveBytes = segment.entries.liveBytes()): boolean {
    const needed = liveBytes + segment.entries.annotations.size * ANNOTATION;
    return segment.size - needed >= Math.max(needed, this.segmentSize / 16);
  }

  private isRipe(segment: Segment): boolean {
    return this.round - this.measures.get(segment)!.sparseSince >= PATIENCE;
  }

  private async measure(segment: Segment): Promise<Measure> {
    const known = this.measures.get(segment);
    if (known?.live === segment.entries.live) return known;
    await setImmediate();
    const { live } = segment.entries;
    const liveBytes = segment.entries.liveBytes();
    const since = Math.min(known?.sparseSince ?? Infinity, this.round);
    const measure = {
      live,
      liveBytes,
      sparseSince: this.isSparse(segment, liveBytes) ? since : Infinity,
    };
    this.measures.set(segment, measure);
    return measure;
  }
}
