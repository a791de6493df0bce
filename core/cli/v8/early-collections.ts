import type { MemoryBudget } from '../../kernel/runtime/memory-budget.js';

/** Buffers may take this much beyond the budget before they are collected early. */
const MAX_EXCESS_BYTES = 40 * 1024 * 1024;
/** Unless they have grown by this much since the last collection, they are probably in use. */
const MIN_GROWTH_BYTES = 24 * 1024 * 1024;
/** An early collection stops every client, for a time that grows with the heap. */
const MAX_HEAP_BYTES = 48 * 1024 * 1024;
/** The least time between early collections, as a multiple of what one takes. */
const INTERVAL_FACTOR = 15;

/**
 * V8 lets 64 MB of dead buffers pile up before it begins to collect, and more until it has finished.
 * On top of a budget that is in use, that is too much, so they are then collected early.
 */
export class EarlyCollections {
  /** The least that buffers have taken since the last early collection. */
  private lowestBytes = Infinity;
  private allowedAt = 0;

  constructor(private readonly collect: () => void) {}

  consider(
    bufferBytes: number,
    heapBytes: number,
    budget: Pick<MemoryBudget, 'used' | 'limit'>,
  ): void {
    this.lowestBytes = Math.min(this.lowestBytes, bufferBytes);
    if (budget.used * 2 <= budget.limit || heapBytes > MAX_HEAP_BYTES) return;
    if (bufferBytes < budget.limit + MAX_EXCESS_BYTES) return;
    const began = performance.now();
    if (bufferBytes < this.lowestBytes + MIN_GROWTH_BYTES || began < this.allowedAt) return;
    this.collect();
    this.lowestBytes = bufferBytes;
    this.allowedAt = began + (performance.now() - began) * INTERVAL_FACTOR;
  }
}
