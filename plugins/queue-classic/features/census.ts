import type { Message, Watch, Watcher } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import { Selection } from '../backlog/selection.js';
import type { QueueContext } from '../context.js';
import { firstBatch, messagesOf } from './scan.js';

const BATCH = 8192;

/** Tells watchers which messages are in the queue: those that were already, and each change. */
export class Census {
  private watchers: readonly Watcher[] = [];
  /** The batches that are being read. An entry that leaves meanwhile is struck from them. */
  private readonly reads = new Set<Set<number>>();

  constructor(private readonly context: QueueContext) {}

  add(watcher: Watcher, reach: number): Watch {
    const { arrivals } = this.context;
    this.watchers = [...this.watchers, watcher];
    return {
      ready: this.introduce(watcher, arrivals - reach, arrivals),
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

  private async introduce(watcher: Watcher, after: number, last: number): Promise<void> {
    for (let batch = this.batch(after, last); batch.length > 0; ) {
      const present = new Set(batch.map(({ serial }) => serial));
      this.reads.add(present);
      const messages = await messagesOf(batch, this.context).finally(() =>
        this.reads.delete(present),
      );
      if (!this.watchers.includes(watcher)) return;
      for (const [at, { serial }] of batch.entries()) {
        if (messages[at] && present.has(serial)) watcher.entered(serial, messages[at]);
      }
      batch = this.batch(batch.at(-1)!.serial, last);
    }
  }

  private batch(after: number, last: number): Entry[] {
    const { waiting, unsettled } = this.context;
    const selection = new Selection(after, last, BATCH);
    waiting.show(selection);
    for (const entry of unsettled.values()) selection.offer(entry);
    return firstBatch(selection.oldest());
  }
}
