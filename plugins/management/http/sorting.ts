import { forEachPaced, mapPaced } from 'warrenmq';

/** So many items are sorted, or merged, in one step. */
const STEP = 1000;

type Order<Item> = (a: Item, b: Item) => number;

function* steps(length: number, size: number): Iterable<number> {
  for (let start = 0; start < length; start += size) yield start;
}

/** The first `count` items in order, by a merge sort that does not hold up other clients. */
export async function sortPaced<Item>(
  items: readonly Item[],
  order: Order<Item>,
  count = items.length,
): Promise<Item[]> {
  let runs = await mapPaced(steps(items.length, STEP), (start) =>
    items
      .slice(start, start + STEP)
      .sort(order)
      .slice(0, count),
  );
  while (runs.length > 1) {
    runs = await mapPaced(steps(runs.length, 2), (at) =>
      merge(runs[at]!, runs[at + 1] ?? [], order, count),
    );
  }
  return runs[0] ?? [];
}

async function merge<Item>(
  left: Item[],
  right: Item[],
  order: Order<Item>,
  count: number,
): Promise<Item[]> {
  const length = Math.min(count, left.length + right.length);
  // Most listings are nearly in order already.
  if (right.length === 0 || order(left.at(-1)!, right[0]!) <= 0)
    return left.concat(right.slice(0, length - left.length));
  const merged: Item[] = [];
  let [l, r] = [0, 0];
  await forEachPaced(steps(length, STEP), (start) => {
    while (merged.length < Math.min(start + STEP, length)) {
      const leftFirst = r === right.length || (l < left.length && order(left[l]!, right[r]!) <= 0);
      merged.push(leftFirst ? left[l++]! : right[r++]!);
    }
  });
  return merged;
}

const rank = (value: unknown): number => ['boolean', 'number', 'string'].indexOf(typeof value);

/** Orders values of JSON. What is missing, or has no order, comes first. */
export function compare(a: unknown, b: unknown): number {
  if (a === b) return 0;
  if (typeof a !== typeof b || typeof a === 'object') return rank(a) - rank(b);
  return (a as string) < (b as string) ? -1 : 1;
}
