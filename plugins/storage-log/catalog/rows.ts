import { type CatalogChange, LargeMap } from 'warrenmq';

type Row = [key: string, value: string | null];

/** The rows that a run of changes leaves, in the order in which they were added. */
export class Rows implements Iterable<readonly [key: string, value: string]> {
  private readonly byKey = new LargeMap<string, Row>();
  /** The deleted ones too, which have no value. */
  private readonly inOrder: Row[] = [];

  apply([key, value]: CatalogChange): void {
    const known = this.byKey.get(key);
    if (known) known[1] = value;
    if (value === null) this.byKey.delete(key);
    else if (!known) {
      const row: Row = [key, value];
      this.byKey.set(key, row);
      this.inOrder.push(row);
    }
  }

  *[Symbol.iterator](): Iterator<readonly [key: string, value: string]> {
    for (const [key, value] of this.inOrder) if (value !== null) yield [key, value];
  }
}
