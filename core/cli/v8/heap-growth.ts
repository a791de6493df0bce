import { setFlagsFromString } from 'node:v8';
import type { MemoryBudget } from '../../kernel/runtime/memory-budget.js';

/** The bytes that may be allocated between two full collections while those are frequent. */
const HEADROOM = 128 * 1024 * 1024;
/** This many full collections within a second count as frequent. */
const FREQUENT_PER_SECOND = 4;
const RESET_AFTER_MS = 500;
/** V8 lets a heap grow to four times what is in use. For one above this size, that is too much. */
const LARGE_HEAP_BYTES = 64 * 1024 * 1024;
const LARGE_HEAP_GROWTH_PERCENT = 50;

const setGrowth = (percent: number): void =>
  setFlagsFromString(`--heap-growing-percent=${percent}`);

/**
 * V8 counts message bodies against a limit that follows the size of the heap. Ours is so small that
 * large messages would set off a full collection every few megabytes, and halve their rate. The
 * limit is raised only while that happens, as a heap that grows under it would keep its garbage.
 * Nor is it raised while memory is short, as the freed bodies stay resident until a collection.
 */
export class HeapGrowth {
  /** When the full collections of the last second began. */
  private recent: number[] = [];
  /** 0 leaves it to V8. */
  private usualPercent = 0;
  /** The largest that the heap has been, and that it had been by the last full collection. */
  private peakBytes = 0;
  private earlierPeakBytes = LARGE_HEAP_BYTES;
  private readonly reset = setTimeout(() => setGrowth(this.usualPercent), RESET_AFTER_MS).unref();

  /**
   * V8 sets its next limit as a full collection ends, so that is too late to find the heap large. While
   * the budget fills, or the heap is larger than ever, much of what it has gained is in use.
   */
  afterMinorCollection(heapBytes: number, budget: MemoryBudget | undefined): void {
    const isFilling = budget && budget.used * 3 > budget.limit;
    const large = isFilling ? LARGE_HEAP_BYTES : this.earlierPeakBytes;
    if (heapBytes > large) this.setUsual(LARGE_HEAP_GROWTH_PERCENT);
    this.peakBytes = Math.max(this.peakBytes, heapBytes);
  }

  /** A node that is starting has no budget yet. */
  afterFullCollection(began: number, heapBytes: number, budget: MemoryBudget | undefined): void {
    const usual = heapBytes > LARGE_HEAP_BYTES ? LARGE_HEAP_GROWTH_PERCENT : 0;
    this.setUsual(usual);
    this.earlierPeakBytes = Math.max(this.peakBytes, LARGE_HEAP_BYTES);
    if (!budget) return;

    this.recent = [...this.recent.filter((time) => began - time < 1000), began];
    if (this.recent.length < FREQUENT_PER_SECOND) return;
    const percent = Math.round((100 * HEADROOM) / heapBytes);
    setGrowth(percent > 300 && !budget.exhausted && !budget.contended ? percent : usual);
    this.reset.refresh();
  }

  private setUsual(percent: number): void {
    if (percent !== this.usualPercent) setGrowth(percent);
    this.usualPercent = percent;
  }
}
