import { setImmediate as nextTurn } from 'node:timers/promises';

/** The milliseconds of work after which other clients get a turn. */
const SLICE_MS = 5;

/**
 * Lets other clients have a whole turn of the event loop. After a single one their requests would
 * have been read, but the replies would wait behind the caller's next slice of work.
 */
export async function giveWay(): Promise<void> {
  await nextTurn();
  await nextTurn();
}

/** Visits each item in order, and lets the event loop turn every few milliseconds. */
export async function forEachPaced<Item>(
  items: Iterable<Item>,
  visit: (item: Item) => unknown,
): Promise<void> {
  let yieldAt = performance.now() + SLICE_MS;
  for (const item of items) {
    const result = visit(item);
    if (result instanceof Promise) await result;
    if (performance.now() < yieldAt) continue;
    await giveWay();
    yieldAt = performance.now() + SLICE_MS;
  }
}

/** Maps any number of items without holding up other clients. */
export async function mapPaced<Item, Result>(
  items: Iterable<Item>,
  map: (item: Item) => Result | Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const keep = (result: Result): number => results.push(result);
  await forEachPaced(items, (item) => {
    const result = map(item);
    return result instanceof Promise ? result.then(keep) : keep(result);
  });
  return results;
}
