import { type Outbox, Ring } from 'warrenmq';
import { errorFrame, type StompError } from './errors.js';
import { encodeFrame, type ReplyHeaders, type Version } from './frame.js';

/** A queued reply: a frame that is ready, or the receipt of a message that is not yet safe. */
type Reply = string | { readonly receipt: string };

/** Sends RECEIPT and ERROR frames in order, so that a receipt also stands for those before it. */
export class Replies {
  version: Version = '1.2';
  /** If there are any, the first is a receipt that waits for its confirm. */
  private readonly pending = new Ring<Reply>();
  private ending = false;

  constructor(private readonly outbox: Outbox) {}

  receipt(id: string | undefined): void {
    if (id !== undefined) this.send(this.receiptFrame(id));
  }

  error(error: StompError, headers?: ReplyHeaders): void {
    this.send(errorFrame(error, this.version, headers));
  }

  /** Queues a receipt, to wait for `confirm` or `refuse`. Those come in the same order. */
  hold(receipt: string): Reply {
    const reply = { receipt };
    this.pending.push(reply);
    return reply;
  }

  /** Takes back the receipt that was held last, as its message was never published. */
  withdraw(held: Reply): void {
    this.pending.retain((reply) => reply !== held);
    this.advance();
  }

  confirm(): void {
    const first = this.pending.shift();
    if (typeof first === 'object') this.write(this.receiptFrame(first.receipt));
    this.advance();
  }

  /** Answers the first waiting receipt with an error. No receipt may follow that. */
  refuse(error: StompError): void {
    const first = this.pending.shift();
    this.abandon();
    if (typeof first === 'object') this.error(error, { 'receipt-id': first.receipt });
    this.advance();
  }

  /** Drops the queued replies. */
  abandon(): void {
    this.pending.retain(() => false);
  }

  /** Hangs up after the last reply. */
  end(): void {
    this.ending = this.pending.length > 0;
    if (!this.ending) this.outbox.end();
  }

  /** Sends a frame at once, ahead of any that wait. */
  write(frame: string): void {
    const { outbox } = this;
    const at = outbox.reserve(Buffer.byteLength(frame));
    outbox.buffer.write(frame, at);
  }

  private send(frame: string): void {
    if (this.pending.length === 0) this.write(frame);
    else this.pending.push(frame);
  }

  private advance(): void {
    while (typeof this.pending.at(0) === 'string') this.write(this.pending.shift() as string);
    if (this.ending) this.end();
  }

  private receiptFrame(id: string): string {
    return encodeFrame('RECEIPT', { 'receipt-id': id }, this.version);
  }
}
