import {
  forEachPaced,
  type Log,
  type LogEvents,
  type Message,
  type StoredEntry,
  type StoredRun,
  type StoredStream,
  type StreamEvents,
} from 'warrenmq';
import type { LogStores } from '../databases/log-store.js';
import type { DatabaseRegistry } from '../databases/registry.js';
import { LogMover } from '../move/mover.js';
import type { Fence } from '../shared-storage.js';
import { StreamReader } from '../stream/reader.js';
import type { StreamContents } from '../stream/stream.js';
import { loadStreams, PostgresStreams } from '../stream/streams.js';
import { StreamWriter } from '../stream/writer.js';
import { Batch, type BatchRow } from './batch.js';
import { BatchIndex } from './batch-index.js';
import { Compactor } from './compactor.js';
import { SharedOwners } from './owners.js';
import { type Opened, Placement } from './placement.js';
import { LogReader } from './reader.js';
import { Replay } from './replay.js';
import { STAGED } from './write.js';
import type { WriteMemory } from './write-memory.js';
import { LogWriter } from './writer.js';

const ROWS_PER_PAGE = 1024;
/** What an entry costs until it is written, besides its message: its owner, and who waits for it. */
const UNWRITTEN_ENTRY_BYTES = 128;

// What an earlier holder has left of a write that it did not complete. The epoch is checked, since
// a later holder may be staging rows by the time that this runs.
const DROP_STAGED = `
  delete from warren.batches
  where log = (select name || '${STAGED}' from warren.logs where name = $1 and epoch = $2)`;

const PAGE = `
  select first, removed, notes, owners, entries, octet_length(data) as size from warren.batches
  where log = $1 and first > $2 order by first limit ${ROWS_PER_PAGE}`;

/** What the logs of a node share. */
export interface LogResources {
  readonly stores: LogStores;
  readonly registry: DatabaseRegistry;
  readonly memory: WriteMemory;
}

/** A log whose entries are rows of batches. A row is deleted with its last entry. */
export class PostgresLog implements Log {
  readonly fence: Fence;
  readonly streams: readonly string[];
  readonly mover: LogMover;
  private readonly opened: Opened;
  private readonly streamRows: PostgresStreams;
  private readonly batches = new BatchIndex();
  private readonly reader: LogReader;
  private readonly writer: LogWriter;
  private readonly compactor: Compactor;

  private constructor(
    { stores, registry, memory }: LogResources,
    placement: Placement,
    events: LogEvents,
    streams: Map<string, StreamContents>,
    owners: SharedOwners,
  ) {
    const name = placement.fence.log;
    this.fence = placement.fence;
    this.opened = placement.opened;
    this.reader = new LogReader(placement, name, this.batches);
    const writerEvents: LogEvents = {
      congested: (congested) => events.congested(congested),
      failing: (error) => {
        this.streamRows.setFailure(error);
        events.failing(error);
      },
    };
    this.writer = new LogWriter(placement, memory, writerEvents, owners);
    this.mover = new LogMover(stores, registry, placement, this.writer);
    const shared = {
      reader: new StreamReader(placement, name),
      writer: new StreamWriter(this.writer),
      memory,
    };
    this.streams = [...streams.keys()];
    this.streamRows = new PostgresStreams(shared, streams);
    this.compactor = new Compactor(this.batches, this.reader, this.writer);
  }

  static async open(
    resources: LogResources,
    name: string,
    holder: number | null,
    events: LogEvents,
  ): Promise<PostgresLog> {
    const placement = await Placement.open(resources.stores, name, holder);
    const { database } = placement.copy.store;
    await database.run(DROP_STAGED, [name, placement.fence.epoch]);
    const loaded: Batch[] = [];
    const owners = new SharedOwners();
    for (let more = true; more; ) {
      const values = [name, loaded.at(-1)?.first ?? -1];
      const rows = await database.run<BatchRow>(PAGE, values, ROWS_PER_PAGE * 32 * 1024);
      await forEachPaced(rows, (row) => loaded.push(Batch.of(row, owners)));
      more = rows.length === ROWS_PER_PAGE;
    }
    const streams = await loadStreams(database, name);
    const log = new PostgresLog(resources, placement, events, streams, owners);
    await forEachPaced(loaded, (batch) => log.recover(batch));
    log.compactor.grown();
    return log;
  }

  append(owner: string, message: Message, durable: boolean, deadline: number): number {
    const { writer } = this;
    if (!writer.openBatch?.live || !writer.openBatch.hasRoomFor(message)) {
      writer.makeRoom();
      writer.openBatch = new Batch(writer.next);
      this.batches.push(writer.openBatch);
      this.compactor.grown();
    }
    const position = writer.next++;
    const { openBatch } = writer;
    const { size } = openBatch;
    openBatch.add(position, owner, message, durable, deadline);
    writer.markChanged(openBatch, openBatch.size - size + UNWRITTEN_ENTRY_BYTES);
    return position;
  }

  annotate(position: number, deliveries: number, notBefore: number): void {
    const batch = this.batches.find(position);
    if (!batch || batch.slotOf(position) < 0) return;
    this.writer.makeRoom();
    batch.notes ??= {};
    batch.notes[position] = [deliveries, notBefore];
    this.writer.markChanged(batch);
  }

  deliveriesOf(position: number): number {
    return this.batches.find(position)?.notes?.[position]?.[0] ?? 0;
  }

  remove(position: number): void {
    const batch = this.batches.find(position);
    const slot = batch?.slotOf(position) ?? -1;
    if (!batch || slot < 0) return;
    this.writer.makeRoom();
    batch.remove(slot);
    this.writer.markChanged(batch);
    this.compactor.consider(batch);
    if (batch.live === 0) this.batches.noteEmptied();
  }

  atomically(work: () => void): void {
    this.writer.atomically(work);
  }

  sync(): Promise<void> {
    return this.writer.sync();
  }

  read(positions: readonly number[]): Promise<(Message | undefined)[]> {
    return this.reader.read(positions);
  }

  readUpTo(positions: readonly number[], maxBytes: number): Promise<(Message | undefined)[]> {
    return this.reader.read(positions, maxBytes);
  }

  replay(visit: (owner: string, entry: StoredEntry) => void): Promise<void> {
    return this.newReplay().entries(visit);
  }

  replayRuns(visit: (owner: string, run: StoredRun) => void): Promise<void> {
    return this.newReplay().runs(visit);
  }

  entriesBetween(owner: string, first: number, last: number, limit = Infinity): StoredEntry[] {
    const found: StoredEntry[] = [];
    for (const batch of this.batches.between(first, last)) {
      for (const slot of batch.liveSlotsOf(owner)) {
        const entry = batch.entryAt(slot, this.opened.doubtfulBelow);
        if (entry.position >= first && entry.position <= last) found.push(entry);
      }
      if (found.length >= limit) break;
    }
    return found;
  }

  listableUpTo(first: number): number {
    return this.batches.listableUpTo(first);
  }

  openStream(name: string, events: StreamEvents): StoredStream {
    return this.streamRows.open(name, events);
  }

  close(): Promise<void> {
    this.compactor.stop();
    return this.writer.close(() => this.streamRows.close());
  }

  private newReplay(): Replay {
    return new Replay(this.batches, this.writer.next, this.opened.doubtfulBelow);
  }

  private recover(batch: Batch): void {
    this.batches.push(batch);
    this.compactor.consider(batch);
    for (let slot = 0; slot < batch.count; slot++) {
      if (!batch.isDurable(slot)) this.remove(batch.positionAt(slot));
    }
  }
}
