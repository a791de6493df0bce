import type { Timer } from 'warrenmq';
import type { QueueContext } from '../context.js';
import type { Lane } from './lane.js';

const RETRY_DELAY = 1000;

/** Reads ahead in the background for whoever empties a lane, and tries again if that fails. */
export class Reader {
  private busy = false;
  private stopped = false;
  private retry: Timer | undefined;

  constructor(
    private readonly context: QueueContext,
    private readonly whenRead: () => void,
  ) {}

  /** While a read is under way this does nothing: ask again in `whenRead`. */
  request(lane: Lane): void {
    if (this.busy || this.stopped) return;
    this.busy = true;
    this.context.store.readAhead.read(lane).then(
      () => this.done(),
      (err) => this.failed(err),
    );
  }

  stop(): void {
    this.stopped = true;
    this.retry?.cancel();
  }

  private done(): void {
    this.busy = false;
    if (!this.stopped) this.whenRead();
  }

  private failed(err: unknown): void {
    if (this.stopped) return;
    const { monotonicClock: clock, log } = this.context.shared;
    log.error({ err }, `the messages of ${this.context.queue.label} cannot be read`);
    this.retry = clock.at(clock.now() + RETRY_DELAY, () => this.done());
  }
}
