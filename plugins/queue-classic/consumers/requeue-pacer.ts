import { giveWay, Ring } from 'warrenmq';
import type { BackgroundTasks } from '../background-tasks.js';
import type { Entry } from '../backlog/entry.js';

/** Must be well below the batches in which a session requeues, or no long run is detected. */
const BATCH_SIZE = 256;

/**
 * Paces the entries that come back to a queue. A channel that closes may return a million in one
 * call, so all but the first entries of a long run are requeued in the background.
 */
export class RequeuePacer {
  /** Set while entries wait. A delivery meanwhile would overtake them, so the queue pauses. */
  pending: Promise<void> | undefined;
  /** In batches, as one long list would take too long to regrow. */
  private readonly waiting = new Ring<Entry[]>();
  private runLength = 0;

  constructor(
    private readonly tasks: BackgroundTasks,
    private readonly requeue: (entry: Entry) => void,
    private readonly onDrained: () => void,
  ) {}

  add(entry: Entry): void {
    if (this.runLength++ === 0) queueMicrotask(() => this.endRun());
    if (this.runLength <= BATCH_SIZE && !this.pending) {
      this.requeue(entry);
      return;
    }
    const last = this.waiting.length > 0 && this.waiting.at(this.waiting.length - 1);
    if (last && last.length < BATCH_SIZE) last.push(entry);
    else this.waiting.push([entry]);
    this.pending ??= this.drain();
  }

  private endRun(): void {
    this.runLength = 0;
  }

  /** A long run may arrive in batches, so it has ended only when a pause brings no more. */
  private async drain(): Promise<void> {
    while (this.waiting.length > 0) {
      await new Promise<void>((resolve) => this.tasks.add(() => this.step(resolve)));
      await giveWay();
    }
    this.pending = undefined;
    this.onDrained();
  }

  private step(onDone: () => void): boolean {
    const { waiting } = this;
    for (const entry of waiting.shift() ?? []) this.requeue(entry);
    if (waiting.length === 0) onDone();
    return waiting.length > 0;
  }
}
