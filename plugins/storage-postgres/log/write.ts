import { copyBytes, type Deferred } from 'warrenmq';
import { type Statement, statement } from '../database.js';
import { MIN_LARGE_BYTES, Pieces } from '../large-query.js';
import type { Batch } from './batch.js';
import type { SharedOwners } from './owners.js';

/** A write of this size takes no further changes, unless they belong to its last atomic step. */
export const FULL_WRITE_BYTES = 4 * 1024 * 1024;
/** A write that has grown beyond this is stored in several statements. */
const MAX_STATEMENT_BYTES = 2 * FULL_WRITE_BYTES;

const MIN_OUTRUN_BYTES = 128 * 1024;

/** Added to a log's name, it names the rows of a write that is not complete. No log has a space. */
export const STAGED = ' staged';

// Every part depends on the update of the log's row, which checks the fence and locks out a takeover
// until the commit. Statements are numbered, so one whose outcome is unknown can be repeated, and an
// attempt that arrives after its successor does nothing.
const writeSql = (rowsOf: string, further = ''): string =>
  `with fence as (
    update warren.logs set writes = $4, next = $5, open = $6
    where name = $1 and holder is not distinct from $2 and epoch = $3
      and writes between $4::bigint - 1 and $4
    returning name
  ), put as (
    insert into warren.batches (log, first, removed, notes, owners, entries, data)
    select ${rowsOf}, first, removed, notes, owners,
      substring($19::bytea from entries_at for entries_size),
      substring($20::bytea from data_at for data_size)
    from fence, unnest(
      $7::bigint[], $8::bytea[], $9::text[], $10::text[],
      $11::int[], $12::int[], $13::int[], $14::int[]
    ) as batch (first, removed, notes, owners, entries_at, entries_size, data_at, data_size)
    on conflict (log, first) do update set removed = excluded.removed, notes = excluded.notes,
      owners = excluded.owners, entries = excluded.entries, data = excluded.data
  ), noted as (
    -- These rows exist. Unlike a join, an upsert is sure to find each by the index.
    insert into warren.batches (log, first, removed, notes, owners, entries, data)
    select name, first, removed, notes, '[]', '', ''
    from fence, unnest($15::bigint[], $16::bytea[], $17::text[]) as batch (first, removed, notes)
    on conflict (log, first) do update set removed = excluded.removed, notes = excluded.notes
  ), dropped as (
    delete from warren.batches where log = (select name from fence) and first = any($18::bigint[])
  ) ${further} select from fence`;

const WRITE = statement('write', writeSql('name'));
const STAGE = statement('stage', writeSql(`name || '${STAGED}'`));
// Renaming a row does not copy its data, which is stored out of line.
const COMPLETE = statement(
  'complete',
  writeSql(
    'name',
    `, renamed as (
      update warren.batches set log = $1 where log = (select name || '${STAGED}' from fence)
    )`,
  ),
);

/** A batch, with what can change of it as it was when its write was sealed. */
interface Row {
  readonly batch: Batch;
  readonly removed: Buffer;
  readonly notes: string;
}

const rowOf = (batch: Batch): Row => ({
  batch,
  removed: batch.copyRemoved(),
  notes: batch.notes ? JSON.stringify(batch.notes) : '',
});
const firstOf = ({ batch }: Row): number => batch.first;
const removedOf = ({ removed }: Row): Buffer => removed;
const notesOf = ({ notes }: Row): string => notes;
const bytesOf = ({ batch }: Row): number => batch.rowBytes;
const totalBytesOf = (rows: readonly Row[]): number =>
  rows.reduce((sum, row) => sum + bytesOf(row), 0);

/** One statement of a write. */
export class WritePart {
  constructor(
    readonly sql: Statement,
    /** The batches whose messages it stores. */
    private readonly stored: readonly Row[],
    private readonly noted: readonly Row[] = [],
    private readonly dropped: readonly Batch[] = [],
  ) {}

  /** Roughly the work that it is for the server. */
  get bytes(): number {
    const { stored, noted, dropped } = this;
    const rows = stored.length + noted.length + dropped.length;
    return dropped.reduce((sum, { size }) => sum + size / 8, totalBytesOf(stored) + rows * 1024);
  }

