import { constants, type NodeGCPerformanceDetail, PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/** The bytes that may be allocated between two full collections while those are frequent. */
const HEADROOM = 128 * 1024 * 1024;
/** This many full collections within a second count as frequent. */
const FREQUENT_PER_SECOND = 4;
const RESET_AFTER_MS = 500;

const setGrowth = (percent: number): void =>
  setFlagsFromString(`--heap-growing-percent=${percent}`);

/**
 * V8 counts message bodies against a limit that follows the size of the heap. Ours is so small that
 * large messages would set off a full collection every few megabytes, and halve their rate. The
 * limit is raised only while that happens, as a heap that grows under it would keep its garbage.
 * Nor is it raised while memory `isShort`, as the freed bodies stay resident until a collection.
 */
export function paceCollections(isShort: () => boolean): void {
  let recent: number[] = [];
  const reset = setTimeout(() => setGrowth(0), RESET_AFTER_MS).unref();
  new PerformanceObserver((list) => {
    for (const entry of list.getEntries()) {
      const { kind } = (entry as unknown as { detail: NodeGCPerformanceDetail }).detail;
      if (kind !== constants.NODE_PERFORMANCE_GC_MAJOR) continue;
      recent = [...recent.filter((time) => entry.startTime - time < 1000), entry.startTime];
      if (recent.length < FREQUENT_PER_SECOND) continue;
      const percent = Math.round((100 * HEADROOM) / getHeapStatistics().used_heap_size);
      setGrowth(percent > 300 && !isShort() ? percent : 0);
      reset.refresh();
    }
  }).observe({ entryTypes: ['gc'] });
}
