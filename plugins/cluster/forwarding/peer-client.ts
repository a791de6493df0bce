import {
  type BrokerError,
  type Consumer,
  Deferred,
  encodeTable,
  type Fetched,
  type Member,
  type Memory,
  Message,
  type Receipt,
  SequenceMap,
} from 'warrenmq';
import { type Frame, FrameType, MESSAGE_OVERHEAD_BYTES, OUTCOMES } from '../transport/frames.js';
import { decodeError } from '../transport/json.js';
import type { FrameHandler, PeerConnection } from '../transport/peer-connection.js';
import type { Epochs, LogDirectory } from './log-directory.js';
import { costOf, RemoteSubscription } from './remote-subscription.js';
import type { LogHost, Resource, Subscription, Target } from './target.js';

/** The bytes of messages that may be sent ahead of what the peer has reported as taken. */
const WINDOW_BYTES = 4 * 1024 * 1024;
/** How often at most the holder is told which deliveries have been handed to clients. */
const REPORT_INTERVAL_MS = 50;

/** How often the message that is being routed has been forwarded. A node has one such counter. */
export interface HopCounter {
  hops: number;
}

/** Uses the queues of one other node, by sending requests to its `PeerServer`. */
export class PeerClient implements LogHost, FrameHandler {
  readonly nodeName: string;
  private readonly subscriptions = new Map<number, RemoteSubscription>();
  private creditUpdates = new Set<RemoteSubscription>();
  private readonly unreported = new Set<RemoteSubscription>();
  private reportedAt = 0;
  private lastSubscriptionId = 0;
  /** Memory ran short in this turn, so the credit of every consumer is to be cut. */
  private cutsCredit = false;
  private readonly receipts = new SequenceMap<Receipt>();
  private lastReceiptId = 0;
  private selectedAddress = '';
  private lastMessage: Message | undefined;
  private lastReceipt: Receipt | undefined;
  private sentBytes = 0;
  private takenBytes = 0;
  /** Set while the window is full. It holds up all who publish to this peer. */
  private windowFull: Deferred | undefined;
  /** The addresses that are behind at the peer. Each holds up only those who publish to it. */
  private readonly congested = new Map<string, Deferred>();

  constructor(
    private readonly connection: PeerConnection,
    private readonly member: Pick<Member, 'applyBackPressure'>,
    private readonly directory: LogDirectory,
    private readonly hopCounter: HopCounter,
    readonly memory: Memory,
  ) {
    this.nodeName = connection.node.name;
    connection.answer('serving', (logs: Epochs) => {
      // A holder that hands a log over delivers no more, and closes it soon after this is answered.
      for (const one of this.subscriptions.values()) if (!(one.log in logs)) one.requeueBuffered();
      directory.set(this, logs);
    });
  }

  target({ id }: Resource, log: string): Target {
    const { connection } = this;
    const address = `${id} ${log}`;
    const target: Target = {
      enqueue: (message, receipt) => this.enqueue(address, message, receipt),
      subscribe: (consumer) => this.subscribe(log, address, target, consumer),
      get: (noAck) => connection.call<Fetched | undefined>('get', { address, noAck }),
      settle: (token, outcome, details) => {
        const payload = details && encodeTable({ ...details }).toString('base64');
        connection.send(FrameType.settle, token as number, OUTCOMES.indexOf(outcome), 0, payload);
      },
      // The holder has the message, and evicts it when its own memory is short.
      evict: (token) => token,
      readEvicted: async (ids) =>
        (await connection.call<(Message | null)[]>('read', ids)).map((one) => one ?? undefined),
      call: (method, args) => connection.call('queue', { address, method, args }),
    };
    return target;
  }

  receive(frame: Frame): void {
    const { type, a, b, c } = frame;
    if (type === FrameType.deliver) {
      const subscription = this.subscriptions.get(a);
      subscription?.receive(Message.decode(frame.data, frame.start, frame.end), c, b);
    } else if (type === FrameType.confirm) this.confirm(frame);
    else if (type === FrameType.taken) this.advanceWindow(a);
    else if (type === FrameType.congested) this.setCongested(frame.text, a === 1);
    else if (type === FrameType.cancelled) this.subscriptions.get(a)?.end(decodeError(frame.text));
    else if (type === FrameType.activity) {
      const subscription = this.subscriptions.get(a);
      if (subscription) subscription.activity = b;
    }
  }

