import { BrokerError, type Message, type Receipt } from 'warrenmq';
import { Entry, UNSTORED } from '../backlog/entry.js';
import type { QueueContext } from '../context.js';

const DROPS_PER_STEP = 512;

/** `x-max-length` and `x-max-length-bytes`, which count the ready messages and their bodies. */
export class LengthLimit {
  /** Made once, since a full queue may refuse a great many and an error is costly. */
  private refusal: BrokerError | undefined;
  private trimmingLater = false;

  constructor(private readonly context: QueueContext) {}

  /** Whether the backlog would be over the limit with this much more in it. */
  exceededBy(messages: number, bytes: number): boolean {
    const { waiting, settings } = this.context;
    return (
      waiting.length + messages > settings.maxLength || waiting.bytes + bytes > settings.maxBytes
    );
  }

  /**
   * Turns away a message that does not fit, if that is the queue's way. Returns whether it did.
   * One that an operator moves is always turned away: it stays in its source, and nothing dies.
   */
  refuses(message: Message, receipt: Receipt | undefined): boolean {
    const { context } = this;
    const { overflow } = context.settings;
    if (!this.exceededBy(1, message.bodySize)) return false;
    // Only a message with a receipt can be a move, so the others' annotations are not decoded.
    const moved = receipt !== undefined && message.annotations.moved === true;
    if (overflow === 'drop-head' && !moved) return false;
    this.refusal ??= new BrokerError('queue-full', `${context.queue.label} is at its length limit`);
    receipt?.refuse(this.refusal);
    if (overflow === 'reject-publish-dlx' && !moved) {
      const entry = new Entry(UNSTORED, message.bodySize, Infinity, 0);
      entry.message = message;
      context.bury(entry, 'maxlen');
    }
    return true;
  }

  /** Drops from the head until the backlog fits, if that is the queue's way. */
  trim(): void {
    if (this.trimmingLater || !this.dropSome()) return;
    this.trimmingLater = true;
    this.context.shared.chores.add(() => {
      this.trimmingLater = this.dropSome();
      return this.trimmingLater;
    });
  }

  /** Returns whether there may be more to drop. */
  private dropSome(): boolean {
    const { context } = this;
    if (context.settings.overflow !== 'drop-head') return false;
    for (let left = DROPS_PER_STEP; left > 0; left--) {
      if (!this.exceededBy(0, 0)) return false;
      context.bury(context.waiting.shift(), 'maxlen');
    }
    return true;
  }
}
