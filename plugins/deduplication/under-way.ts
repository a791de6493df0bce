import { BrokerError, type Message, type Receipt } from 'warrenmq';
import { visitOf } from './identity.js';

const FIRST_REFUSED = new BrokerError('unavailable', 'an earlier copy of the message was refused');

/** The ids of messages that are on their way to queues. A duplicate shares the fate of the first. */
export class UnderWay {
  private readonly followers = new Map<string, Receipt[]>();

  begin(message: Message): ((taken: boolean) => void) | undefined {
    const id = visitOf(message);
    if (id === undefined || this.followers.has(id)) return undefined;
    const receipts: Receipt[] = [];
    this.followers.set(id, receipts);
    return (taken) => {
      this.followers.delete(id);
      for (const receipt of receipts) receipt.release(taken ? undefined : FIRST_REFUSED);
    };
  }

  /** Returns whether the message is a duplicate, whose receipt it then holds. */
  follow(message: Message, receipt: Receipt | undefined): boolean {
    const id = visitOf(message);
    const receipts = id === undefined ? undefined : this.followers.get(id);
    if (receipts && receipt) {
      receipt.hold();
      receipts.push(receipt);
    }
    return receipts !== undefined;
  }
}
