import { type GateServices, giveWay, type Message, type Watcher } from 'warrenmq';
import type { IdCache } from './cache.js';
import { idOf } from './identity.js';
import type { Settings } from './settings.js';

/** A `Map` stops the process while it rehashes: for 30 ms at this size, and 100 ms at a million. */
const MAX_BATCH_SIZE = 400_000;
const MAX_SLACK = 16_384;
const MAX_TRIMMED_AT_ONCE = 2 * MAX_SLACK;

/** The ids of messages that have arrived one after the other. */
class IdBatch {
  /** By serial, the oldest first. */
  readonly ids = new Map<number, string>();
  /** An id can be there twice, if both copies arrived before deduplication was enabled. */
  readonly copies = new Map<string, number>();

  add(serial: number, id: string, isNew: boolean): void {
    this.ids.set(serial, id);
    this.copies.set(id, isNew ? 1 : (this.copies.get(id) ?? 0) + 1);
  }

  /** Returns whether the message was here. */
  delete(serial: number): boolean {
    const id = this.ids.get(serial);
    if (id === undefined) return false;
    const others = this.ids.size === this.copies.size ? 0 : this.copies.get(id)! - 1;
    this.ids.delete(serial);
    if (others > 0) this.copies.set(id, others);
    else this.copies.delete(id);
    return true;
  }
}

/**
 * The ids of the messages that are in a queue. It stores nothing: after a restart it reads them
 * from the queue, so the two cannot disagree.
 */
export class QueuedIdCache implements IdCache, Watcher {
  readonly ready: Promise<void>;
  size = 0;
  /** The oldest first. Only the last may be empty. */
  private readonly batches = [new IdBatch()];
  /** Saves `entered` from decoding the id that `check` has just decoded. */
  private checked: Message | undefined;
  private checkedId: string | undefined;

  constructor(
    services: GateServices,
    private settings: Settings,
    private readonly maxBatchSize = MAX_BATCH_SIZE,
  ) {
    this.ready = services.watch(this, settings.size);
  }

  check(message: Message): boolean {
    const id = idOf(message);
    if (id !== undefined) for (const { copies } of this.batches) if (copies.has(id)) return false;
    this.checked = message;
    this.checkedId = id;
    return true;
  }

  entered(serial: number, message: Message): void {
    const { batches, settings } = this;
    const checked = message === this.checked;
    const id = checked ? this.checkedId : idOf(message);
    this.checked = undefined;
    if (id === undefined) return;
    if (batches.at(-1)!.ids.size >= this.maxBatchSize) batches.push(new IdBatch());
    batches.at(-1)!.add(serial, id, checked);
    // Finding a map's oldest key scans past the deleted ones, so many ids are trimmed at a time.
    const slack = Math.min(settings.size >> 6, MAX_SLACK);
    if (++this.size > settings.size + slack) this.trim();
  }

  left(serial: number): void {
    const { batches } = this;
    for (let at = 0; at < batches.length; at++) {
      if (!batches[at]!.delete(serial)) continue;
      this.size--;
      if (at < batches.length - 1 && batches[at]!.ids.size === 0) batches.splice(at, 1);
      return;
    }
  }

  configure(settings: Settings): void {
    this.settings = settings;
    void this.trimAll();
  }

  close(): void {}

  private async trimAll(): Promise<void> {
    for (this.trim(); this.size > this.settings.size; this.trim()) await giveWay();
  }

  private trim(): void {
    const { batches, settings } = this;
    while (this.size - batches[0]!.ids.size >= settings.size)
      this.size -= batches.shift()!.ids.size;
    const target = Math.max(settings.size, this.size - MAX_TRIMMED_AT_ONCE);
    for (const serial of batches[0]!.ids.keys()) {
      if (this.size <= target) return;
      this.left(serial);
    }
  }
}
