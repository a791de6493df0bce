import { type Outbox, Ring } from 'warrenmq';
import { errorFrame, type StompError } from './errors.js';
import { encodeFrame, type Version } from './frame.js';

/** What a client may leave unread of its replies before it is no longer listened to. */
const MOST_UNREAD = 4 * 1024 * 1024;

/** A reply in line: a frame that is ready, or the receipt of a message that is not yet safe. */
type Reply = string | { readonly receipt: string };

/** Sends RECEIPT and ERROR frames in order, so that a receipt also stands for those before it. */
export class Replies {
  version: Version = '1.2';
  /** Empty, or led by a receipt that waits. */
  private readonly line = new Ring<Reply>();
  private unread = 0;
  private ending = false;

  constructor(private readonly outbox: Outbox) {}

  /** Whether the client goes on asking for replies that it does not read. */
  get neglected(): boolean {
    return this.outbox.congested && this.unread > MOST_UNREAD;
  }

  receipt(id: string | undefined): void {
    if (id !== undefined) this.send(this.receiptFrame(id));
  }

  error(error: StompError, headers?: Record<string, string | undefined>): void {
    this.send(errorFrame(error, this.version, headers));
  }

  /** Puts a receipt in line, to wait for `confirm` or `refuse`. Those come in the same order. */
  hold(receipt: string): Reply {
    const reply = { receipt };
    this.line.push(reply);
    return reply;
  }

  /** Takes back the receipt that was held last, as its message was never published. */
  withdraw(held: Reply): void {
    this.line.retain((reply) => reply !== held);
    this.advance();
  }

  confirm(): void {
    const first = this.line.shift();
    if (typeof first === 'object') this.write(this.receiptFrame(first.receipt));
    this.advance();
  }

  /** Answers the first waiting receipt with an error. No receipt may follow that. */
  refuse(error: StompError): void {
    const first = this.line.shift();
    this.abandon();
    if (typeof first === 'object') this.error(error, { 'receipt-id': first.receipt });
    this.advance();
  }

  /** Forgets the replies in line. */
  abandon(): void {
    this.line.retain(() => false);
  }

  /** Hangs up after the last reply. */
  end(): void {
    this.ending = this.line.length > 0;
    if (!this.ending) this.outbox.end();
  }

  /** Sends a frame at once, ahead of any that wait. */
  write(frame: string): void {
    const { outbox } = this;
    const size = Buffer.byteLength(frame);
    this.unread = outbox.congested ? this.unread + size : 0;
    const at = outbox.reserve(size);
    outbox.buffer.write(frame, at);
  }

  private send(frame: string): void {
    if (this.line.length === 0) this.write(frame);
    else this.line.push(frame);
  }

  private advance(): void {
    while (typeof this.line.at(0) === 'string') this.write(this.line.shift() as string);
    if (this.ending) this.end();
  }

  private receiptFrame(id: string): string {
    return encodeFrame('RECEIPT', { 'receipt-id': id }, this.version);
  }
}
