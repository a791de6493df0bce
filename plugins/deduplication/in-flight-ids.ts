import { BrokerError, type Message, type Receipt } from 'warrenmq';
import { attemptIdOf } from './identity.js';

const FIRST_REFUSED = new BrokerError('unavailable', 'an earlier copy of the message was refused');

/** The ids of messages on their way to queues. A duplicate gets the outcome of the original. */
export class InFlightIds {
  private readonly duplicates = new Map<string, Receipt[]>();

  begin(message: Message): ((taken: boolean) => void) | undefined {
    const id = attemptIdOf(message);
    if (id === undefined || this.duplicates.has(id)) return undefined;
    const receipts: Receipt[] = [];
    this.duplicates.set(id, receipts);
    return (taken) => {
      this.duplicates.delete(id);
      for (const receipt of receipts) receipt.release(taken ? undefined : FIRST_REFUSED);
    };
  }

  /** Returns whether the message is a duplicate, whose receipt it then holds. */
  holdIfDuplicate(message: Message, receipt: Receipt | undefined): boolean {
    const id = attemptIdOf(message);
    const receipts = id === undefined ? undefined : this.duplicates.get(id);
    if (receipts && receipt) {
      receipt.hold();
      receipts.push(receipt);
    }
    return receipts !== undefined;
  }
}
