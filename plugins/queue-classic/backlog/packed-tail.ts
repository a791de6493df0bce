import { Ring } from 'warrenmq';
import type { Entry } from './entry.js';
import type { ExpirySweep } from './expiry-sweep.js';
import { Page, type PageBounds } from './page.js';
import type { Selection } from './selection.js';
import { type PageSource, StoredPage } from './stored-page.js';

const MIN_PAGE_LENGTH = 8;
const MAX_PAGE_LENGTH = 2048;
/** Loading a page, however short, costs a sweep as much as looking at this many entries. */
const EFFORT_OF_LOADING = 65_536;

/**
 * The far end of a list, whose messages are only in the ledger. With a `source`, only its first and
 * its last pages are in memory, and just the bounds of those between.
 */
export class PackedTail {
  length = 0;
  bytes = 0;
  private readonly pages = new Ring<Page | StoredPage>();
  /** The last page, while it takes entries. */
  private open: Page | undefined;

  constructor(
    private readonly level: number,
    private readonly source?: PageSource,
  ) {}

  /** The tail must not be empty. */
  get firstSerial(): number {
    return this.pages.at(0)!.firstSerial;
  }

  push(entry: Entry): void {
    // An empty page has left the ring.
    const { open } = this;
    const page = open && open.length > 0 && !open.full ? open : this.openPage(entry);
    page.push(entry);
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

  /** The tail must not be empty. It throws, and changes nothing, if the storage cannot be read. */
  shift(): Entry {
    const page = this.pages.at(0)!;
    const entry = page.shift();
    if (page.length === 0) this.pages.shift();
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** Removes the first page from the ledger too, if it is not loaded, and returns its bounds. */
  discardUnloaded(): PageBounds | undefined {
    const page = this.pages.at(0);
    const bounds = page instanceof StoredPage ? page.unloaded : undefined;
    if (!bounds) return undefined;
    this.source!.discard(bounds);
    this.pages.shift();
    this.length -= bounds.length;
    this.bytes -= bounds.bytes;
    return bounds;
  }

  /** Looks only into the pages that have an expired entry. */
  sweep(sweep: ExpirySweep): void {
    const { expired, now } = sweep;
    this.takeFromPages(expired, (page) => {
      sweep.effort++;
      if (page.earliest <= now && !sweep.exhausted) {
        const isUnloaded = page instanceof StoredPage && page.unloaded;
        sweep.effort += isUnloaded ? EFFORT_OF_LOADING : page.length;
        page.sweep(now, expired);
      }
      sweep.earliest = Math.min(sweep.earliest, page.earliest);
    });
  }

  select(selection: Selection): void {
    for (let at = 0; at < this.pages.length; at++) this.pages.at(at)!.select(selection);
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.takeFromPages(taken, (page) => page.extract(selection, taken));
  }

  private openPage({ position }: Entry): Page {
    const { pages, open } = this;
    const isLong = open?.length && this.length - open.length >= MAX_PAGE_LENGTH;
    const parts = isLong && this.source?.boundsOf(open);
    if (parts) {
      pages.pop();
      for (const bounds of parts) this.addStored(bounds);
      open.clear();
      pages.push(open);
      return open;
    }
    // Pages grow with the tail, so that a short one stays small.
    const most = Math.min(Math.max(MIN_PAGE_LENGTH, this.length), MAX_PAGE_LENGTH);
    // Their lengths vary, so that the queues of a fan-out do not all begin one at the same message.
    // While V8 collects, each new typed array can cost milliseconds of its marking.
    this.open = new Page(most - (position % (most >> 1)), this.level);
    pages.push(this.open);
    return this.open;
  }

  private addStored(bounds: PageBounds): void {
    const { pages } = this;
    const last = pages.length > 0 && pages.at(pages.length - 1);
    if (last instanceof StoredPage && last.absorb(bounds)) return;
    pages.push(new StoredPage(this.source!, bounds));
  }

  /** Accounts for the entries that `visit` moves from each page to `taken`. */
  private takeFromPages(taken: Entry[], visit: (page: Page | StoredPage) => void): void {
    const before = taken.length;
    this.pages.retain((page) => {
      visit(page);
      return page.length > 0;
    });
    this.length -= taken.length - before;
    for (let at = before; at < taken.length; at++) this.bytes -= taken[at]!.size;
  }
}
