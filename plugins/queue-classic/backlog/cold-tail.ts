import { Ring } from 'warrenmq';
import type { Entry } from './entry.js';
import { Page } from './page.js';
import type { Selection } from './selection.js';
import type { Sweep } from './sweep.js';

const SMALLEST_PAGE = 8;
const LARGEST_PAGE = 2048;

/** The far end of a lane, whose messages are only in the ledger. */
export class ColdTail {
  length = 0;
  bytes = 0;
  private readonly pages = new Ring<Page>();

  constructor(private readonly level: number) {}

  push(entry: Entry): void {
    let page = this.length > 0 ? this.pages.at(this.pages.length - 1) : undefined;
    if (!page || page.full) {
      // Pages grow with the tail, so that a short one stays small.
      page = new Page(Math.min(Math.max(SMALLEST_PAGE, this.length), LARGEST_PAGE), this.level);
      this.pages.push(page);
    }
    page.push(entry);
    this.length++;
    this.bytes += entry.size;
  }

  /** The tail must not be empty. */
  shift(): Entry {
    const page = this.pages.at(0)!;
    const entry = page.shift();
    if (page.length === 0) this.pages.shift();
    this.length--;
    this.bytes -= entry.size;
    return entry;
  }

  /** Opens only the pages that have something due. */
  sweep(sweep: Sweep): void {
    const { expired, now } = sweep;
    this.thin(expired, (page) => {
      sweep.effort++;
      if (page.earliest <= now && !sweep.spent) {
        sweep.effort += page.length;
        page.sweep(now, expired);
      }
      sweep.earliest = Math.min(sweep.earliest, page.earliest);
    });
  }

  show(selection: Selection): void {
    for (let at = 0; at < this.pages.length; at++) this.pages.at(at)!.show(selection);
  }

  extract(selection: Selection, taken: Entry[]): void {
    this.thin(taken, (page) => page.extract(selection, taken));
  }

  /** Accounts for the entries that `visit` moves from each page to `taken`. */
  private thin(taken: Entry[], visit: (page: Page) => void): void {
    const before = taken.length;
    this.pages.retain((page) => {
      visit(page);
      return page.length > 0;
    });
    this.length -= taken.length - before;
    for (let at = before; at < taken.length; at++) this.bytes -= taken[at]!.size;
  }
}
