import { type BrokerError, type Fetched, Message, type Outcome, type Receipt } from 'warrenmq';
import { type Frame, Type } from '../link/frames.js';
import { decodeError } from '../link/json.js';
import type { Link } from '../link/link.js';
import type { Place, Resource, Target } from './place.js';
import { RemoteFeed } from './remote-feed.js';
import type { Routes } from './routes.js';

export const OUTCOMES: readonly Outcome[] = ['ack', 'requeue', 'reject', 'release'];

/** The bytes of messages that the other node may have yet to make room for. */
const WINDOW = 4 * 1024 * 1024;
/** What a message counts for besides its bytes. */
export const OVERHEAD = 64;

/** The queues of another node, as this one uses them over a link. */
export class Outbound implements Place {
  readonly node: string;
  readonly feeds = new Map<number, RemoteFeed>();
  private readonly receipts = new Map<number, Receipt>();
  private due = new Set<RemoteFeed>();
  private lastReceipt = 0;
  private lastFeed = 0;
  private selected = '';
  private lastMessage: Message | undefined;
  private sent = 0;
  private taken = 0;
  private releasePublishers: (() => void) | undefined;

  constructor(
    readonly link: Link,
    private readonly routes: Routes,
  ) {
    this.node = link.node.name;
  }

  target({ id }: Resource, log: string): Target {
    const { link } = this;
    const address = `${id} ${log}`;
    const target: Target = {
      enqueue: (message, receipt) => this.enqueue(address, message, receipt),
      subscribe: (consumer) => {
        const feed = new RemoteFeed(this, ++this.lastFeed, address, target, consumer);
        this.feeds.set(feed.id, feed);
        return feed;
      },
      get: (noAck) => link.call<Fetched | undefined>('get', { address, noAck }),
      settle: (token, outcome) =>
        link.send(Type.settle, token as number, OUTCOMES.indexOf(outcome)),
      call: (method, args) => link.call('queue', { address, method, args }),
    };
    return target;
  }

  /** A consumer's credit may have changed, which it tells once at the end of the turn. */
  review(feed: RemoteFeed): void {
    this.due.add(feed);
    this.link.outbox.schedule();
  }

  receive(frame: Frame): void {
    const { type, a, b, c } = frame;
    if (type === Type.confirm) this.confirm(frame);
    else if (type === Type.taken) {
      this.taken = a;
      this.throttle();
    } else if (type === Type.deliver) {
      this.feeds.get(a)?.arrive(Message.decode(frame.data, frame.start, frame.end), c === 1, b);
    } else if (type === Type.cancelled) this.feeds.get(a)?.end(decodeError(frame.text));
    else if (type === Type.activity && this.feeds.has(a)) this.feeds.get(a)!.activity = b;
  }

  beforeFlush(): void {
    this.lastMessage = undefined;
    while (this.due.size > 0) {
      const { due } = this;
      this.due = new Set();
      for (const feed of due) if (this.feeds.has(feed.id)) feed.grant();
    }
  }

  /** What became of the messages that are on their way is not known, so they are refused. */
  close(reason: BrokerError): void {
    this.routes.set(this, {});
    this.releasePublishers?.();
    for (const receipt of this.receipts.values()) receipt.release(reason);
    this.receipts.clear();
    for (const feed of this.feeds.values()) feed.end(reason);
  }

  private enqueue(address: string, message: Message, receipt: Receipt | undefined): void {
    const { link } = this;
    if (link.failure) {
      receipt?.refuse(link.failure);
      return;
    }
    if (address !== this.selected) link.send(Type.select, 0, 0, 0, address);
    this.selected = address;
    if (receipt) {
      receipt.hold();
      this.receipts.set(++this.lastReceipt, receipt);
    }
    // A message for several queues of that node crosses once, and is stored once in each log.
    const payload = message === this.lastMessage ? undefined : message;
    this.lastMessage = message;
    link.send(Type.enqueue, receipt ? this.lastReceipt : 0, this.routes.hops, 0, payload);
    this.sent += OVERHEAD + (payload ? message.end - message.start : 0);
    this.throttle();
  }

  private confirm(frame: Frame): void {
    const error = frame.end > frame.start ? decodeError(frame.text) : undefined;
    for (let number = frame.a, end = number + frame.b; number < end; number++) {
      const receipt = this.receipts.get(number)!;
      this.receipts.delete(number);
      receipt.release(error);
    }
  }

  private throttle(): void {
    const full = this.sent - this.taken > WINDOW;
    if (full === (this.releasePublishers !== undefined)) return;
    this.releasePublishers?.();
    this.releasePublishers = full ? this.routes.member.holdPublishers() : undefined;
  }
}
