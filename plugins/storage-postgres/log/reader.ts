import { BrokerError, Message } from 'warrenmq';
import { type Database, statement } from '../database.js';
import type { Batch } from './batch.js';
import type { BatchIndex } from './batch-index.js';

/** Two messages are fetched as one range if no more bytes than this lie between them. */
const MAX_GAP_BYTES = 4096;

// The size check detects a row that was compacted meanwhile, which moves its messages.
const READ = statement(
  'read',
  `select (
    select substring(data from start + 1 for length) from warren.batches
    where log = $1 and first = range.first and octet_length(data) = size
  ) as data
  from unnest($2::bigint[], $3::int[], $4::int[], $5::int[])
    with ordinality as range (first, size, start, length, ordinal)
  order by ordinal`,
);

/** A range of one row's data, and the entries in it, each with its index in the result. */
interface Range {
  readonly batch: Batch;
  readonly start: number;
  end: number;
  readonly wanted: { readonly slot: number; readonly index: number }[];
}

/** Fetches the messages of a log by position. */
export class LogReader {
  constructor(
    private readonly database: Database,
    private readonly log: string,
    private readonly batches: BatchIndex,
  ) {}

  async read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    const messages = positions.map((): Message | undefined => undefined);
    const ranges = this.plan(positions, messages);
    if (ranges.length === 0) return messages;
    const lengths = ranges.map(({ start, end }) => end - start);
    const values = [
      this.log,
      ranges.map(({ batch }) => batch.first),
      ranges.map(({ batch }) => batch.size),
      ranges.map(({ start }) => start),
      lengths,
    ];
    const bytes = lengths.reduce((sum, length) => sum + 2 * length, 0);
    const rows = await this.database.run<{ data: Buffer | null }>(READ, values, bytes);
    for (const [at, { batch, start, wanted }] of ranges.entries()) {
      const { data } = rows[at]!;
      if (!data && batch.live > 0 && this.batches.find(batch.first) === batch) {
        throw new BrokerError('storage-failed', `a row of the log '${this.log}' is missing`);
      }
      if (!data) return this.read(positions);
      for (const { slot, index } of wanted) {
        const from = batch.startAt(slot) - start;
        messages[index] = Message.decode(data, from, from + batch.lengthAt(slot));
      }
    }
    return messages;
  }

  /** Fills in the messages that are still in memory, and returns the ranges with the others. */
  private plan(positions: readonly number[], messages: (Message | undefined)[]): Range[] {
    const ranges: Range[] = [];
    for (const [index, position] of positions.entries()) {
      const batch = this.batches.find(position);
      const slot = batch?.slotOf(position) ?? -1;
      if (!batch || slot < 0) continue;
      messages[index] = batch.messages?.[slot];
      if (batch.messages) continue;
      const start = batch.startAt(slot);
      let range = ranges.at(-1);
      if (range?.batch !== batch || start < range.start || start > range.end + MAX_GAP_BYTES) {
        range = { batch, start, end: start, wanted: [] };
        ranges.push(range);
      }
      range.end = Math.max(range.end, start + batch.lengthAt(slot));
      range.wanted.push({ slot, index });
    }
    return ranges;
  }
}
