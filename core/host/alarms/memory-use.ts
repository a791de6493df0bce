import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** Allows for what the allocator wastes, and for native memory such as that of TLS. */
const OVERHEAD = 1.25;
/** V8 ends the process at its heap limit, whatever the machine has to spare. */
const SAFE_SHARE_OF_HEAP = 0.8;

function managedMemory(): number {
  const { total_physical_size: heap, external_memory: buffers } = getHeapStatistics();
  return heap + buffers;
}

const CODE_AND_STACKS = Math.max(0, process.memoryUsage.rss() - managedMemory());

const estimatedSize = (): number => (CODE_AND_STACKS + managedMemory()) * OVERHEAD;

/** Linux tells it through a file, so with no descriptor to spare it has to be estimated. */
export function residentSize(): number {
  try {
    return process.memoryUsage.rss();
  } catch {
    return Math.round(estimatedSize());
  }
}

/**
 * How many more bytes the process may take. Freed memory that the allocator has not handed back
 * to the system counts as free, or an alarm might never clear.
 */
export function memoryHeadroom(limit: number): number {
  const used = Math.min(residentSize(), estimatedSize());
  const { heap_size_limit: heapLimit, used_heap_size: heap } = getHeapStatistics();
  return Math.min(limit - used, heapLimit * SAFE_SHARE_OF_HEAP - heap);
}

let collect: (() => void) | undefined;

/** V8 collects when it allocates, and a broker with blocked publishers hardly allocates. */
export function collectGarbage(): void {
  if (!collect) setFlagsFromString('--expose-gc');
  collect ??= runInNewContext('gc') as () => void;
  collect();
}
