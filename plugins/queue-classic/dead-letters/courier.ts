import type { BrokerError, Timer } from 'warrenmq';
import type { QueueContext } from '../context.js';
import type { Letter } from './letter.js';

const MOST_LETTERS = 8192;
const MOST_BYTES = 16 * 1024 * 1024;
const RETRY_DELAY = 1000;

/** Sends letters until they are safe, and only then removes their sources from the ledger. */
export class Courier {
  private letters = 0;
  private bytes = 0;
  private failed: Letter[] = [];
  private retry: Timer | undefined;
  private troubled = false;
  private state: 'running' | 'finishing' | 'stopped' = 'running';

  constructor(
    private readonly context: QueueContext,
    private readonly whenRoom: () => void,
  ) {}

  get full(): boolean {
    return this.letters >= MOST_LETTERS || this.bytes >= MOST_BYTES;
  }

  take(letter: Letter): void {
    this.letters++;
    this.bytes += letter.entry.size;
    this.send(letter);
  }

  /** The queue is deleted, so a letter that cannot be sent has nowhere to wait. */
  finish(): void {
    this.state = 'finishing';
    this.resend();
  }

  stop(): void {
    this.state = 'stopped';
    this.retry?.cancel();
  }

  private send(letter: Letter): void {
    letter.send(this.context.queue.vhost, (obstacle) => {
      if (!obstacle || this.state === 'finishing') this.release(letter);
      else if (this.state === 'running') this.postpone(letter, obstacle);
    });
  }

  private release({ entry }: Letter): void {
    const wasFull = this.full;
    this.context.store.remove(entry);
    this.bytes -= entry.size;
    if (--this.letters === 0) this.troubled = false;
    if (wasFull) this.whenRoom();
  }

  private postpone(letter: Letter, obstacle: BrokerError): void {
    const { monotonicClock: clock, log } = this.context.shared;
    if (!this.troubled) {
      log.warn(`dead letters of ${this.context.queue.label} have to wait: ${obstacle.message}`);
    }
    this.troubled = true;
    this.failed.push(letter);
    this.retry ??= clock.at(clock.now() + RETRY_DELAY, () => this.resend());
  }

  private resend(): void {
    this.retry?.cancel();
    this.retry = undefined;
    for (const letter of this.failed.splice(0)) this.send(letter);
  }
}
