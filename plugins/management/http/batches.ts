import { forEachPaced } from 'warrenmq';

const BATCH_SIZE = 200;

/** A list in short, non-empty batches. Copying one array of millions would stall the broker. */
export type Batches<Item> = readonly (readonly Item[])[];

export const lengthOf = (batches: Batches<unknown>): number =>
  batches.reduce((sum, batch) => sum + batch.length, 0);

/** Takes the items that pass the test, without holding up other clients. */
export async function gather<Item>(
  items: Iterable<Item>,
  test: (item: Item) => boolean = () => true,
): Promise<Batches<Item>> {
  const batches: Item[][] = [];
  await forEachPaced(items, (item) => {
    if (!test(item)) return;
    const last = batches.at(-1);
    if (last && last.length < BATCH_SIZE) last.push(item);
    else batches.push([item]);
  });
  return batches;
}

export function* itemsOf<Item>(batches: Batches<Item>): Generator<Item, undefined> {
  for (const batch of batches) yield* batch;
}

export function slice<Item>(batches: Batches<Item>, from: number, to: number): Batches<Item> {
  let start = 0;
  return batches.flatMap((batch) => {
    const [first, end] = [Math.max(0, from - start), Math.min(batch.length, to - start)];
    start += batch.length;
    if (first >= end) return [];
    return [end - first === batch.length ? batch : batch.slice(first, end)];
  });
}
