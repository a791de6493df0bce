import type { GateServices, Message, Watcher } from 'warrenmq';
import type { IdCache } from './cache.js';
import { idOf } from './identity.js';
import type { Settings } from './settings.js';

/**
 * The ids of the messages that are in a queue. It stores nothing: after a restart it reads them
 * from the queue, so the two cannot disagree.
 */
export class QueuedIdCache implements IdCache, Watcher {
  readonly ready: Promise<void>;
  /** By serial, the oldest first. */
  private readonly ids = new Map<number, string>();
  /** An id can be there twice, if both copies arrived before deduplication was enabled. */
  private readonly copies = new Map<string, number>();
  /** Saves `entered` from decoding the id that `check` has just decoded. */
  private checked: Message | undefined;
  private checkedId: string | undefined;

  constructor(
    services: GateServices,
    private settings: Settings,
  ) {
    this.ready = services.watch(this, settings.size);
  }

  get size(): number {
    return this.ids.size;
  }

  check(message: Message): boolean {
    const id = idOf(message);
    if (id !== undefined && this.copies.has(id)) return false;
    this.checked = message;
    this.checkedId = id;
    return true;
  }

  entered(serial: number, message: Message): void {
    const known = message === this.checked;
    const id = known ? this.checkedId : idOf(message);
    this.checked = undefined;
    if (id === undefined) return;
    this.ids.set(serial, id);
    this.copies.set(id, known ? 1 : (this.copies.get(id) ?? 0) + 1);
    // Finding a map's oldest key scans past the deleted ones, so ids are trimmed in batches.
    if (this.size > this.settings.size + (this.settings.size >> 6)) this.trim();
  }

  left(serial: number): void {
    const id = this.ids.get(serial);
    if (id === undefined) return;
    const others = this.ids.size === this.copies.size ? 0 : this.copies.get(id)! - 1;
    this.ids.delete(serial);
    if (others > 0) this.copies.set(id, others);
    else this.copies.delete(id);
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.trim();
  }

  close(): void {}

  private trim(): void {
    for (const serial of this.ids.keys()) {
      if (this.size <= this.settings.size) return;
      this.left(serial);
    }
  }
}
