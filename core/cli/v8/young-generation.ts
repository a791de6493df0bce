import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapSpaceStatistics, getHeapStatistics } from 'node:v8';
import { collectGarbage } from '../../host/alarms/resources.js';

const WAIT_MS = 1000;
/** A node whose thread has worked for more than this share of the wait has clients to serve. */
const MAX_UTILIZATION = 0.05;
/** The collection stops every client, for a time that grows with the heap. */
const MAX_HEAP_BYTES = 24 * 1024 * 1024;
/** V8 judges the rate of allocation by the last five seconds. */
const QUIET_MS = 6000;
const MAX_QUIET_YOUNG_BYTES = 16 * 1024 * 1024;

/**
 * Loading the code makes V8 grow its young generation, which an idle node then keeps for no use.
 * This gives that back, once. Only the inspector's collection does so; it opens no port.
 */
export async function shrinkIfIdle(): Promise<void> {
  const before = performance.eventLoopUtilization();
  await sleep(WAIT_MS, undefined, { ref: false });
  if (performance.eventLoopUtilization(before).utilization > MAX_UTILIZATION) return;
  if (getHeapStatistics().used_heap_size > MAX_HEAP_BYTES) return;
  try {
    const { Session } = await import('node:inspector');
    const session = new Session();
    session.connect();
    // Node hangs if a session is closed from inside its own callback.
    session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()));
  } catch {
    // Node may be built without the inspector, or have no permission to use it.
  }
}

/**
 * A burst grows the young generation to 32 MB. V8 shrinks it only in a collection that follows a
 * quiet time, and a quiet node has none for minutes. So this makes minor ones until it has shrunk.
 * Refresh the timer after each collection.
 */
export function shrinkAfterBursts(): NodeJS.Timeout {
  return setTimeout(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
    if (young && young.physical_space_size > MAX_QUIET_YOUNG_BYTES) collectGarbage('minor');
  }, QUIET_MS).unref();
}
