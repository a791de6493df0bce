import { type Admit, BrokerError, type Message, type Queue, Receipt } from 'warrenmq';
import { withDelayServed } from './delay.js';

/** Routes a message from the delayed exchange. */
export type Forward = (message: Message, receipt: Receipt, admit: Admit) => unknown;

/**
 * Sends a message that is due to those of its queues that are not among `served`, and reports
 * once each has made it safe or refused it. The ids of those that took it are added to `served`,
 * so a queue that stays full does not cost the others a copy for each attempt.
 */
export function handOver(
  message: Message,
  served: string[],
  forward: Forward,
  done: (error: BrokerError | undefined) => void,
): void {
  const whole = new Receipt(({ error }) => done(error));
  const earlier = served.length > 0 ? new Set(served) : undefined;
  const parts: Receipt[] = [];
  const admit = (queue: Queue): Receipt | false => {
    if (earlier?.has(queue.id)) return false;
    whole.hold();
    const part = new Receipt(({ error }) => {
      if (!error) served.push(queue.id);
      whole.release(error);
    });
    parts.push(part);
    return part;
  };

  let failure: BrokerError | undefined;
  try {
    forward(withDelayServed(message), whole, admit);
  } catch (error) {
    failure = BrokerError.from(error);
  }
  // A queue that threw is the last that was admitted.
  if (failure) parts.at(-1)?.refuse(failure);
  for (const part of parts) part.release();
  whole.release(failure);
}
