import { BrokerError, type Message, type Receipt } from 'warrenmq';
import type { BackgroundTasks } from '../background-tasks.js';
import { Entry, UNSTORED } from '../backlog/entry.js';
import type { FeatureHost } from './feature-host.js';

const DROPS_PER_STEP = 512;

/** `x-max-length` and `x-max-length-bytes`, which count the ready messages and their bodies. */
export class LengthLimit {
  /** Made once, since a full queue may refuse a great many and an error is costly. */
  private refusal: BrokerError | undefined;
  private trimmingLater = false;

  constructor(
    private readonly host: Pick<FeatureHost, 'label' | 'settings' | 'ready' | 'deadLetter'>,
    private readonly tasks: BackgroundTasks,
  ) {}

  /** Whether the backlog would be over the limit with this much more in it. */
  exceededBy(messages: number, bytes: number): boolean {
    const { ready, settings } = this.host;
    return ready.length + messages > settings.maxLength || ready.bytes + bytes > settings.maxBytes;
  }

  /**
   * Refuses a message that does not fit, and returns true, unless the overflow is `drop-head`.
   * One that an operator moves is always refused: it stays in its source, and nothing dies.
   */
  refuses(message: Message, receipt: Receipt | undefined): boolean {
    const { host } = this;
    const { overflow } = host.settings;
    if (!this.exceededBy(1, message.bodySize)) return false;
    const moved = receipt !== undefined && message.annotation('moved') === true;
    if (overflow === 'drop-head' && !moved) return false;
    this.refusal ??= new BrokerError('queue-full', `${host.label} is at its length limit`);
    receipt?.refuse(this.refusal);
    if (overflow === 'reject-publish-dlx' && !moved) {
      const entry = new Entry(UNSTORED, message.bodySize, Infinity, 0);
      entry.message = message;
      host.deadLetter(entry, 'maxlen');
    }
    return true;
  }

  /** Drops from the head until the backlog fits, if the overflow is `drop-head`. */
  trim(): void {
    try {
      if (this.trimmingLater || !this.dropSome()) return;
    } catch {
      // The head cannot be read. The task logs that, and tries again.
    }
    this.trimmingLater = true;
    this.tasks.add(() => {
      this.trimmingLater = this.dropSome();
      return this.trimmingLater;
    });
  }

  /** Returns whether there may be more to drop. */
  private dropSome(): boolean {
    const { host } = this;
    if (host.settings.overflow !== 'drop-head') return false;
    for (let left = DROPS_PER_STEP; left > 0; left--) {
      if (!this.exceededBy(0, 0)) return false;
      host.deadLetter(host.ready.shift(), 'maxlen');
    }
    return true;
  }
}
