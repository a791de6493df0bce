import type { Queue, Services, Timer } from 'warrenmq';
import type { EntryList } from './entry-list.js';
import type { MessageStore } from './message-store.js';

const RETRY_DELAY_MS = 1000;

/** Reads ahead in the background for the consumer of a list, and tries again if that fails. */
export class BackgroundReader {
  private busy = false;
  private stopped = false;
  private retry: Timer | undefined;

  constructor(
    private readonly queue: Pick<Queue, 'label'>,
    private readonly store: MessageStore,
    private readonly services: Pick<Services, 'monotonicClock' | 'log'>,
    private readonly onRead: () => void,
    /** Whether the consumer could take a message now. A read may have waited long for room. */
    private readonly isNeeded?: () => boolean,
  ) {}

  /** While a read is under way this does nothing: ask again in `onRead`. */
  request(list: EntryList): void {
    if (this.busy || this.stopped) return;
    this.busy = true;
    this.store.readAhead.inTurn(list, () => this.read(list));
  }

  stop(): void {
    this.stopped = true;
    this.retry?.cancel();
  }

  private read(list: EntryList): void {
    this.store.readAhead.read(list, this.isNeeded).then(
      () => this.done(),
      (err) => this.failed(err),
    );
  }

  private done(): void {
    this.busy = false;
    if (!this.stopped) this.onRead();
  }

  private failed(err: unknown): void {
    if (this.stopped) return;
    const { monotonicClock: clock, log } = this.services;
    log.error({ err }, `the messages of ${this.queue.label} cannot be read`);
    this.retry = clock.at(clock.now() + RETRY_DELAY_MS, () => this.done());
  }
}
