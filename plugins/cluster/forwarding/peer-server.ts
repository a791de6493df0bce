import {
  BrokerError,
  type Consumer,
  type DeliveryMemory,
  decodeTable,
  type Fetched,
  GetLimiter,
  type Member,
  Message,
  Receipt,
} from 'warrenmq';
import { type Frame, FrameType, MESSAGE_OVERHEAD_BYTES, OUTCOMES } from '../transport/frames.js';
import { encodeError } from '../transport/json.js';
import type { FrameHandler, PeerConnection } from '../transport/peer-connection.js';
import type { LogDirectory } from './log-directory.js';
import type { HopCounter } from './peer-client.js';
import { PeerDeliveries } from './peer-deliveries.js';
import type { ConsumeRequest } from './remote-subscription.js';
import {
  ConsumerAdapter,
  type LogHost,
  type Method,
  MOVED,
  type Subscription,
  type Target,
  UNSEEN,
} from './target.js';

/** A message that has come through this many exchanges on other nodes is going round a cycle. */
const MAX_HOPS = 16;
/** The peer's window is advanced in steps of at least this size. */
const WINDOW_STEP_BYTES = 256 * 1024;
/** For all clients of the peer together. */
const MAX_RUNNING_GETS = 8;

/** Stands for consecutive ids that are one receipt at the peer, as those of a fan-out are. */
class SharedReceipt {
  count = 1;
  readonly receipt: Receipt;

  constructor(firstId: number, confirm: (id: number, count: number, error?: BrokerError) => void) {
    this.receipt = new Receipt(({ error }) => confirm(firstId, this.count, error));
  }
}

/** Serves the queues of this node to the `PeerClient` of one other node. */
export class PeerServer implements FrameHandler {
  // The message that is being enqueued, and where it goes.
  private address = '';
  private target: Target | undefined;
  /** The generation of the directory in which `target` was looked up. */
  private generation = -1;
  private message: Message | undefined;
  /** It is held until the next message, or the end of the turn, so that further ids can join it. */
  private shared: SharedReceipt | undefined;

  // Consecutive receipts with the same outcome, which are confirmed in one frame.
  private runStart = 0;
  private runLength = 0;
  private runError: BrokerError | undefined;

  private receivedBytes = 0;
  private reportedBytes = 0;
  private waitingForAlarm = false;
  /** The addresses that the peer has been told are behind. */
  private readonly congested = new Set<string>();

  private readonly consumers = new Map<number, RemoteConsumer>();
  /** The consumers that wait for the connection to drain. */
  private blocked = new Set<RemoteConsumer>();
  private readonly unsettled: PeerDeliveries;
  private readonly gets: GetLimiter;

  constructor(
    private readonly connection: PeerConnection,
    private readonly member: Pick<Member, 'resource' | 'strain' | 'backPressureOf'>,
    private readonly localLogs: ReadonlyMap<string, LogHost>,
    private readonly directory: Pick<LogDirectory, 'generation'>,
    private readonly hopCounter: HopCounter,
    memory: DeliveryMemory,
  ) {
    this.unsettled = new PeerDeliveries(memory);
    this.gets = new GetLimiter(connection.outbox, MAX_RUNNING_GETS);
    connection.answer('read', (ids: number[]) => this.unsettled.read(ids));
    connection.answer('consume', (request: ConsumeRequest) => this.consume(request));
    connection.answer('drain', (id: number) => {
      // The consumer may have been cancelled because its queue moves.
      const consumer = this.consumers.get(id);
      if (!consumer) throw MOVED;
      return consumer.subscription.drain();
    });
    connection.answer('cancel', (id: number) => this.cancel(id));
    connection.answer('get', ({ address, noAck }: { address: string; noAck: boolean }) =>
      this.gets.run(() => this.get(address, noAck)),
    );
    connection.answer('queue', (request: { address: string; method: Method; args: unknown[] }) =>
      this.require(request.address).call(request.method, request.args),
    );
  }

