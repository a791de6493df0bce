import type { Message } from 'warrenmq';
import { Batch } from './batch.js';
import type { BatchIndex } from './batch-index.js';
import type { LogReader } from './reader.js';
import type { LogWriter } from './writer.js';

/** A batch that is being consumed will soon be empty, so it is left alone for this long. */
const ROUND_INTERVAL_MS = 3000;
const MAX_CONCURRENT_BATCHES = 16;

/** Rewrites sparse batches, so that an old message pins no more than its own bytes. */
export class Compactor {
  /** Sparse batches that have lost an entry since the last round, and in the round before. */
  private recent = new Set<Batch>();
  private candidates = new Set<Batch>();
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;

  constructor(
    private readonly batches: BatchIndex,
    private readonly reader: LogReader,
    private readonly writer: LogWriter,
  ) {}

  /** Call this when a batch has lost an entry. */
  consider(batch: Batch): void {
    if (batch.live === 0) this.recent.delete(batch);
    if (!batch.sparse || this.stopped) return;
    this.recent.add(batch);
    this.timer ??= setTimeout(() => void this.round(), ROUND_INTERVAL_MS).unref();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private async round(): Promise<void> {
    const due = [...this.candidates].filter((batch) => !this.recent.has(batch));
    this.candidates = this.recent;
    this.recent = new Set();
    while (due.length > 0 && !this.stopped) {
      const some = due.splice(-MAX_CONCURRENT_BATCHES);
      try {
        await Promise.all(some.map((batch) => this.compact(batch)));
        await this.writer.sync();
      } catch {
        // The writer reports a database that fails, and the next round tries again.
        for (const batch of [...some, ...due.splice(0)]) this.candidates.add(batch);
      }
    }
    const more = !this.stopped && this.candidates.size + this.recent.size > 0;
    this.timer = more ? this.timer!.refresh() : undefined;
  }

  private async compact(batch: Batch): Promise<void> {
    const slots = batch.liveSlots();
    const messages = await this.reader.read(slots.map((slot) => batch.positionAt(slot)));
    if (this.stopped || batch.live === 0 || this.batches.find(batch.first) !== batch) return;
    const dense = new Batch(batch.first);
    let message: Message | undefined;
    let start = -1;
    for (const [index, slot] of slots.entries()) {
      if (!batch.isLive(slot)) continue;
      // Entries that shared a message go on sharing it.
      if (batch.startAt(slot) !== start) message = messages[index];
      start = batch.startAt(slot);
      const { position, deadline } = batch.entryAt(slot);
      dense.add(position, batch.ownerAt(slot), message!, batch.isDurable(slot), deadline);
    }
    dense.notes = batch.notes;
    if (this.writer.openBatch === batch) this.writer.openBatch = undefined;
    this.batches.replace(dense);
    this.writer.markChanged(dense, dense.size);
  }
}
