import { firstIndexWhere } from './binary-search.js';

export interface Numbered {
  /** Unique, not negative, and higher for a later item. */
  readonly serial: number;
}

const PAGE_SIZE = 256;

/** The index of the first page that reaches this serial number, or else the number of pages. */
const pageOf = (pages: readonly Numbered[][], serial: number): number =>
  firstIndexWhere(pages.length, (at) => pages[at]![pages[at]!.length - 1]!.serial >= serial);

/** The index of the first item whose serial number is at least this. */
const indexIn = (page: readonly Numbered[], serial: number): number =>
  firstIndexWhere(page.length, (at) => page[at]!.serial >= serial);

/**
 * A set in the order of its items' serial numbers. It is a list of short arrays, so it takes a third
 * of the memory of a `Set`, and never stops to copy all its items. Like a `Set`, it may be changed
 * while it is iterated over.
 */
export class OrderedSet<Item extends Numbered> implements Iterable<Item> {
  size = 0;
  /** None of them is empty. */
  pages: Item[][] = [];
  /** Grows whenever items move to other indexes, so that iterators find their place again. */
  moves = 0;

  add(item: Item): void {
    const { pages } = this;
    const last = pages.at(-1);
    // A first `push` would reserve 17 slots.
    if (!last) this.pages = [[item]];
    else if (last.at(-1)!.serial >= item.serial) {
      if (!this.insert(item)) return;
    } else if (last.length < PAGE_SIZE) last.push(item);
    else {
      // The copy has no spare slots.
      pages[pages.length - 1] = last.slice();
      pages.push([item]);
    }
    this.size++;
  }

  delete(item: Item): boolean {
    const { pages } = this;
    const at = pageOf(pages, item.serial);
    const page = pages[at];
    const index = page ? indexIn(page, item.serial) : 0;
    if (page?.[index] !== item) return false;
    if (page.length > 1) page.splice(index, 1);
    else pages.splice(at, 1);
    this.size--;
    this.moves++;
    return true;
  }

  clear(): void {
    this.pages = [];
    this.size = 0;
    this.moves++;
  }

  [Symbol.iterator](): IterableIterator<Item> {
    return new OrderedIterator(this);
  }

  /** Adds an item before the last one. Returns false if it is there already. */
  private insert(item: Item): boolean {
    const { pages } = this;
    const at = pageOf(pages, item.serial);
    const page = pages[at]!;
    const index = indexIn(page, item.serial);
    if (page[index] === item) return false;
    page.splice(index, 0, item);
    if (page.length > PAGE_SIZE) pages.splice(at + 1, 0, page.splice(PAGE_SIZE / 2));
    this.moves++;
    return true;
  }
}

/** Not a generator, since V8 inlines this into a loop, such as that of a fan-out. */
class OrderedIterator<Item extends Numbered> implements IterableIterator<Item> {
  private moves: number;
  private page = 0;
  private index = 0;
  /** The serial number of the last item that it has given. */
  private passed = -1;

  constructor(private readonly set: OrderedSet<Item>) {
    this.moves = set.moves;
  }

  next(): IteratorResult<Item> {
    if (this.set.moves !== this.moves) this.findPlace();
    const { pages } = this.set;
    if (this.page + 1 < pages.length && this.index === pages[this.page]!.length) {
      this.page++;
      this.index = 0;
    }
    let value: Item | undefined;
    if (this.page < pages.length && this.index < pages[this.page]!.length) {
      value = pages[this.page]![this.index++]!;
      this.passed = value.serial;
    }
    return { value, done: value === undefined } as IteratorResult<Item>;
  }

  [Symbol.iterator](): this {
    return this;
  }

  /** Past the last item, it stays on the last page, to which items may yet be added. */
  private findPlace(): void {
    const { pages, moves } = this.set;
    this.moves = moves;
    this.page = Math.max(0, Math.min(pageOf(pages, this.passed + 1), pages.length - 1));
    this.index = indexIn(pages[this.page] ?? [], this.passed + 1);
  }
}
