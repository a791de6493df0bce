import { Column } from 'warrenmq';
import { Entry } from '../backlog/entry.js';
import type { Selection } from '../backlog/selection.js';

const PAGE_LENGTH = 2048;
/** Each table has a range of tokens, so that one of a closed queue means nothing to its successor. */
const TOKENS_PER_TABLE = 2 ** 30;
const MAX_TABLES = 2 ** 22;
let tables = 0;

/** Entries in columns. The row of one that has left is used again. */
class SlotPage {
  size = 0;
  private rows = 0;
  private readonly freeRows: number[] = [];
  private readonly used = new Column();
  private readonly positions = new Column();
  private readonly serials = new Column();
  private readonly sizes = new Column();
  private readonly deadlines = new Column();
  private readonly levels = new Column();
  /** Twice the deliveries, plus one if doubtful. */
  private readonly histories = new Column();
  private readonly groupLocks: (object | undefined)[] = [];

  add(entry: Entry): number {
    const row = this.freeRows.pop() ?? this.rows++;
    this.size++;
    this.used.set(row, 1);
    this.positions.set(row, entry.position);
    this.serials.set(row, entry.serial);
    this.sizes.set(row, entry.size);
    this.deadlines.set(row, entry.deadline);
    this.levels.set(row, entry.level);
    this.histories.set(row, entry.deliveries * 2 + Number(entry.doubtful));
    if (entry.groupLock) this.groupLocks[row] = entry.groupLock;
    return row;
  }

  has(row: number): boolean {
    return row < this.rows && this.used.get(row) === 1;
  }

  get(row: number): Entry {
    const position = this.positions.get(row);
    const deadline = this.deadlines.get(row);
    const entry = new Entry(position, this.sizes.get(row), deadline, this.levels.get(row));
    const history = this.histories.get(row);
    entry.serial = this.serials.get(row);
    entry.deliveries = history >>> 1;
    entry.doubtful = (history & 1) === 1;
    entry.groupLock = this.groupLocks[row];
    return entry;
  }

  setGroupLock(row: number, lock: object | undefined): void {
    this.groupLocks[row] = lock;
  }

  delete(row: number): void {
    this.size--;
    this.used.set(row, 0);
    if (this.groupLocks[row]) this.groupLocks[row] = undefined;
    this.freeRows.push(row);
  }

  select(selection: Selection): void {
    for (let row = 0; row < this.rows; row++) {
      if (selection.covers(this.serials.get(row)) && this.has(row)) selection.offer(this.get(row));
    }
  }
}

/** Unsettled entries whose messages are only in the ledger. Each is a few bytes, and has a token. */
export class EvictedEntries {
  length = 0;
  private readonly firstToken = (tables++ % MAX_TABLES) * TOKENS_PER_TABLE;
  private readonly pages: (SlotPage | undefined)[] = [];
  /** The indexes of the pages that have room. */
  private readonly notFull: number[] = [];

  /** The entry must be stored. Returns its token. */
  add(entry: Entry): number {
    const { pages, notFull } = this;
    if (notFull.length === 0) notFull.push(pages.length);
    const index = notFull.at(-1)!;
    pages[index] ??= new SlotPage();
    const row = pages[index].add(entry);
    if (pages[index].size === PAGE_LENGTH) notFull.pop();
    this.length++;
    return this.firstToken + index * PAGE_LENGTH + row;
  }

  /** Returns a copy. */
  get(token: number): Entry | undefined {
    const page = this.pages[this.indexOf(token)];
    return page?.has(token % PAGE_LENGTH) ? page.get(token % PAGE_LENGTH) : undefined;
  }

  take(token: number): Entry | undefined {
    const entry = this.get(token);
    if (!entry) return undefined;
    const index = this.indexOf(token);
    const page = this.pages[index]!;
    if (page.size === PAGE_LENGTH) this.notFull.push(index);
    page.delete(token % PAGE_LENGTH);
    if (page.size === 0) this.pages[index] = undefined;
    this.length--;
    return entry;
  }

  setGroupLock(token: number, lock: object | undefined): void {
    this.pages[this.indexOf(token)]!.setGroupLock(token % PAGE_LENGTH, lock);
  }

  /** Entries may be added and taken meanwhile. */
  *tokens(): Generator<number, void> {
    const { pages } = this;
    for (let index = 0; index < pages.length; index++) {
      for (let row = 0; row < PAGE_LENGTH && pages[index]; row++) {
        if (pages[index]!.has(row)) yield this.firstToken + index * PAGE_LENGTH + row;
      }
    }
  }

  /** Offers copies of its entries. */
  select(selection: Selection): void {
    for (const page of this.pages) page?.select(selection);
  }

  private indexOf(token: number): number {
    return Math.floor((token - this.firstToken) / PAGE_LENGTH);
  }
}
