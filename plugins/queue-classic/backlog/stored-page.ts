import type { Ledger, Logger, StoredEntry } from 'warrenmq';
import { Entry, UNSTORED } from './entry.js';
import { Page, type PageBounds } from './page.js';
import type { Selection } from './selection.js';

/** Bounds the work of loading a page, for which other clients wait. */
const MAX_LENGTH = 4096;
const RETRY_DELAY_MS = 1000;
/** An indexed log has no entry there, so it reads as damaged. */
const LOST = 0;

/** Turns a queue's pages into their bounds, and finds their entries in the ledger's index again. */
export class PageSource {
  /** How many entries are in pages that are not loaded. */
  unloaded = 0;
  /** How many pages have been loaded. */
  loads = 0;
  /** The serial of the newest entry that the ledger has been given. */
  private newestStored = 0;
  /** The last position that was given to an entry out of its turn, as to an evicted delivery. */
  private lastStray = UNSTORED;

  constructor(
    private readonly ledger: Ledger,
    private readonly entryOf: (stored: StoredEntry) => Entry,
    readonly log: Logger,
  ) {}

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
    const parts = ledger.indexed ? page.bounds((first) => ledger.listableUpTo(first)) : undefined;
    return parts && this.lastStray < parts[0]!.first ? parts : undefined;
  }

  /** Whether two neighbours can be one page: nothing lies between them, and it loads quickly. */
  canJoin(page: PageBounds, next: PageBounds): boolean {
    return (
      page.length + next.length <= MAX_LENGTH &&
      next.firstSerial === page.firstSerial + page.length &&
      this.lastStray < page.last &&
      next.last <= this.ledger.listableUpTo(page.first)
    );
  }

  discard({ first, last, length }: PageBounds): void {
    this.ledger.removeBetween(first, last);
    this.unloaded -= length;
  }

  load({ first, last, length, bytes, firstSerial }: PageBounds): Page {
    const found = this.ledger.entriesBetween(first, last);
    this.loads++;
    if (found.length > length) {
      this.log.error(
        `damage to the storage has brought back ${found.length - length} removed messages of a ` +
          'queue; as many others stay on disk, and are not delivered until the node is restarted',
      );
    }
    const page = new Page(length, found[0] ? this.entryOf(found[0]).level : 0);
    let bytesLeft = bytes;
    for (let at = 0; at < length; at++) {
      const stored = found[at];
      // The storage has dropped damaged entries. Stand-ins keep the queue's totals right.
      const entry = stored
        ? this.entryOf(stored)
        : new Entry(LOST, Math.max(Math.floor(bytesLeft / (length - at)), 0), Infinity, 0);
      entry.serial = firstSerial + at;
      bytesLeft -= entry.size;
      page.push(entry);
    }
    return page;
  }
}

/** A page of which only the bounds are in memory, until its entries are needed. */
export class StoredPage {
  private loaded: Page | undefined;

  constructor(
    private readonly source: PageSource,
    private readonly bounds: PageBounds,
  ) {
    source.unloaded += bounds.length;
  }

  /** Absent once it has been loaded. */
  get unloaded(): PageBounds | undefined {
    return this.loaded ? undefined : this.bounds;
  }

  get length(): number {
    return (this.loaded ?? this.bounds).length;
  }

  get earliest(): number {
    return (this.loaded ?? this.bounds).earliest;
  }

  get firstSerial(): number {
    return (this.loaded ?? this.bounds).firstSerial;
  }

  /** Takes in the page that follows it in its list, if that is possible. */
  absorb(next: PageBounds): boolean {
    const { bounds } = this;
    if (this.loaded || !this.source.canJoin(bounds, next)) return false;
    bounds.last = next.last;
    bounds.length += next.length;
    bounds.bytes += next.bytes;
    bounds.earliest = Math.min(bounds.earliest, next.earliest);
    this.source.unloaded += next.length;
    return true;
  }

  /** It throws, and changes nothing, if the storage cannot be read. */
  shift(): Entry {
    return this.load().shift();
  }

  sweep(now: number, expired: Entry[]): void {
    const page = this.tryLoad();
    if (page) page.sweep(now, expired);
    else this.bounds.earliest = now + RETRY_DELAY_MS;
  }

  /** Looking leaves nothing in memory. */
  select(selection: Selection): void {
    if (this.loaded) this.loaded.select(selection);
    else if (this.touches(selection)) this.source.load(this.bounds).select(selection);
  }

  extract(selection: Selection, taken: Entry[]): void {
    if (this.touches(selection)) this.tryLoad()?.extract(selection, taken);
  }

  private touches(selection: Selection): boolean {
    const { firstSerial, length } = this.bounds;
    return selection.touches(firstSerial, firstSerial + length - 1);
  }

  private load(): Page {
    if (this.loaded) return this.loaded;
    this.loaded = this.source.load(this.bounds);
    this.source.unloaded -= this.bounds.length;
    return this.loaded;
  }

  /** For a search of many pages, which cannot be left half done. */
  private tryLoad(): Page | undefined {
    try {
      return this.load();
    } catch (err) {
      this.source.log.error({ err }, 'a part of a backlog cannot be read');
      return undefined;
    }
  }
}
