import { Ring } from 'warrenmq';

/** Does a little of a long job, and returns whether there is more. */
export type Chore = () => boolean;

const MILLISECONDS_PER_TURN = 4;

/**
 * Runs the long jobs of all queues, such as purging and dead-lettering. They take turns within one
 * allowance for each turn of the event loop, so that clients are served however many there are.
 */
export class Chores {
  private readonly waiting = new Ring<Chore>();
  private scheduled = false;
  private spent = 0;
  private nextTurn: NodeJS.Immediate | undefined;

  /** The chore starts once the caller is done, and in this turn if the allowance lasts. */
  add(chore: Chore): void {
    this.waiting.push(chore);
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => this.run());
  }

  private run(): void {
    const { waiting } = this;
    const start = performance.now() - this.spent;
    while (waiting.length > 0 && this.spent < MILLISECONDS_PER_TURN) {
      const chore = waiting.shift()!;
      if (chore()) waiting.push(chore);
      this.spent = performance.now() - start;
    }
    this.scheduled = waiting.length > 0;
    this.nextTurn ??= setImmediate(() => {
      this.nextTurn = undefined;
      this.spent = 0;
      if (this.scheduled) this.run();
    });
  }
}