  beforeFlush(): void {
    this.lastMessage = this.lastReceipt = undefined;
    if (this.cutsCredit) for (const one of this.subscriptions.values()) one.cutCredit();
    this.cutsCredit = false;
    while (this.creditUpdates.size > 0) {
      const due = this.creditUpdates;
      this.creditUpdates = new Set();
      for (const subscription of due) {
        if (this.subscriptions.has(subscription.id)) subscription.updateCredit();
      }
    }
    // What has to wait goes with a later flush, at the latest with that of the next heartbeat.
    if (this.unreported.size === 0 || performance.now() < this.reportedAt + REPORT_INTERVAL_MS)
      return;
    this.reportedAt = performance.now();
    for (const subscription of this.unreported) subscription.report();
    this.unreported.clear();
  }

  /** The outcome of the messages that are on their way is unknown, so they are refused. */
  closed(reason: BrokerError): void {
    this.directory.set(this, {});
    this.windowFull?.resolve();
    for (const congestion of this.congested.values()) congestion.resolve();
    for (const receipt of this.receipts.takeAll()) receipt.release(reason);
    for (const subscription of this.subscriptions.values()) subscription.end(reason);
  }

  /** Credit is sent once for each turn of the event loop, rather than for each message. */
  scheduleCreditUpdate(subscription: RemoteSubscription): void {
    this.creditUpdates.add(subscription);
    this.connection.outbox.schedule();
  }

  /**
   * Counts a delivery that its consumer cannot take yet. Idle consumers keep their credit for ever, so
   * no memory is set aside for it. Instead it is taken back when memory runs short.
   */
  chargeBuffered(message: Message): void {
    this.memory.charge(costOf(message));
    this.cutsCredit ||= this.memory.exhausted;
  }

  scheduleReport(subscription: RemoteSubscription): void {
    this.unreported.add(subscription);
  }

  removeSubscription(id: number): void {
    this.subscriptions.delete(id);
  }

  private subscribe(
    log: string,
    address: string,
    target: Target,
    consumer: Consumer,
  ): Subscription {
    const id = ++this.lastSubscriptionId;
    const { connection } = this;
    const subscription = new RemoteSubscription(
      id,
      log,
      address,
      consumer,
      target,
      this,
      connection,
    );
    this.subscriptions.set(id, subscription);
    return subscription;
  }

  private enqueue(address: string, message: Message, receipt: Receipt | undefined): void {
    const { connection } = this;
    if (connection.failure) {
      receipt?.refuse(connection.failure);
      return;
    }
    if (address !== this.selectedAddress) connection.send(FrameType.select, 0, 0, 0, address);
    this.selectedAddress = address;
    if (receipt) {
      receipt.hold();
      this.receipts.set(++this.lastReceiptId, receipt);
    }
    // A message for several queues of the peer crosses once, and is stored once in each log.
    const payload = message === this.lastMessage ? undefined : message;
    const sameReceipt = receipt && !payload && receipt === this.lastReceipt ? 1 : 0;
    this.lastMessage = message;
    this.lastReceipt = receipt;
    const receiptId = receipt ? this.lastReceiptId : 0;
    connection.send(FrameType.enqueue, receiptId, this.hopCounter.hops, sameReceipt, payload);
    this.sentBytes += MESSAGE_OVERHEAD_BYTES + (payload ? message.end - message.start : 0);
    if (this.sentBytes - this.takenBytes > WINDOW_BYTES) this.windowFull ??= new Deferred();
    // A node that is keeping up is spared the lookup.
    const congestion = this.congested.size > 0 ? this.congested.get(address) : undefined;
    const backPressure = congestion ?? this.windowFull;
    if (backPressure) this.member.applyBackPressure(backPressure.promise, message);
  }

  private confirm(frame: Frame): void {
    const error = frame.end > frame.start ? decodeError(frame.text) : undefined;
    for (let id = frame.a, end = id + frame.b; id < end; id++) {
      this.receipts.take(id)!.release(error);
    }
  }

  private advanceWindow(takenBytes: number): void {
    this.takenBytes = takenBytes;
    if (this.sentBytes - takenBytes > WINDOW_BYTES) return;
    this.windowFull?.resolve();
    this.windowFull = undefined;
  }

  private setCongested(address: string, congested: boolean): void {
    this.congested.get(address)?.resolve();
    if (congested) this.congested.set(address, new Deferred());
    else this.congested.delete(address);
  }
}