  receive(frame: Frame): void {
    const { type, a, b, c } = frame;
    if (type === FrameType.enqueue) this.enqueue(frame);
    else if (type === FrameType.credit) this.consumers.get(a)?.grant(b, c);
    else if (type === FrameType.sentToClient) {
      const consumer = this.consumers.get(a);
      if (consumer) this.unsettled.noteSentToClient(consumer.target, b);
    } else if (type === FrameType.select) {
      this.address = frame.text;
      this.generation = -1;
    } else if (type === FrameType.settle) {
      const details =
        frame.end > frame.start ? decodeTable(Buffer.from(frame.text, 'base64')) : undefined;
      this.unsettled.settle(a, OUTCOMES[b]!, details);
    }
  }

  beforeFlush(): void {
    this.releaseReceipt();
    this.sendConfirms();
    this.advanceWindow();
  }

  drained(): void {
    this.gets.startWaiting();
    const { blocked } = this;
    this.blocked = new Set();
    for (const { subscription } of blocked) subscription.wake();
  }

  tick(): void {
    for (const consumer of this.consumers.values()) consumer.reportActivity();
  }

  closed(): void {
    this.gets.disconnect();
    // Requeueing comes first, so that the next single active consumer starts with these.
    void this.unsettled.releaseAll().finally(() => {
      for (const id of this.consumers.keys()) this.cancel(id).catch(() => {});
    });
  }

  /** Remembers a delivery, and returns the token with which the peer settles it. */
  track(target: Target, token: unknown, message: Message): number {
    return this.unsettled.add(target, token, message);
  }

  wakeWhenDrained(consumer: RemoteConsumer): void {
    this.blocked.add(consumer);
  }

  removeConsumer(id: number): void {
    this.consumers.delete(id);
  }

  private enqueue({ a: receiptId, b: hops, c: sameReceipt, data, start, end }: Frame): void {
    const { directory, hopCounter } = this;
    if (end > start) this.message = Message.decode(data, start, end);
    this.receivedBytes += MESSAGE_OVERHEAD_BYTES + end - start;
    if (sameReceipt && this.shared && !this.shared.receipt.error) this.shared.count++;
    else {
      this.releaseReceipt();
      if (receiptId) this.shared = new SharedReceipt(receiptId, this.confirm);
    }
    try {
      if (this.generation !== directory.generation) this.target = this.find(this.address);
      this.generation = directory.generation;
      hopCounter.hops = hops + 1;
      const backPressure = hops < MAX_HOPS && this.member.backPressureOf(this.enqueueCurrent);
      if (backPressure) this.reportCongestion(this.address, backPressure);
    } catch (error) {
      this.shared?.receipt.refuse(error as BrokerError);
    } finally {
      hopCounter.hops = 0;
    }
    this.connection.outbox.schedule();
  }

  /** It takes its arguments from fields, to avoid a closure for each message. */
  private readonly enqueueCurrent = (): void =>
    this.target?.enqueue(this.message!, this.shared?.receipt);

  private releaseReceipt(): void {
    this.shared?.receipt.release();
    this.shared = undefined;
  }

  private readonly confirm = (firstId: number, count: number, error?: BrokerError): void => {
    if (firstId !== this.runStart + this.runLength || error !== this.runError) {
      this.sendConfirms();
      this.runStart = firstId;
      this.runError = error;
    }
    this.runLength += count;
    this.connection.outbox.schedule();
  };

  private sendConfirms(): void {
    const { runStart, runLength, runError } = this;
    if (runLength === 0) return;
    const error = runError && encodeError(runError);
    this.connection.send(FrameType.confirm, runStart, runLength, 0, error);
    this.runStart += runLength;
    this.runLength = 0;
  }

  private reportCongestion(address: string, until: Promise<void>): void {
    const { congested, connection } = this;
    if (congested.has(address)) return;
    congested.add(address);
    connection.send(FrameType.congested, 1, 0, 0, address);
    void until.then(() => {
      congested.delete(address);
      connection.send(FrameType.congested, 0, 0, 0, address);
    });
  }

