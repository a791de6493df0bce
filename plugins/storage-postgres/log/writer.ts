import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { BrokerError, type LogEvents } from 'warrenmq';
import { type Database, statement } from '../database.js';
import type { Fence } from '../shared-storage.js';
import type { Batch } from './batch.js';

/** How long a change that nobody waits for may stay unwritten. */
const FLUSH_DELAY_MS = 20;
const RETRY_DELAY_MS = 200;
const CONGESTED_BYTES = 8 * 1024 * 1024;

// Every part depends on the update of the log's row, which checks the fence and locks out a takeover
// until the commit. Writes are numbered, so one whose outcome is unknown can be repeated, and an
// attempt that arrives after its successor does nothing.
const WRITE = statement(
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

/** The parameters of one write. A retry sends the same ones. */
interface Write {
  readonly values: unknown[];
  readonly bytes: number;
  /** The batches whose messages it stores. */
  readonly stored: readonly Batch[];
}

/** Stores a log's changes, one statement at a time. Each has all changes since the last. */
export class LogWriter {
  /** The batch that new entries go to. */
  openBatch: Batch | undefined;
  private changed = new Map<number, Batch>();
  private bytes = 0;
  private congested = false;
  private writes = 0;
  /** The last write that has begun. It stays rejected until a repetition of it succeeds. */
  private latest = Promise.resolve();
  /** The next write, once it is requested. It fails if `latest` does. */
  private queued: Promise<void> | undefined;
  private retrying: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private closing = false;

  /** `next` is the position of the next entry. */
  constructor(
    private readonly database: Database,
    private readonly fence: Fence,
    private readonly events: LogEvents,
    public next: number,
  ) {}

  /** Schedules a write of a batch, which has grown by `bytes`. */
  markChanged(batch: Batch, bytes = 0): void {
    if (this.fence.lost) return;
    this.changed.set(batch.first, batch);
    this.bytes += bytes;
    if (this.bytes > CONGESTED_BYTES && !this.congested) this.setCongested(true);
    this.timer ??= setTimeout(() => this.sync(), FLUSH_DELAY_MS);
  }

  sync(): Promise<void> {
    return this.retrying || this.changed.size === 0 ? this.latest : this.queueWrite();
  }

  /** Tries once to store what is left. */
  async close(): Promise<void> {
    this.closing = true;
    await this.retrying;
    clearTimeout(this.timer);
    await this.queueWrite();
  }

  private queueWrite(): Promise<void> {
    if (this.queued) return this.queued;
    // The rest of this turn's messages join the write, and so does all of an atomic step.
    this.queued = this.latest.then(nextTurn).then(() => this.write());
    // A failure is reported as an event, so nobody has to be listening here.
    this.queued.catch(() => {});
    return this.queued;
  }

  private async write(): Promise<void> {
    const { log, holder, epoch } = this.fence;
    const head = [log, holder, epoch, ++this.writes, this.next, !this.closing];
    const write = composeWrite(head, [...this.changed.values()]);
    clearTimeout(this.timer);
    this.latest = this.queued!;
    this.timer = this.openBatch = this.queued = undefined;
    this.changed = new Map();
    this.bytes = 0;
    if (this.congested) this.setCongested(false);
    try {
      await this.attempt(write);
    } catch (error) {
      if (!this.closing) this.events.failing(BrokerError.from(error));
      this.retrying = this.retry(write);
      throw error;
    }
  }

  private async retry(write: Write): Promise<void> {
    while (!this.fence.lost && !this.closing) {
      await sleep(RETRY_DELAY_MS);
      try {
        await this.attempt(write);
      } catch (error) {
        if (this.fence.lost && !this.closing) this.events.failing(BrokerError.from(error));
        continue;
      }
      this.latest = Promise.resolve();
      this.queued = this.retrying = undefined;
      this.events.failing();
      void this.sync();
      return;
    }
  }

  private async attempt({ values, bytes, stored }: Write): Promise<void> {
    if ((await this.database.run(WRITE, values, bytes)).length === 0) {
      this.fence.lost = true;
      this.changed.clear();
      const reason = 'was opened by another node, or the database has lost writes to it';
      throw new BrokerError('storage-failed', `the log '${this.fence.log}' ${reason}`);
    }
    for (const batch of stored) batch.messages = undefined;
  }

  private setCongested(congested: boolean): void {
    this.congested = congested;
    this.events.congested(congested);
    if (congested) void this.sync();
  }
}

const firstOf = ({ first }: Batch): number => first;
const removedOf = ({ removed }: Batch): Buffer => Buffer.from(removed);
const notesOf = ({ notes }: Batch): string => (notes ? JSON.stringify(notes) : '');

/** Captures the state of the batches that have changed. `head` is the first six values. */
function composeWrite(head: unknown[], changed: readonly Batch[]): Write {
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
