const PAGE_LENGTH = 256;

interface Page<Value> {
  readonly index: number;
  readonly values: (Value | undefined)[];
  size: number;
}

/**
 * A map whose keys are whole numbers that mostly follow one another, and whose entries soon leave.
 * A `Map` would copy its table again and again, and the old tables wait for a full collection.
 */
export class SequenceMap<Value extends {}> {
  size = 0;
  private readonly pages = new Map<number, Page<Value>>();
  /** The page that was last written. It stays even if it is empty, as the next key will need it. */
  private newest: Page<Value> | undefined;

  set(key: number, value: Value): void {
    const index = Math.floor(key / PAGE_LENGTH);
    const page = this.newest?.index === index ? this.newest : this.turnTo(index);
    const at = key - index * PAGE_LENGTH;
    if (page.values[at] === undefined) {
      page.size++;
      this.size++;
    }
    page.values[at] = value;
  }

  /** Removes an entry, and returns its value. */
  take(key: number): Value | undefined {
    const index = Math.floor(key / PAGE_LENGTH);
    const page = this.pages.get(index);
    const at = key - index * PAGE_LENGTH;
    const value = page?.values[at];
    if (!page || value === undefined) return undefined;
    page.values[at] = undefined;
    this.size--;
    if (--page.size === 0 && page !== this.newest) this.pages.delete(index);
    return value;
  }

  /** Removes all entries, and returns their values. */
  takeAll(): Value[] {
    const values = [...this.pages.values()].flatMap((page) => page.values);
    this.pages.clear();
    this.newest = undefined;
    this.size = 0;
    return values.filter((value) => value !== undefined);
  }

  private turnTo(index: number): Page<Value> {
    const { pages, newest } = this;
    if (newest?.size === 0) pages.delete(newest.index);
    this.newest = pages.get(index) ?? { index, values: new Array(PAGE_LENGTH), size: 0 };
    pages.set(index, this.newest);
    return this.newest;
  }
}