  /** Lets the peer send more, unless this node has an alarm. */
  private advanceWindow(): void {
    if (this.waitingForAlarm || this.receivedBytes - this.reportedBytes < WINDOW_STEP_BYTES) return;
    const { strain } = this.member;
    if (strain) {
      this.waitingForAlarm = true;
      void strain.then(() => {
        this.waitingForAlarm = false;
        this.connection.outbox.schedule();
      });
      return;
    }
    this.reportedBytes = this.receivedBytes;
    this.connection.send(FrameType.taken, this.reportedBytes);
  }

  private async consume(request: ConsumeRequest): Promise<void> {
    const target = this.require(request.address);
    this.unsettled.noteSentToClient(target, 0);
    const consumer = new RemoteConsumer(request, target, this, this.connection);
    this.consumers.set(request.id, consumer);
    try {
      await consumer.subscription.started;
    } catch (error) {
      this.removeConsumer(request.id);
      throw error;
    }
    consumer.reportActivity();
  }

  private async cancel(id: number): Promise<void> {
    const consumer = this.consumers.get(id);
    this.removeConsumer(id);
    await consumer?.subscription.cancel();
  }

  private async get(address: string, noAck: boolean): Promise<Fetched | undefined> {
    const target = this.require(address);
    const fetched = await target.get(noAck);
    if (!fetched || noAck) return fetched && { ...fetched, token: 0 };
    const token = this.track(target, fetched.token, fetched.message);
    if (this.connection.failure) this.unsettled.settle(token, 'release', UNSEEN);
    return { ...fetched, token };
  }

  /** The target at an address, or none if it has been deleted. */
  private find(address: string): Target | undefined {
    const [id, log] = address.split(' ') as [string, string];
    const resource = this.member.resource(id);
    if (!resource) return undefined;
    const host = this.localLogs.get(log);
    if (!host) throw MOVED;
    return host.target(resource, log);
  }

  private require(address: string): Target {
    const target = this.find(address);
    if (target) return target;
    throw new BrokerError('not-found', 'the queue has been deleted');
  }
}

/** Stands for a consumer on the peer, and sends it what its credit allows. */
class RemoteConsumer extends ConsumerAdapter implements Consumer {
  readonly subscription: Subscription;
  private readonly id: number;
  private grantedMessages = 0;
  private grantedBytes = 0;
  private sentMessages = 0;
  private sentBytes = 0;
  private reportedActivity = 0;

  constructor(
    request: ConsumeRequest,
    readonly target: Target,
    private readonly server: PeerServer,
    private readonly connection: PeerConnection,
  ) {
    super({ ...request, arguments: decodeTable(Buffer.from(request.arguments, 'base64')) });
    this.id = request.id;
    this.subscription = target.subscribe(this);
  }

  get credit(): number {
    const { connection } = this;
    if (this.sentBytes >= this.grantedBytes || connection.failure) return 0;
    if (!connection.outbox.congested) return this.grantedMessages - this.sentMessages;
    this.server.wakeWhenDrained(this);
    return 0;
  }

  /** Both numbers are totals since the consumer began. */
  grant(messages: number, bytes: number): void {
    this.grantedMessages = messages;
    this.grantedBytes = bytes;
    this.subscription.wake();
  }

  deliver(message: Message, redelivered: boolean, token: unknown, failures = 0): void {
    this.sentMessages++;
    this.sentBytes += message.end - message.start;
    const peerToken = this.noAck ? 0 : this.server.track(this.target, token, message);
    const history = redelivered ? 1 + failures : 0;
    this.connection.send(FrameType.deliver, this.id, peerToken, history, message);
  }

  cancelled(reason: BrokerError): void {
    this.server.removeConsumer(this.id);
    this.connection.send(FrameType.cancelled, this.id, 0, 0, encodeError(reason));
  }

  /** Keeps the peer's listings up to date. */
  reportActivity(): void {
    const { activity } = this.subscription;
    if (activity === this.reportedActivity) return;
    this.reportedActivity = activity;
    this.connection.send(FrameType.activity, this.id, activity);
  }
}
