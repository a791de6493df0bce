const FREE = -1;
const MIN_SLOTS = 8;
const PAGE_SLOTS = 4096;
const HASH_RANGE = 2 ** 30;
const MAX_PAGE_SIZE = (PAGE_SLOTS * 7) / 8;
/** A page is split off its centre, so that all pages are not half empty at the same time. */
const SPLIT_AT = 3 / 8;

/** The items whose hash codes lie from `start` up to that of the next page, by linear probing. */
class Page<Item> {
  size = 0;
  readonly hashes: Int32Array;
  readonly items: (Item | undefined)[];

  constructor(
    public start: number,
    slots: number,
  ) {
    this.hashes = new Int32Array(slots).fill(FREE);
    this.items = new Array(slots).fill(undefined);
  }

  add(hash: number, item: Item): void {
    const { hashes } = this;
    const mask = hashes.length - 1;
    let at = hash & mask;
    while (hashes[at] !== FREE) at = (at + 1) & mask;
    hashes[at] = hash;
    this.items[at] = item;
    this.size++;
  }

  delete(hash: number, item: Item): boolean {
    const { hashes, items } = this;
    const mask = hashes.length - 1;
    let gap = hash & mask;
    for (; hashes[gap] !== hash || items[gap] !== item; gap = (gap + 1) & mask) {
      if (hashes[gap] === FREE) return false;
    }
    // A search ends at a free slot, so each later item that had to pass the gap moves into it.
    for (let at = (gap + 1) & mask; hashes[at] !== FREE; at = (at + 1) & mask) {
      if (((at - hashes[at]!) & mask) < ((at - gap) & mask)) continue;
      hashes[gap] = hashes[at]!;
      items[gap] = items[at];
      gap = at;
    }
    hashes[gap] = FREE;
    items[gap] = undefined;
    this.size--;
    return true;
  }

  /** Empties the page, and then hands out what it held. */
  drain(take: (hash: number, item: Item) => void): void {
    const hashes = this.hashes.slice();
    const items = this.items.slice();
    this.hashes.fill(FREE);
    this.items.fill(undefined);
    this.size = 0;
    for (let at = 0; at < hashes.length; at++) {
      if (hashes[at] !== FREE) take(hashes[at]!, items[at]!);
    }
  }
}

/**
 * Items by the hash codes of their keys, from `hashText`, for an index that may have millions.
 *
 * A `Map` of that size stops all clients while it regrows, and leaves as much garbage as it takes.
 * This grows and shrinks by one small page at a time, and keeps no keys.
 */
export class HashTable<Item, Key = void> {
  size = 0;
  /** In the order of their hash codes. */
  private readonly pages = [new Page<Item>(0, MIN_SLOTS)];

  /** `hasKey` tells apart the items of one hash code. Without it, `get` returns any of them. */
  constructor(private readonly hasKey?: (item: Item, key: Key) => boolean) {}

  get(hash: number, key: Key): Item | undefined {
    const { hashes, items } = this.pages[this.pageOf(hash)]!;
    const { hasKey } = this;
    const mask = hashes.length - 1;
    for (let at = hash & mask; hashes[at] !== FREE; at = (at + 1) & mask) {
      if (hashes[at] === hash && (hasKey === undefined || hasKey(items[at]!, key)))
        return items[at];
    }
    return undefined;
  }

  /** It does not check whether the item, or another with its key, is there already. */
  add(hash: number, item: Item): void {
    this.size++;
    this.insert(hash, item);
  }

  delete(hash: number, item: Item): boolean {
    const index = this.pageOf(hash);
    const page = this.pages[index]!;
    if (!page.delete(hash, item)) return false;
    this.size--;
    const slots = page.hashes.length;
    if (slots === MIN_SLOTS || page.size >= slots / 8) return true;
    if (this.pages.length === 1) this.resize(index, slots / 2);
    else this.dissolve(index);
    return true;
  }

  private pageOf(hash: number): number {
    const { pages } = this;
    let low = 0;
    for (let high = pages.length - 1; low < high; ) {
      const middle = (low + high + 1) >>> 1;
      if (pages[middle]!.start <= hash) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  private insert(hash: number, item: Item): void {
    const index = this.pageOf(hash);
    const page = this.pages[index]!;
    page.add(hash, item);
    const slots = page.hashes.length;
    if (page.size <= (slots === PAGE_SLOTS ? MAX_PAGE_SIZE : slots / 2)) return;
    const width = (this.pages[index + 1]?.start ?? HASH_RANGE) - page.start;
    // Splitting does not help against very many equal hash codes.
    if (slots !== PAGE_SLOTS || width < PAGE_SLOTS) this.resize(index, 2 * slots);
    else this.split(index, page.start + Math.floor(width * SPLIT_AT));
  }

  private resize(index: number, slots: number): void {
    const old = this.pages[index]!;
    const page = new Page<Item>(old.start, slots);
    this.pages[index] = page;
    old.drain((hash, item) => page.add(hash, item));
  }

  private split(index: number, start: number): void {
    this.pages.splice(index + 1, 0, new Page(start, PAGE_SLOTS));
    this.pages[index]!.drain((hash, item) => this.insert(hash, item));
  }

  /** Leaves a page's items and its range of hash codes to a neighbour. */
  private dissolve(index: number): void {
    const [page] = this.pages.splice(index, 1);
    this.pages[0]!.start = 0;
    page!.drain((hash, item) => this.insert(hash, item));
  }
}
