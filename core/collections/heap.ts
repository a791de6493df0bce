/** A binary heap that yields the item of the lowest rank first. */
export class Heap<T> {
  private items: T[] = [];

  constructor(private readonly rank: (item: T) => number) {}

  get length(): number {
    return this.items.length;
  }

  peek(): T | undefined {
    return this.items.length > 0 ? this.items[0] : undefined;
  }

  push(item: T): void {
    const { items } = this;
    const rank = this.rank(item);
    let at = items.length;
    items.push(item);
    while (at > 0) {
      const parent = (at - 1) >> 1;
      if (this.rank(items[parent]!) <= rank) break;
      items[at] = items[parent]!;
      at = parent;
    }
    items[at] = item;
  }

  pop(): T | undefined {
    const first = this.peek();
    const last = this.items.pop();
    if (this.items.length > 0) this.sink(last as T, 0);
    return first;
  }

  /** The items in no particular order. */
  values(): Iterable<T> {
    return this.items;
  }

  /** Drops the items that fail the test, which sees them in no particular order. */
  retain(test: (item: T) => boolean): void {
    this.items = this.items.filter(test);
    for (let at = (this.items.length >> 1) - 1; at >= 0; at--) this.sink(this.items[at]!, at);
  }

  private sink(item: T, from: number): void {
    const { items } = this;
    const rank = this.rank(item);
    let at = from;
    for (let child = 2 * at + 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && this.rank(items[child + 1]!) < this.rank(items[child]!)) {
        child++;
      }
      if (this.rank(items[child]!) >= rank) break;
      items[at] = items[child]!;
      at = child;
    }
    items[at] = item;
  }
}
