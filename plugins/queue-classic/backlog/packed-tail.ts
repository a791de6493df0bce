import { Ring } from 'warrenmq';
import type { Entry } from './entry.js';
import type { ExpirySweep } from './expiry-sweep.js';
import { boundsOfEntry, Page, type PageBounds } from './page.js';
import { MAX_STORED_LENGTH, type PageSource } from './page-source.js';
import type { Selection } from './selection.js';

const MIN_PAGE_LENGTH = 8;
const MAX_PAGE_LENGTH = 2048;
const MIN_LOAD_LENGTH = 16;
/** Each page that a tail opens or loads may be this many times as long as the one before. */
const GROWTH = 4;
/** Loading a page, however short, costs a sweep as much as looking at this many entries. */
const EFFORT_OF_LOADING = 65_536;
const RETRY_DELAY_MS = 1000;

/**
 * The far end of a list, whose messages are only in the ledger. With a `source`, only its first and
 * its last pages are in memory, and just the bounds of those between. If the node has too many
 * pages in memory, it keeps just the bounds of all.
 */
export class PackedTail {
  length = 0;
  bytes = 0;
  private readonly pages = new Ring<Page | PageBounds>();
  /** The last page, while it takes entries. */
  private open: Page | undefined;
  /** What the pages take that it has made since it was last unloaded. */
  private footprint = 0;
  /** It grows with use, so a tail that is soon unloaded again has loaded little in vain. */
  private loadLength = MIN_LOAD_LENGTH;

  constructor(
    private readonly level: number,
    private readonly source?: PageSource,
  ) {}

  /** The tail must not be empty. */
  get firstSerial(): number {
    return this.pages.at(0)!.firstSerial;
  }

  /** Whether `shift` would have to load a page. The tail must not be empty. */
  get mustLoad(): boolean {
    return !(this.pages.at(0) instanceof Page);
  }

  push(entry: Entry): void {
    const { open } = this;
    if (open && !open.full) open.push(entry);
    else if (open || !this.pushAsBounds(entry)) this.openPage(entry);
    this.length++;
    this.bytes += entry.size;
  }

  /** Adds entries that are known only by their bounds. The tail must have a source. */
  pushStored(bounds: PageBounds): void {
    this.length += bounds.length;
    this.bytes += bounds.bytes;
    this.open = undefined;
    this.addStored(bounds);
  }

  /** Takes back the entries that were shifted last. They must be stored. */
  unshift(entries: readonly Entry[]): void {
    const page = new Page(entries.length, this.level);
    for (const entry of entries) {
      page.push(entry);
      this.bytes += entry.size;
    }
    this.length += entries.length;
    this.pages.unshift(page);
    this.charge(page);
  }

  /**
   * The tail must not be empty. `wanted` is how many the caller will take in a row. It throws, and
   * changes nothing, if the storage cannot be read.
   */
  shift(wanted = 1): Entry {
    const first = this.pages.at(0)!;
    const page = first instanceof Page ? first : this.loadFirst(first, wanted);
    const entry = page.shift();
    this.length--;
    this.bytes -= entry.size;
    if (page.length === 0) {
      this.pages.shift();
      this.drop(page);
    }
    return entry;
  }

  /** Removes the first page from the ledger too, if it is not loaded, and returns its bounds. */
  discardUnloaded(): PageBounds | undefined {
    const page = this.pages.at(0);
    if (!page || page instanceof Page) return undefined;
    this.source!.discard(page);
    this.pages.shift();
    this.length -= page.length;
    this.bytes -= page.bytes;
    return page;
  }

  /** Keeps just the bounds of the pages that can be loaded again. */
  unload(): void {
    const { pages, open, source } = this;
    if (!source?.indexed) return;
    source.budget.release(this);
    const before = Array.from({ length: pages.length }, () => pages.shift()!);
    for (const page of before) {
      if (!(page instanceof Page)) {
        source.unloaded -= page.length;
        this.addStored(page);
        continue;
      }
      const parts = source.boundsOf(page);
      // A short open page may only join another, or entries of mixed priorities would each get bounds.
      const isShort = page === open && page.length < MIN_PAGE_LENGTH && before.length > 1;
      if (parts && !isShort) for (const bounds of parts) this.addStored(bounds);
      else if (parts?.length !== 1 || !this.extendLast(parts[0]!)) pages.push(page);
    }
    if (pages.at(pages.length - 1) !== open) this.open = undefined;
    this.footprint = 0;
    this.loadLength = MIN_LOAD_LENGTH;
  }

  /** Call it for a tail that is not empty, and will not be used again. */
  abandon(): void {
    this.source?.budget.release(this);
  }

  /** Looks only into the pages that have an expired entry. */
  sweep(sweep: ExpirySweep): void {
    const { expired, now } = sweep;
    this.takeFromPages(expired, (given) => {
      let page = given;
      sweep.effort++;
      if (page.earliest <= now && !sweep.exhausted) {
        sweep.effort += page instanceof Page ? page.length : EFFORT_OF_LOADING;
        page = this.tryLoad(page);
        if (page instanceof Page) page.sweep(now, expired);
        else page.earliest = now + RETRY_DELAY_MS;
      }
      sweep.earliest = Math.min(sweep.earliest, page.earliest);
      return page;
    });
  }

