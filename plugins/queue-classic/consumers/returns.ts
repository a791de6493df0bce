import { giveWay, Ring } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { Chores } from '../chores.js';

/** Well below a session's slices, as it is by the excess that a long run is recognised. */
const RETURNS_AT_ONCE = 256;

/**
 * Paces the entries that come back to a queue. A channel that closes may return a million in one
 * call, so all but the first of a long run are taken back as a chore.
 */
export class Returns {
  /** Set while entries wait. The queue must hand out nothing meanwhile, or they lose their place. */
  pending: Promise<void> | undefined;
  /** In batches, as one long list would take too long to regrow. */
  private readonly waiting = new Ring<Entry[]>();
  private run = 0;

  constructor(
    private readonly chores: Chores,
    private readonly takeBack: (entry: Entry) => void,
    private readonly whenBack: () => void,
  ) {}

  add(entry: Entry): void {
    if (this.run++ === 0) queueMicrotask(() => this.endRun());
    if (this.run <= RETURNS_AT_ONCE && !this.pending) {
      this.takeBack(entry);
      return;
    }
    const last = this.waiting.length > 0 && this.waiting.at(this.waiting.length - 1);
    if (last && last.length < RETURNS_AT_ONCE) last.push(entry);
    else this.waiting.push([entry]);
    this.pending ??= this.catchUp();
  }

  private endRun(): void {
    this.run = 0;
  }

  /** A long run may come in slices, so it ends only when a pause has brought no more. */
  private async catchUp(): Promise<void> {
    while (this.waiting.length > 0) {
      await new Promise<void>((resolve) => this.chores.add(() => this.step(resolve)));
      await giveWay();
    }
    this.pending = undefined;
    this.whenBack();
  }

  private step(whenDone: () => void): boolean {
    const { waiting } = this;
    for (const entry of waiting.shift() ?? []) this.takeBack(entry);
    if (waiting.length === 0) whenDone();
    return waiting.length > 0;
  }
}
