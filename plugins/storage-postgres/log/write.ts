import { statement } from '../database.js';
import type { Batch } from './batch.js';

/** Who may write to a log: its holder, in the epoch that opening it began. */
export interface Fence {
  readonly log: string;
  readonly holder: number | null;
  readonly epoch: number;
  /** The log is another's now, or the database has lost writes: it has to be opened again. */
  lost: boolean;
}

// All of it hangs on the update of the log's row, which checks the fence and locks out a takeover
// until the commit. Writes are numbered, so one whose outcome is unknown can be repeated, and an
// attempt that arrives after its successor does nothing.
export const WRITE = statement(
  'write',
  `with fence as (
    update warren.logs set writes = $4, next = $5, open = $6
    where name = $1 and holder is not distinct from $2 and epoch = $3
      and writes between $4::bigint - 1 and $4
    returning name
  ), put as (
    insert into warren.batches (log, first, removed, notes, owners, entries, data)
    select name, first, removed, notes, owners,
      substring($7::bytea from start for head), substring($7 from start + head for size)
    from fence, unnest(
      $8::bigint[], $9::bytea[], $10::text[], $11::text[], $12::int[], $13::int[], $14::int[]
    ) as batch (first, removed, notes, owners, start, head, size)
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
  ) select from fence`,
);

/** One write, as it is sent each time that it is tried. */
export interface Write {
  readonly values: unknown[];
  readonly bytes: number;
  /** The batches whose messages it stores. */
  readonly stored: readonly Batch[];
}

const firstOf = ({ first }: Batch): number => first;
const removedOf = ({ removed }: Batch): Buffer => Buffer.from(removed);
const notesOf = ({ notes }: Batch): string => (notes ? JSON.stringify(notes) : '');

/** Captures the state of the batches that have changed. `head` is the first six values. */
export function composeWrite(head: unknown[], changed: readonly Batch[]): Write {
  const dropped = changed.filter(({ live }) => live === 0);
  const noted = changed.filter(({ live, messages }) => live > 0 && !messages);
  const stored = changed.filter(({ live, messages }) => live > 0 && messages);
  for (const batch of stored) batch.seal();
  // `pg` sends a lone Buffer as it is, but those in an array as hex.
  const bytes = stored.reduce((sum, { entries, size }) => sum + entries.length + size, 0);
  const blob = Buffer.allocUnsafe(bytes);
  let at = 0;
  const starts = stored.map((batch) => {
    const start = at;
    at = batch.copyData(blob, at + batch.entries.copy(blob, at));
    return start + 1;
  });
  const values = [
    ...head,
    blob,
    stored.map(firstOf),
    stored.map(removedOf),
    stored.map(notesOf),
    stored.map(({ owners }) => JSON.stringify(owners)),
    starts,
    stored.map(({ entries }) => entries.length),
    stored.map(({ size }) => size),
    noted.map(firstOf),
    noted.map(removedOf),
    noted.map(notesOf),
    dropped.map(firstOf),
  ];
  const touched = dropped.reduce((sum, { size }) => sum + size / 8, changed.length * 1024);
  return { values, bytes: bytes + touched, stored };
}