  /** The statement's values from the seventh on. They may have a copy of its messages. */
  values(): unknown[] {
    const { stored, noted, dropped } = this;
    const batches = stored.map(({ batch }) => batch);
    const entries = batches.map((batch) => batch.entries);
    const entriesSizes = entries.map(({ length }) => length);
    const dataSizes = batches.map(({ size }) => size);
    return [
      stored.map(firstOf),
      stored.map(removedOf),
      stored.map(notesOf),
      batches.map(({ owners }) => JSON.stringify(owners)),
      startsOf(entriesSizes),
      entriesSizes,
      startsOf(dataSizes),
      dataSizes,
      noted.map(firstOf),
      noted.map(removedOf),
      noted.map(notesOf),
      dropped.map(({ first }) => first),
      // `pg` sends a lone Buffer as it is, but those in an array as hex.
      Buffer.concat(entries),
      dataOf(batches),
    ];
  }
}

/** Where each of these lengths starts when they are joined. SQL counts from 1. */
export function startsOf(lengths: readonly number[]): number[] {
  let next = 1;
  return lengths.map((length) => {
    next += length;
    return next - length;
  });
}

/** The messages of the batches, joined. Large ones are not copied, as no budget counts the copy. */
function dataOf(batches: readonly Batch[]): Buffer | Pieces {
  const size = batches.reduce((sum, batch) => sum + batch.size, 0);
  const messages = batches.map((batch) => batch.messagesOfRow());
  const count = messages.reduce((sum, { length }) => sum + length, 0);
  if (size > count * MIN_LARGE_BYTES) {
    return new Pieces(messages.flat().map(({ data, start, end }) => data.subarray(start, end)));
  }
  const joined = Buffer.allocUnsafe(size);
  let at = 0;
  for (const ofRow of messages) {
    for (const { data, start, end } of ofRow) at = copyBytes(data, start, end, joined, at);
  }
  return joined;
}

/**
 * Consecutive changes to a log, which survive a crash together or not at all. If they are too many
 * for one statement, the new rows are first staged, and the last statement moves them into the log.
 */
export class Write {
  /** By first position. It is emptied when the write is sealed. */
  readonly changed = new Map<number, Batch>();
  /** What it keeps in memory. */
  bytes = 0;
  /** The bytes in the rows that it deletes. */
  droppedBytes = 0;
  /** Present once somebody waits for it. */
  done: Deferred | undefined;
  parts: readonly WritePart[] = [];
  /** The position after its last entry, once it is sealed. */
  next = 0;
  /** It is the last one, and records that the log was closed cleanly. */
  closes = false;
  private stored: readonly Row[] = [];

  /** `first` is the position of the first entry that it may add. */
  constructor(private readonly first: number) {}

  /** Deleting a byte costs the server a small part of what storing it does. */
  get full(): boolean {
    return this.bytes + this.droppedBytes / 16 >= FULL_WRITE_BYTES;
  }

  /** Whether it is large, and most of its messages have been removed since it was sealed. */
  get outrun(): boolean {
    const bytes = totalBytesOf(this.stored);
    const liveBytes = this.stored.reduce((sum, { batch }) => sum + batch.liveSize, 0);
    return bytes >= MIN_OUTRUN_BYTES && liveBytes * 4 < bytes;
  }

  /** Captures the state of the batches that have changed. */
  seal(next: number): void {
    const changed = [...this.changed.values()];
    this.changed.clear();
    this.next = next;
    const dropped = changed.filter(({ live }) => live === 0);
    const noted = changed.filter(({ live, sealed }) => live > 0 && sealed).map(rowOf);
    const stored = changed.filter(({ live, sealed }) => live > 0 && !sealed).map(rowOf);
    for (const { batch } of stored) batch.seal();
    for (const batch of dropped) if (!batch.sealed) batch.messages = undefined;
    this.stored = stored;
    if (stored.length === 1 || totalBytesOf(stored) <= MAX_STATEMENT_BYTES) {
      this.parts = [new WritePart(WRITE, stored, noted, dropped)];
      return;
    }
    // A compacted batch replaces a row, which renaming cannot do.
    const compacted = stored.filter((row) => firstOf(row) < this.first);
    const added = stored.filter((row) => firstOf(row) >= this.first);
    const staged = splitBySize(added).map((rows) => new WritePart(STAGE, rows));
    this.parts = [...staged, new WritePart(COMPLETE, compacted, noted, dropped)];
  }

  markStored(owners: SharedOwners): void {
    for (const { batch } of this.stored) batch.markStored(owners);
  }
}

function splitBySize(rows: readonly Row[]): Row[][] {
  const groups: Row[][] = [];
  let bytes = Infinity;
  for (const row of rows) {
    bytes += bytesOf(row);
    if (bytes > MAX_STATEMENT_BYTES) {
      groups.push([]);
      bytes = bytesOf(row);
    }
    groups.at(-1)!.push(row);
  }
  return groups;
}
