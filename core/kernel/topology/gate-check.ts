import type { Gate } from '../../contracts/gate.js';
import type { Ledger } from '../../contracts/ledger.js';
import type { QueueBackend } from '../../contracts/queue-type.js';
import type { Admit } from '../../contracts/topology.js';
import type { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import { Receipt } from '../../message/receipt.js';
import type { LiveQueue } from './queue.js';

/** One message's way from the gates that want to hear if it is taken, to its queues. */
export class Passage {
  private refused = false;
  private readonly earlierError: BrokerError | undefined;
  private outcome: Receipt | undefined = undefined;

  /** It is made at one gate, and leads back to those before it. There is seldom more than one. */
  constructor(
    private readonly receipt: Receipt | undefined,
    private readonly gate: Gate,
    private readonly whenTaken: () => void,
    /** The log of the gate's resource, and the ledger of this gate or an earlier one. */
    private readonly log: string,
    readonly ledger: Ledger | undefined,
    private readonly earlier: Passage | undefined,
  ) {
    this.earlierError = receipt?.error;
  }

  /** From the gate of a queue to its backend. */
  enter(backend: QueueBackend, message: Message): void {
    this.run(() => {
      this.enqueue(backend, message, this.receipt);
      return true;
    });
  }

  /** From the gates of exchanges to the queues that the message is routed to. */
  lead(
    message: Message,
    queues: readonly LiveQueue[],
    admit: Admit | undefined,
    held: boolean,
  ): void {
    const enter = (): boolean => {
      for (const queue of queues) {
        const verdict = !admit || admit(queue);
        if (verdict) this.enqueue(queue, message, verdict === true ? this.receipt : verdict);
      }
      return held || queues.length > 0;
    };
    const together = queues.every(({ log }) => this.isWithin(log));
    // In a cluster even a queue of the same log may keep a message waiting.
    if (together && !this.ledger?.movable) this.run(enter);
    else this.runApart(message, enter);
  }

  /** `enter` hands the message on, and returns whether it had anywhere to go. */
  private run(enter: () => boolean): void {
    if (this.ledger) this.ledger.atomically(() => this.report(enter()));
    else this.report(enter());
  }

  /** The queue gets a receipt of its own, as the given one may be absent, or shared with others. */
  private enqueue(queue: Pick<QueueBackend, 'enqueue'>, message: Message, receipt?: Receipt): void {
    const { outcome } = this;
    const own = new Receipt(({ error }) => {
      if (error) this.refused = true;
      outcome?.release();
      receipt?.release(error);
    });
    receipt?.hold();
    outcome?.hold();
    try {
      queue.enqueue(message, own);
      if (!own.error) return;
      this.refused = true;
      receipt?.refuse(own.error);
    } finally {
      own.release();
    }
  }

  /** Two logs share no step, so the gates hear only once the message is safe. */
  private runApart(message: Message, enter: () => boolean): void {
    const listeners = this.gates().map((gate) => gate.underWay?.(message));
    let taken = false;
    this.receipt?.hold();
    this.outcome = new Receipt(() => {
      const told = this.report(taken);
      for (const listener of listeners) listener?.(told);
      this.receipt?.release();
    });
    try {
      taken = enter();
    } finally {
      this.outcome.release();
    }
  }

  private report(taken: boolean): boolean {
    if (!taken || this.refused || this.receipt?.error !== this.earlierError) return false;
    this.tell();
    return true;
  }

  private gates(): Gate[] {
    return [...(this.earlier?.gates() ?? []), this.gate];
  }

  private tell(): void {
    this.earlier?.tell();
    this.whenTaken();
  }

  private isWithin(log: string): boolean {
    return this.log === log && (this.earlier?.isWithin(log) ?? true);
  }
}
