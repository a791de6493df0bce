import type { Message } from 'warrenmq';
import { Batch } from './batch.js';
import type { Batches } from './batches.js';
import type { Reader } from './reader.js';
import type { Writer } from './writer.js';

/** A batch that is being consumed will soon be empty, so it is left alone for this long. */
const REST = 3000;
const BATCHES_AT_ONCE = 16;

/** Writes sparse batches anew, so that an old message pins no more than its own bytes. */
export class Compactor {
  private stirred = new Set<Batch>();
  private rested = new Set<Batch>();
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;

  constructor(
    private readonly batches: Batches,
    private readonly reader: Reader,
    private readonly writer: Writer,
  ) {}

  /** A batch has lost an entry. */
  consider(batch: Batch): void {
    if (batch.live === 0) this.stirred.delete(batch);
    if (!batch.sparse || this.stopped) return;
    this.stirred.add(batch);
    this.timer ??= setTimeout(() => void this.round(), REST).unref();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private async round(): Promise<void> {
    const due = [...this.rested].filter((batch) => !this.stirred.has(batch));
    this.rested = this.stirred;
    this.stirred = new Set();
    while (due.length > 0 && !this.stopped) {
      const some = due.splice(-BATCHES_AT_ONCE);
      try {
        await Promise.all(some.map((batch) => this.compact(batch)));
        await this.writer.sync();
      } catch {
        // The writer reports a database that fails, and the next round tries again.
        for (const batch of [...some, ...due.splice(0)]) this.rested.add(batch);
      }
    }
    const more = !this.stopped && this.rested.size + this.stirred.size > 0;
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
    if (this.writer.draft === batch) this.writer.draft = undefined;
    this.batches.replace(dense);
    this.writer.note(dense, dense.size);
  }
}
