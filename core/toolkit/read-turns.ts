import { Ring } from '../collections/ring.js';

/** How long one client's frames may take in one turn of the event loop. */
const MAX_SLICE_MS = 5;
const MIN_SLICE_MS = 0.5;
/** The clients that send in a turn share this much time, within those limits. */
const TURN_MS = 12;
const MAX_RESUMED_PER_TURN = TURN_MS / MIN_SLICE_MS;

/**
 * Shares each turn of the event loop among the clients that send. Those with more to read wait in
 * order, and only so many go on in one turn, so a turn does not grow with the number of busy clients.
 */
export class ReadTurns {
  /** The number of the current turn. */
  turn = 0;
  private readonly waiting = new Ring<() => void>();
  private open = false;
  private endsAt = 0;
  private readers = 0;
  private sliceMs = MAX_SLICE_MS;

  /** Whether this turn has had as many clients, and taken as long, as it should. */
  get full(): boolean {
    return this.readers >= MAX_RESUMED_PER_TURN && performance.now() > this.endsAt;
  }

  /** Counts a client in this turn, and returns the time at which its slice ends. */
  startSlice(): number {
    const now = performance.now();
    if (this.readers === 0) this.endsAt = now + TURN_MS;
    this.scheduleEnd();
    // The slices are sized for the last turn's clients, and many more can begin at once.
    const left = TURN_MS - this.readers++ * this.sliceMs;
    return now + Math.max(MIN_SLICE_MS, Math.min(this.sliceMs, left));
  }

  /** Calls `resume` in a later turn. */
  wait(resume: () => void): void {
    if (this.waiting.length === 0) this.scheduleResuming();
    this.waiting.push(resume);
  }

  private scheduleEnd(): void {
    if (this.open) return;
    this.open = true;
    setImmediate(() => {
      this.sliceMs = Math.min(MAX_SLICE_MS, Math.max(MIN_SLICE_MS, TURN_MS / this.readers));
      this.readers = 0;
      this.turn++;
      this.open = false;
    });
  }

  private scheduleResuming(): void {
    // The turn must end first, or those who go on would find their time used up.
    this.scheduleEnd();
    setImmediate(() => {
      const { waiting } = this;
      const count = Math.min(waiting.length, MAX_RESUMED_PER_TURN);
      for (let left = count; left > 0; left--) waiting.shift()!();
      if (waiting.length > 0) this.scheduleResuming();
    });
  }
}
