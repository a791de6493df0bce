import { Ring } from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { Chores } from '../chores.js';

const RETURNS_AT_ONCE = 2048;

/**
 * Paces the entries that come back to a queue. A channel that closes may return a million in one
 * call, so all but the first of a long run are taken back as a chore.
 */
export class Returns {
  /** Set while entries wait. The queue must hand out nothing meanwhile, or they lose their place. */
  pending: Promise<void> | undefined;
  private readonly waiting = new Ring<Entry>();
  private run = 0;

  constructor(
    private readonly chores: Chores,
    private readonly takeBack: (entry: Entry) => void,
  ) {}

  add(entry: Entry): void {
    if (this.run++ === 0) queueMicrotask(() => this.endRun());
    if (this.run <= RETURNS_AT_ONCE && !this.pending) {
      this.takeBack(entry);
      return;
    }
    this.waiting.push(entry);
    this.pending ??= new Promise((resolve) => this.chores.add(() => this.step(resolve)));
  }

  private endRun(): void {
    this.run = 0;
  }

  private step(whenDone: () => void): boolean {
    const { waiting } = this;
    for (let left = Math.min(waiting.length, RETURNS_AT_ONCE); left > 0; left--) {
      this.takeBack(waiting.shift()!);
    }
    if (waiting.length > 0) return true;
    this.pending = undefined;
    whenDone();
    return false;
  }
}
