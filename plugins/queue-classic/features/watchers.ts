import type { Message, Watch, Watcher } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { firstBatch, type MessageStore } from '../backlog/message-store.js';
import { Selection } from '../backlog/selection.js';
import type { Unsettled } from '../consumers/unsettled.js';
import type { FeatureHost } from './feature-host.js';

const BATCH_SIZE = 8192;

/** Tells watchers which messages are in the queue: first the existing ones, then each change. */
export class Watchers {
  private watchers: readonly Watcher[] = [];
  /** The batches that are being read. An entry that leaves meanwhile is deleted from them. */
  private readonly reads = new Set<Set<number>>();

  constructor(
    private readonly host: Pick<FeatureHost, 'ready' | 'lastSerial'>,
    private readonly unsettled: Unsettled,
    private readonly store: MessageStore,
  ) {}

  add(watcher: Watcher, reach: number): Watch {
    const { lastSerial } = this.host;
    this.watchers = [...this.watchers, watcher];
    return {
      ready: this.reportExisting(watcher, lastSerial - reach, lastSerial),
      stop: () => {
        this.watchers = this.watchers.filter((other) => other !== watcher);
      },
    };
  }

  entered({ serial }: Entry, message: Message): void {
    for (const watcher of this.watchers) watcher.entered(serial, message);
  }

  left({ serial }: Entry): void {
    for (const watcher of this.watchers) watcher.left(serial);
    if (this.reads.size > 0) for (const serials of this.reads) serials.delete(serial);
  }

  private async reportExisting(watcher: Watcher, after: number, last: number): Promise<void> {
    for (let batch = this.batch(after, last); batch.length > 0; ) {
      const present = new Set(batch.map(({ serial }) => serial));
      this.reads.add(present);
      const messages = await this.store.read(batch).finally(() => this.reads.delete(present));
      if (!this.watchers.includes(watcher)) return;
      for (const [at, message] of messages.entries()) {
        const { serial } = batch[at]!;
        if (message && present.has(serial)) watcher.entered(serial, message);
      }
      batch = this.batch(batch[messages.length - 1]!.serial, last);
    }
  }

  private batch(after: number, last: number): Entry[] {
    const selection = new Selection(after, last, BATCH_SIZE);
    this.host.ready.visit((part) => part.select(selection));
    this.unsettled.select(selection);
    return firstBatch(selection.oldest());
  }
}
