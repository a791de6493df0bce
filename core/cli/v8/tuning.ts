import { constants, type NodeGCPerformanceDetail, PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { collectGarbage } from '../../host/alarms/resources.js';
import type { MemoryBudget } from '../../kernel/runtime/memory-budget.js';
import { EarlyCollections } from './early-collections.js';
import { HeapGrowth } from './heap-growth.js';
import { shrinkAfterBursts, shrinkIfIdle } from './young-generation.js';

/**
 * Tunes V8 for the process of `warren start`. An embedded broker leaves V8 to its program.
 *
 * Call this once the node has started: after a flag has changed, Node compiles those of its own
 * modules that it has yet to load, in place of using their cached code.
 */
export function tuneV8(): void {
  // A message passes through some sixty small methods. V8's default budget for inlining ends after
  // a few of them, and the calls between the rest cost about a fifth of the time.
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=3000');
  void shrinkIfIdle();
}

/** Call this before the node starts, as a large topology makes the heap large. */
export function paceCollections(currentBudget: () => MemoryBudget | undefined): void {
  const early = new EarlyCollections(collectGarbage);
  const growth = new HeapGrowth();
  const quiet = shrinkAfterBursts();
  new PerformanceObserver((list) => {
    quiet.refresh();
    const budget = currentBudget();
    const { external_memory: bufferBytes, used_heap_size: heapBytes } = getHeapStatistics();
    if (budget) early.consider(bufferBytes, heapBytes, budget);
    for (const entry of list.getEntries()) {
      const { kind } = (entry as unknown as { detail: NodeGCPerformanceDetail }).detail;
      if (kind === constants.NODE_PERFORMANCE_GC_MAJOR) {
        growth.afterFullCollection(entry.startTime, heapBytes, budget);
      } else growth.afterMinorCollection(heapBytes, budget);
    }
  }).observe({ entryTypes: ['gc'] });
}
