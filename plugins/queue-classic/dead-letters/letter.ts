import {
  type Admit,
  BrokerError,
  type Message,
  type Queue,
  Receipt,
  type Table,
  type Vhost,
} from 'warrenmq';
import type { Entry } from '../backlog/entry.js';
import type { DeadLetterTarget } from '../settings.js';
import { closesCycle, type Death, deadLetterOf, historyWith } from './death-record.js';

/** A dead message on its way to the queues of the dead-letter exchange. */
export class Letter {
  private readonly history: readonly Table[];
  private readonly message: Message;
  /** The queues that need no further copy, so that a retry gives them none. */
  private readonly served: Queue[] = [];

  constructor(
    readonly entry: Entry,
    death: Death,
    private readonly target: DeadLetterTarget,
  ) {
    this.history = historyWith(entry.message!, death);
    this.message = deadLetterOf(entry.message!, this.history, target);
  }

  /** Publishes it, and calls back once it is safe, or with the reason to send it again. */
  send(vhost: Vhost, done: (obstacle?: BrokerError) => void): void {
    const { exchange, insistent } = this.target;
    const whole = new Receipt(({ error }) => done(error));
    const parts: Receipt[] = [];
    try {
      if (insistent || vhost.exchanges.has(exchange)) {
        const routed = vhost.publish(this.message, whole, this.admitter(whole, parts));
        if (insistent && !routed) {
          whole.refuse(new BrokerError('not-found', `exchange '${exchange}' routes it nowhere`));
        }
      }
    } catch (error) {
      whole.refuse(BrokerError.from(error));
    }
    for (const part of parts) part.release();
    whole.release();
  }

  /** Gives each queue a receipt of its own, which is a part of the whole. */
  private admitter(whole: Receipt, parts: Receipt[]): Admit {
    const served = this.served.length > 0 ? new Set(this.served) : undefined;
    return (queue) => {
      if (served?.has(queue) || closesCycle(this.history, queue.name)) return false;
      const part = new Receipt(({ error }) => {
        const final = !error || (error.code === 'queue-full' && !this.target.insistent);
        if (final) this.served.push(queue);
        whole.release(final ? undefined : error);
      });
      whole.hold();
      parts.push(part);
      return part;
    };
  }
}
