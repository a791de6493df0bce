import { Acknowledgements } from './acknowledgements.js';
import { FatalError, StompError } from './errors.js';
import type { Frame } from './frame.js';
import type { Link } from './link.js';
import { Sender } from './sender.js';
import { SharedQueues } from './shared-queues.js';
import { Subscriptions } from './subscriptions.js';
import { Transactions } from './transactions.js';

/** Carries out the frames of a client that has logged in. */
export class Commands {
  private readonly acknowledgements: Acknowledgements;
  private readonly subscriptions: Subscriptions;
  private readonly transactions: Transactions;
  private readonly sender: Sender;

  constructor(private readonly link: Link) {
    const queues = new SharedQueues(link.session);
    this.acknowledgements = new Acknowledgements(link.id, link.version);
    this.subscriptions = new Subscriptions(link, queues, this.acknowledgements);
    this.transactions = new Transactions(link, this.acknowledgements);
    this.sender = new Sender(link, queues, this.subscriptions, this.transactions);
  }

  /** The next frame must wait for the promise, if there is one. */
  run(frame: Frame): undefined | Promise<void> {
    switch (frame.command) {
      case 'SEND':
        return this.sender.send(frame);
      case 'SUBSCRIBE':
        return this.subscriptions.subscribe(frame);
      case 'UNSUBSCRIBE':
        return this.subscriptions.unsubscribe(frame);
      case 'COMMIT':
        return this.transactions.commit(frame);
      case 'DISCONNECT':
        return this.disconnect(frame);
      case 'ACK':
      case 'NACK':
        this.acknowledge(frame);
        break;
      case 'BEGIN':
        this.transactions.begin(frame);
        break;
      case 'ABORT':
        this.transactions.abort(frame);
        break;
      case 'CONNECT':
      case 'STOMP':
        throw new FatalError('Illegal command', 'You have logged in already');
      default:
        throw new StompError('Bad command', `Could not interpret command "${frame.command}"\n`);
    }
    this.link.replies.receipt(frame.headers.get('receipt'));
    return undefined;
  }

  private acknowledge(frame: Frame): void {
    const transaction = this.transactions.of(frame);
    const acknowledgement = this.acknowledgements.read(frame);
    if (transaction) this.transactions.acknowledge(transaction, acknowledgement);
    else this.acknowledgements.apply(acknowledgement, this.link.session);
  }

  /** By the time of its receipt, what was not acknowledged is back in its queue. */
  private async disconnect({ headers }: Frame): Promise<void> {
    const { link } = this;
    await link.session.connection.close();
    link.replies.receipt(headers.get('receipt'));
    link.hangUp();
  }
}
