import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Message } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { QueueContext } from '../context.js';

const BATCH_BYTES = 8 * 1024 * 1024;

/** As many of the entries as may be read at once, and at least one. */
export function firstBatch(entries: readonly Entry[]): Entry[] {
  let bytes = 0;
  return entries.filter(({ size }) => {
    bytes += size;
    return bytes - size < BATCH_BYTES;
  });
}

/** Reads messages without keeping them. One that has gone, or is damaged, is `undefined`. */
export async function messagesOf(
  entries: readonly Entry[],
  { store }: QueueContext,
): Promise<(Message | undefined)[]> {
  const inMemory = entries.map(({ message }) => message);
  const positions = entries.filter(({ message }) => !message).map(({ position }) => position);
  // A long scan must not keep the event loop to itself, even if all is in memory.
  const [stored] = await Promise.all([store.ledger.read(positions), nextTurn()]);
  let at = 0;
  return inMemory.map((message) => message ?? stored[at++]);
}
