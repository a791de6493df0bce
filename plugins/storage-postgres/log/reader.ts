import { BrokerError, Message } from 'warrenmq';
import { statement } from '../database.js';
import type { Batch } from './batch.js';
import type { BatchIndex } from './batch-index.js';
import type { Reads } from './read-limiter.js';

/** Two messages are fetched as one range if no more bytes than this lie between them. */
const MAX_GAP_BYTES = 4096;
/** The data arrives as hex, and is decoded in one go. */
const MAX_STATEMENT_BYTES = 1024 * 1024;
const MIN_SHARED_BYTES = 16 * 1024;
const MAX_SHARED_RANGES = 256;

// The size check spares the server a row that was rewritten meanwhile, which moves its messages.
const READ = statement(
  'read',
  `select (
    select encode(substring(data from start + 1 for length), 'hex') from warren.batches
    where log = $1 and first = range.first and octet_length(data) = size
  ) as hex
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
  data?: Buffer | undefined;
}

/** The part of a range that one statement fetches. */
interface Piece {
  readonly range: Range;
  readonly offset: number;
  readonly length: number;
}

/** A range that has been fetched, or is being fetched, for as long as anybody keeps its bytes. */
interface SharedRange {
  readonly batch: Batch;
  readonly data: WeakRef<Buffer>;
  /** Resolves with the batches whose rows were not found. */
  readonly fetched: Promise<readonly Batch[]>;
}

const keyOf = ({ batch, start, end }: Range): string => `${batch.first} ${start} ${end}`;

const isWorthSharing = ({ start, end }: Range): boolean => end - start >= MIN_SHARED_BYTES;

/** Fetches the messages of a log by position. Queues that read the same message share its bytes. */
export class LogReader {
  private readonly shared = new Map<string, SharedRange>();

  constructor(
    private readonly reads: Reads,
    private readonly log: string,
    private readonly batches: BatchIndex,
  ) {}

  /** Reads as many of the first positions as fit in `maxBytes`, and at least one. */
  async read(positions: readonly number[], maxBytes = Infinity): Promise<(Message | undefined)[]> {
    const messages: (Message | undefined)[] = [];
    const ranges = this.plan(positions, maxBytes, messages);
    if (ranges.length === 0) return messages;
    const missing = await this.fetch(ranges);
    if (missing.length > 0 || ranges.some(({ batch }) => batch.replaced)) {
      this.shared.clear();
      if (missing.every(({ live }) => live === 0)) return this.read(positions, maxBytes);
      throw new BrokerError('storage-failed', `a row of the log '${this.log}' is missing`);
    }
    for (const { batch, start, wanted, data } of ranges) {
      for (const { slot, index } of wanted) {
        const from = batch.startAt(slot) - start;
        messages[index] = Message.decode(data!, from, from + batch.lengthAt(slot));
      }
    }
    return messages;
  }

  /** Adds a place to `messages` for each position that fits, and returns the ranges to fetch. */
  private plan(
    positions: readonly number[],
    maxBytes: number,
    messages: (Message | undefined)[],
  ): Range[] {
    const ranges: Range[] = [];
    let bytes = 0;
    for (const [index, position] of positions.entries()) {
      const batch = this.batches.find(position);
      const slot = batch?.slotOf(position) ?? -1;
      if (!batch || slot < 0) {
        messages.push(undefined);
        continue;
      }
      const start = batch.startAt(slot);
      const end = start + batch.lengthAt(slot);
      const last = ranges.at(-1);
      const joins =
        last?.batch === batch && start >= last.start && start <= last.end + MAX_GAP_BYTES;
      bytes += joins ? Math.max(0, end - last.end) : end - start;
      if (bytes > maxBytes && index > 0) break;
      messages.push(batch.messages?.[slot]);
      if (batch.messages) continue;
      if (joins) {
        last.end = Math.max(last.end, end);
        last.wanted.push({ slot, index });
      } else ranges.push({ batch, start, end, wanted: [{ slot, index }] });
    }
    return ranges;
  }

  /** Gives each range its data, and returns the batches whose rows were not found. */
  private async fetch(ranges: readonly Range[]): Promise<Batch[]> {
    const { shared } = this;
    const own: Range[] = [];
    const awaited = new Set<SharedRange['fetched']>();
    for (const range of ranges) {
      const known = isWorthSharing(range) ? shared.get(keyOf(range)) : undefined;
      range.data = known?.batch === range.batch ? known.data.deref() : undefined;
      if (range.data) awaited.add(known!.fetched);
      else {
        range.data = Buffer.allocUnsafeSlow(range.end - range.start);
        own.push(range);
      }
    }
    const statements = splitIntoStatements(own).map((pieces) => this.fetchPieces(pieces));
    const fetched = Promise.all(statements).then((missing) => missing.flat());
    fetched.catch(() => shared.clear());
    for (const range of own.filter(isWorthSharing)) {
      if (shared.size === MAX_SHARED_RANGES) shared.delete(shared.keys().next().value!);
      shared.set(keyOf(range), { batch: range.batch, data: new WeakRef(range.data!), fetched });
    }
    return (await Promise.all([fetched, ...awaited])).flat();
  }

  private async fetchPieces(pieces: readonly Piece[]): Promise<Batch[]> {
    const values = [
      this.log,
      pieces.map(({ range }) => range.batch.first),
      pieces.map(({ range }) => range.batch.size),
      pieces.map(({ range, offset }) => range.start + offset),
      pieces.map(({ length }) => length),
    ];
    const bytes = pieces.reduce((sum, { length }) => sum + 2 * length, 0);
    const rows = await this.reads.run<{ hex: string | null }>(READ, values, bytes);
    const missing: Batch[] = [];
    for (const [at, { range, offset }] of pieces.entries()) {
      const row = rows[at]!;
      if (row.hex === null) missing.push(range.batch);
      else range.data!.write(row.hex, offset, 'hex');
      // The query is old by now, and would keep the text in memory until a full collection.
      row.hex = null;
    }
    return missing;
  }
}

function splitIntoStatements(ranges: readonly Range[]): Piece[][] {
  const statements: Piece[][] = [];
  let room = 0;
  for (const range of ranges) {
    for (let offset = 0, size = range.end - range.start; offset < size; ) {
      if (room === 0) {
        statements.push([]);
        room = MAX_STATEMENT_BYTES;
      }
      const length = Math.min(size - offset, room);
      statements.at(-1)!.push({ range, offset, length });
      offset += length;
      room -= length;
    }
  }
  return statements;
}
