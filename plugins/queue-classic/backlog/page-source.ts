import type { Ledger, Logger, StoredEntry } from 'warrenmq';
import { Entry, UNSTORED } from './entry.js';
import { Page, type PageBounds } from './page.js';
import type { PageBudget } from './page-budget.js';

/** Bounds the work of loading a page, for which other clients wait. */
export const MAX_STORED_LENGTH = 4096;
/**
 * The position of a stand-in for a lost entry. No log has it, so the entry reads as damaged. It is
 * below `UNSTORED`, so `boundsOf` refuses a page that has it.
 */
const LOST = -2;

/** Turns a queue's pages into their bounds, and finds their entries in the ledger's index again. */
export class PageSource {
  /** How many entries are in pages that are not loaded. */
  unloaded = 0;
  /** The serial of the newest entry that the ledger has been given. */
  private newestStored = 0;
  /** The last position that was given to an entry out of its turn, as to an evicted delivery. */
  private lastStray = UNSTORED;

  constructor(
    private readonly ledger: Ledger,
    private readonly entryOf: (stored: StoredEntry) => Entry,
    readonly budget: PageBudget,
    readonly log: Logger,
  ) {}

  /** Without an index, no page can be loaded again. */
  get indexed(): boolean {
    return this.ledger.indexed;
  }

  /** Call it for each entry that is appended or restored. */
  stored(serial: number, position: number): void {
    if (serial > this.newestStored) this.newestStored = serial;
    else this.lastStray = position;
  }

  /**
   * The bounds of a page, if the ledger has no other entries within them. That is so if the entries
   * arrived one after the other, and nothing was stored out of turn since the first.
   */
  boundsOf(page: Page): PageBounds[] | undefined {
    const { ledger } = this;
    if (!ledger.indexed || this.lastStray >= page.firstPosition) return undefined;
    return page.bounds((first) => ledger.listableUpTo(first));
  }

  /** Adds `next` to the page before it, if nothing lies between them and the sum loads quickly. */
  join(page: PageBounds, next: PageBounds): boolean {
    const canJoin =
      page.length + next.length <= MAX_STORED_LENGTH &&
      next.firstSerial === page.firstSerial + page.length &&
      this.lastStray < page.last &&
      next.last <= this.ledger.listableUpTo(page.first);
    if (!canJoin) return false;
    page.last = next.last;
    page.length += next.length;
    page.bytes += next.bytes;
    page.earliest = Math.min(page.earliest, next.earliest);
    page.latest =
      page.latest !== undefined && page.latest <= next.earliest ? next.latest : undefined;
    return true;
  }

  discard({ first, last, length }: PageBounds): void {
    this.ledger.removeBetween(first, last);
    this.unloaded -= length;
  }

  /** Loads its first `count` entries or more, and leaves it the bounds of the rest. */
  load(bounds: PageBounds, count = bounds.length): Page {
    const page = this.split(bounds, count);
    this.unloaded -= page.length;
    return page;
  }

  /** Its entries, for a look that leaves nothing in memory. */
  copy(bounds: PageBounds): Page {
    return this.split({ ...bounds }, bounds.length);
  }

  /** It throws, and changes nothing, if the storage cannot be read. */
  private split(rest: PageBounds, count: number): Page {
    const limit = count < rest.length ? count : Infinity;
    const found = this.ledger.entriesBetween(rest.first, rest.last, limit);
    if (found.length > rest.length) {
      this.log.error(
        `damage to the storage has brought back ${found.length - rest.length} removed messages of ` +
          'a queue; as many others stay on disk, and are not delivered until the node is restarted',
      );
    }
    const length = found.length < limit ? rest.length : limit;
    const page = new Page(length, found[0] ? this.entryOf(found[0]).level : 0);
    for (let at = 0; at < length; at++) {
      const stored = found[at];
      // The storage has dropped damaged entries. Stand-ins keep the queue's totals right.
      const entry = stored
        ? this.entryOf(stored)
        : new Entry(LOST, Math.max(Math.floor(rest.bytes / rest.length), 0), Infinity, 0);
      entry.serial = rest.firstSerial++;
      rest.first = entry.position + 1;
      rest.length--;
      rest.bytes -= entry.size;
      if (rest.latest !== undefined) rest.earliest = entry.deadline;
      page.push(entry);
    }
    return page;
  }
}
