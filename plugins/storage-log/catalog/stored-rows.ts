// The catalog is read twice, so that its rows are never in memory all at once. The first reading
// finds the changes that hold a row, and the second hands those out.
import type { CatalogChange } from 'warrenmq';
import type { Folder } from '../files/folder.js';
import { scanBytes } from '../files/scan.js';
import { CATALOG, changesOf, numberOf, SALT } from './commits.js';
import { LastChanges } from './last-changes.js';

export type Row = readonly [key: string, value: string];

/** The second reading takes about this many bytes at a time. */
const SPAN_BYTES = 128 * 1024;

/** Commits that follow one another, in the bytes `[start, end)` of the file. */
interface Span {
  readonly start: number;
  end: number;
  lastCommit: number;
  /** Its changes have the numbers `[firstChange, endChange)`. */
  readonly firstChange: number;
  endChange: number;
}

/** The first reading. */
export class RowFinder {
  private readonly changes = new LastChanges();
  private readonly spans: Span[] = [];

  add(commit: number, start: number, end: number, changes: readonly CatalogChange[]): void {
    const firstChange = this.changes.count + 1;
    for (const change of changes) this.changes.add(change);
    const ending = { end, lastCommit: commit, endChange: this.changes.count + 1 };
    const span = this.spans.at(-1);
    if (span && end - span.start <= SPAN_BYTES) Object.assign(span, ending);
    else this.spans.push({ start, firstChange, ...ending });
  }

  rowsIn(folder: Folder): StoredRows {
    return new StoredRows(folder, this.spans, this.changes.holdsRow);
  }
}

/** The rows, in the order of their last changes. They can be read until the file is rewritten. */
export class StoredRows implements Iterable<Row> {
  constructor(
    private readonly folder: Folder,
    private readonly spans: readonly Span[],
    private readonly holdsRow: Uint8Array,
  ) {}

  get empty(): boolean {
    return !this.holdsRow.includes(1);
  }

  *[Symbol.iterator](): Generator<Row> {
    for (const rows of this.batches()) yield* rows;
  }

  /** The rows of one span after another. */
  *batches(): Generator<Row[]> {
    let buffer = Buffer.alloc(0);
    for (const span of this.spans) {
      if (!this.holdsRow.subarray(span.firstChange, span.endChange).includes(1)) continue;
      const length = span.end - span.start;
      if (buffer.length < length) buffer = Buffer.allocUnsafeSlow(length);
      const bytes = buffer.subarray(0, length);
      this.folder.usingSync(CATALOG, (file) => file.readSync(bytes, span.start));
      yield this.rowsOf(span, bytes);
    }
  }

  private rowsOf(span: Span, bytes: Buffer): Row[] {
    const rows: Row[] = [];
    let commit = 0;
    let number = span.firstChange;
    scanBytes(bytes, SALT, (data, start, end) => {
      if (numberOf(data, start) <= commit) return true;
      commit = numberOf(data, start);
      for (const change of changesOf(data, start, end)) {
        if (this.holdsRow[number++]) rows.push(change as Row);
      }
      return true;
    });
    if (commit === span.lastCommit && number === span.endChange) return rows;
    throw new Error(`${this.folder.pathOf(CATALOG)} has changed while it was being read`);
  }
}
