import { mapPaced } from 'warrenmq';
import { type Batches, gather, itemsOf, slice } from './batches.js';

type Order<Item> = (a: Item, b: Item) => number;

/** The first `count` items in order, by a merge sort that does not hold up other clients. */
export async function sortPaced<Item>(
  batches: Batches<Item>,
  order: Order<Item>,
  count = Infinity,
): Promise<Batches<Item>> {
  let runs = await mapPaced(batches, (batch) => slice([[...batch].sort(order)], 0, count));
  while (runs.length > 1) {
    const lefts = runs.filter((_, at) => at % 2 === 0);
    runs = await mapPaced(lefts.entries(), async ([at, left]) =>
      slice(await merge(left, runs[2 * at + 1], order), 0, count),
    );
  }
  return runs[0] ?? [];
}

async function merge<Item>(
  left: Batches<Item>,
  right: Batches<Item> | undefined,
  order: Order<Item>,
): Promise<Batches<Item>> {
  if (!right) return left;
  // Most listings are nearly in order already.
  if (order(left.at(-1)!.at(-1)!, right[0]![0]!) <= 0) return [...left, ...right];
  return gather(interleave(itemsOf(left), itemsOf(right), order));
}

function* interleave<Item>(
  left: Iterable<Item>,
  right: Iterator<Item>,
  order: Order<Item>,
): Iterable<Item> {
  let next = right.next();
  for (const item of left) {
    for (; !next.done && order(item, next.value) > 0; next = right.next()) yield next.value;
    yield item;
  }
  for (; !next.done; next = right.next()) yield next.value;
}

const rank = (value: unknown): number =>
  ['boolean', 'number', 'string'].indexOf(typeof value === 'bigint' ? 'number' : typeof value);

/** Orders values of JSON. What is missing, or has no order, comes first. */
export function compare(a: unknown, b: unknown): number {
  if (a === b) return 0;
  const mixed = typeof a !== typeof b && (rank(a) !== rank(b) || rank(a) < 0);
  if (mixed || typeof a === 'object') return rank(a) - rank(b);
  return (a as string) < (b as string) ? -1 : 1;
}