  /** Looking leaves nothing in memory. */
  select(selection: Selection): void {
    for (let at = 0; at < this.pages.length; at++) {
      const page = this.pages.at(at)!;
      if (page instanceof Page) page.select(selection);
      else if (touches(selection, page)) this.source!.copy(page).select(selection);
    }
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.takeFromPages(taken, (given) => {
      const page = given instanceof Page || touches(selection, given) ? this.tryLoad(given) : given;
      if (page instanceof Page) page.extract(selection, taken);
      return page;
    });
  }

  /** A tail that ends in bounds goes on so, unless its entries keep failing to join them. */
  private pushAsBounds(entry: Entry): boolean {
    const { pages } = this;
    const last = pages.length > 0 && pages.at(pages.length - 1);
    if (!last || last instanceof Page) return false;
    if (last.length < MIN_PAGE_LENGTH) return this.extendLast(boundsOfEntry(entry));
    this.addStored(boundsOfEntry(entry));
    return true;
  }

  private openPage(entry: Entry): void {
    const { pages, open } = this;
    const isLong = open && this.length - open.length >= MAX_PAGE_LENGTH;
    const parts = isLong && this.source?.boundsOf(open);
    if (parts) {
      pages.pop();
      for (const bounds of parts) this.addStored(bounds);
      this.drop(open);
    }
    // Pages grow with the tail, so that a short one stays small.
    const wanted = Math.min(this.length, (open?.capacity ?? 0) * GROWTH);
    const most = Math.min(Math.max(MIN_PAGE_LENGTH, wanted), MAX_PAGE_LENGTH);
    const isReusable = parts && open.capacity * 2 > MAX_PAGE_LENGTH;
    if (isReusable) open.clear();
    // Their lengths vary, so that the queues of a fan-out do not all begin one at the same message.
    // While V8 collects, each new typed array can cost milliseconds of its marking.
    this.open = isReusable ? open : new Page(most - (entry.position % (most >> 1)), this.level);
    this.open.push(entry);
    pages.push(this.open);
    this.charge(this.open);
  }

  private addStored(bounds: PageBounds): void {
    if (this.extendLast(bounds)) return;
    this.pages.push(bounds);
    this.source!.unloaded += bounds.length;
  }

  /** Returns false unless the last page is not loaded, and can take these entries. */
  private extendLast(bounds: PageBounds): boolean {
    const { pages, source } = this;
    const last = pages.length > 0 && pages.at(pages.length - 1);
    if (!last || last instanceof Page || !source!.join(last, bounds)) return false;
    source!.unloaded += bounds.length;
    return true;
  }

  private loadFirst(bounds: PageBounds, wanted: number): Page {
    const { pages, loadLength } = this;
    const page = this.source!.load(bounds, Math.max(loadLength, wanted));
    if (bounds.length === 0) pages.shift();
    pages.unshift(page);
    if (wanted <= loadLength) this.loadLength = Math.min(loadLength * GROWTH, MAX_STORED_LENGTH);
    // The least load is kept. Queues that take turns, as at a length limit, would else repeat it.
    if (page.length > MIN_LOAD_LENGTH) this.charge(page);
    return page;
  }

  /** For a search of many pages, which cannot be left half done. */
  private tryLoad(given: Page | PageBounds): Page | PageBounds {
    if (given instanceof Page) return given;
    try {
      const page = this.source!.load(given);
      this.charge(page);
      return page;
    } catch (err) {
      this.source!.log.error({ err }, 'a part of a backlog cannot be read');
      return given;
    }
  }

  private charge(page: Page): void {
    if (!this.source?.indexed) return;
    this.footprint += page.footprint;
    this.source.budget.charge(this, this.footprint);
  }

  /** Accounts for a page that has left the ring. */
  private drop(page: Page): void {
    if (page === this.open) this.open = undefined;
    if (this.footprint === 0) return;
    this.footprint = Math.max(this.footprint - page.footprint, 0);
    if (this.footprint === 0 || this.pages.length === 0) this.source!.budget.release(this);
  }

  /** `visit` moves entries from a page to `taken`. It returns that page, which it may have loaded. */
  private takeFromPages(
    taken: Entry[],
    visit: (page: Page | PageBounds) => Page | PageBounds,
  ): void {
    const { pages } = this;
    const before = taken.length;
    for (let left = pages.length; left > 0; left--) {
      const page = visit(pages.shift()!);
      if (page instanceof Page && page.length === 0) this.drop(page);
      else pages.push(page);
    }
    this.length -= taken.length - before;
    for (let at = before; at < taken.length; at++) this.bytes -= taken[at]!.size;
  }
}

const touches = (selection: Selection, { firstSerial, length }: PageBounds): boolean =>
  selection.touches(firstSerial, firstSerial + length - 1);
