import {
  BrokerError,
  backoffMs,
  type Clock,
  Deferred,
  type JobRun,
  type Memory,
  type Message,
  MessageSizeError,
  Ring,
  SerialQueue,
  type Table,
  type Timer,
} from 'warrenmq';
import type { Consumer, Endpoint } from './endpoint.js';

/** What a link needs of its ends, in any protocol. */
export type Source = Pick<Endpoint, 'uri' | 'consume' | 'pause' | 'resume' | 'close'>;
export type Destination = Pick<Endpoint, 'uri' | 'publish' | 'congested' | 'blocked' | 'close'>;

export interface ForwarderOptions {
  readonly ackMode: 'on-confirm' | 'on-publish' | 'no-ack';
  readonly prefetch: number;
  /**
   * Begins with a prefetch of 1, so that another failure uses up a delivery of only one message. Set
   * it if the last forwarder had `probed`.
   */
  readonly oneAtATime?: boolean | undefined;
  readonly consumerTag?: string | undefined;
  readonly consumerArguments?: Table | undefined;
  /** Returns the message for the destination, or nothing to ack and drop it. */
  readdress(message: Message, redelivered: boolean): Message | undefined;
  /** After this many messages, `finished` is called. */
  readonly limit?: number;
  finished?(): void;
}

/** How many bytes may await their confirms, normally and while the node's memory is short. */
const MAX_HELD_BYTES = 32 * 1024 * 1024;
const MIN_HELD_BYTES = 2 * 1024 * 1024;
const OVERHEAD_BYTES = 200;
const RETRY_BACKOFF = { firstMs: 50, maxMs: 2000 };

interface Transfer {
  readonly message: Message;
  readonly tag: number;
  /** Whether it has returned to its source before, and the source counts that. */
  readonly counted: boolean;
}

const sizeOf = ({ start, end }: Message): number => end - start + OVERHEAD_BYTES;

const isOversized = (error: unknown): boolean =>
  error instanceof MessageSizeError || (error instanceof Error && isOversized(error.cause));

/**
 * Ends a run whose source has failed. After a message over the size limit, it awaits a restart: each
 * attempt would get no further, and would use up a delivery of that message and of those behind it.
 */
export function sourceFailed(run: Pick<JobRun, 'fail' | 'retryAfter'>, reason: BrokerError): void {
  if (isOversized(reason)) run.retryAfter(Infinity);
  run.fail(reason);
}

/** Passes a source's deliveries to a destination, and settles them as the ack mode says. */
export class Forwarder {
  /** How many messages the destination has confirmed. */
  forwarded = 0;
  /** Why the destination last refused a message, while that message still waits. */
  refusal: string | undefined;
  readonly limit: number;
  private consumer: Consumer | undefined;
  private taken = 0;
  private readonly unconfirmed = new Ring<Transfer>();
  private readonly refused: Transfer[] = [];
  private retries = 0;
  private retryTimer: Timer | undefined;
  private heldBytes = 0;
  private paused = false;
  private stopped = false;
  private oneAtATime: boolean;
  /** The changes of the subscription, which must not overlap. */
  private readonly changes = new SerialQueue();
  /** Set once the run has failed, while one of its messages tests the destination. */
  private probe: { readonly tag: number; readonly taken: Deferred } | undefined;

  constructor(
    private readonly ctx: { readonly memory: Memory; readonly monotonicClock: Clock },
    private readonly source: Source,
    private readonly destination: Destination,
    private readonly options: ForwarderOptions,
  ) {
    this.limit = options.limit ?? Infinity;
    this.oneAtATime = options.oneAtATime === true && !source.uri.local && !this.isNoAck;
  }

  /** Whether its run has had to wait for the destination. See `probeDestination`. */
  get probed(): boolean {
    return this.probe !== undefined;
  }

  /** How many messages have been taken from the source, and not confirmed. */
  get pending(): number {
    return this.unconfirmed.length + this.refused.length;
  }

  /** Begins to consume, or goes on after `suspend`. */
  start(queue: string): Promise<void> {
    return this.changes.run(() => (this.consumer ? this.consumer.renew!() : this.consume(queue)));
  }

  /** Cancels the consumer. What has been delivered is still forwarded. */
  suspend(): Promise<void> {
    return this.changes.run(() => this.consumer?.cancel());
  }

  /** Pauses or resumes the source. Call it when the destination has drained. */
  updateFlow(): void {
    const maxBytes = this.ctx.memory.exhausted ? MIN_HELD_BYTES : MAX_HELD_BYTES;
    const full = this.destination.congested || this.heldBytes > maxBytes;
    const paused = this.stopped || (full && this.taken < this.limit);
    if (paused === this.paused) return;
    this.paused = paused;
    if (paused) this.source.pause();
    else this.source.resume();
  }

  /** Publishes the refused messages again, ahead of any that the source has yet to deliver. */
  retry(): void {
    this.retryTimer?.cancel();
    this.retryTimer = undefined;
    for (const transfer of this.refused.splice(0)) this.publish(transfer);
    this.updateFlow();
  }

  /**
   * Call it before a run fails. Each further run would bring a message that another broker counts
   * nearer to its delivery limit. If there is one, this takes no more, goes on offering that one, and
   * calls `fail` only once the destination has taken it. Returns what to report until then.
   */
  probeDestination(reason: BrokerError, fail: () => void): BrokerError | undefined {
    const { refused, unconfirmed } = this;
    if (this.stopped || this.source.uri.local || this.options.ackMode !== 'on-confirm')
      return undefined;
    let chosen = refused.find(({ counted }) => counted);
    for (let at = 0; !chosen && at < unconfirmed.length; at++) {
      if (unconfirmed.at(at)!.counted) chosen = unconfirmed.at(at);
    }
    if (!chosen) return undefined;
    for (const transfer of refused.splice(0)) {
      if (transfer === chosen) refused.push(transfer);
      else this.release(transfer.message);
    }
    this.probe = { tag: chosen.tag, taken: new Deferred() };
    void this.probe.taken.promise.then(fail);
    const next = 'it connects again once its destination takes a message';
    return new BrokerError(reason.code, `${reason.message}; ${next}`);
  }

  /** Takes no more. What is confirmed from now on is still acked, so a clean stop duplicates nothing. */
  stop(): void {
    this.stopped = true;
    this.retryTimer?.cancel();
    for (const { message } of this.refused.splice(0)) this.release(message);
    this.updateFlow();
  }

  private get isNoAck(): boolean {
    return this.options.ackMode === 'no-ack' && this.limit === Infinity;
  }

  private get prefetch(): number {
    return this.oneAtATime ? 1 : Math.min(this.options.prefetch, this.limit);
  }

  private async consume(queue: string): Promise<void> {
    const { consumerTag, consumerArguments, ackMode, readdress } = this.options;
    if (this.limit === 0) return this.options.finished?.();
    this.consumer = await this.source.consume(queue, {
      prefetch: this.prefetch,
      // Deliveries beyond a limit have to stay in the queue.
      noAck: this.isNoAck,
      tag: consumerTag,
      arguments: consumerArguments,
      deliver: (delivered, tag, redelivered, failures = 0) => {
        if (this.taken === this.limit || this.stopped || this.probe) return;
        const message = readdress(delivered, redelivered);
        if (!message) {
          if (!this.isNoAck) this.consumer!.settle(tag, 'ack');
          return;
        }
        const counted =
          failures > 0 || (redelivered && delivered.header('x-delivery-count') !== undefined);
        this.send({ message, tag, counted });
        // A failure to cancel is a failure of the source, which reports that itself.
        if (++this.taken === this.limit) this.suspend().catch(() => {});
        if (ackMode !== 'on-confirm' && !this.isNoAck) this.consumer!.settle(tag, 'ack');
      },
    });
  }

  /** The messages that have returned are at the head of the queue, and no more than a prefetch. */
  private raisePrefetchAfter(confirmed: Transfer): void {
    if (confirmed.counted && this.forwarded < (this.options.prefetch || Infinity)) return;
    this.oneAtATime = false;
    this.changes.run(() => this.consumer!.raisePrefetch!(this.prefetch)).catch(() => {});
  }

  private send(transfer: Transfer): void {
    const size = sizeOf(transfer.message);
    this.heldBytes += size;
    this.ctx.memory.charge(size);
    this.publish(transfer);
    this.updateFlow();
  }

  private publish(transfer: Transfer): void {
    this.unconfirmed.push(transfer);
    this.destination.publish(transfer.message, this.confirmed);
  }

  private readonly confirmed = (error?: BrokerError): void => {
    const transfer = this.unconfirmed.shift()!;
    const { probe } = this;
    const onConfirm = this.options.ackMode === 'on-confirm';
    const needless = this.stopped || (probe && probe.tag !== transfer.tag);
    if (error && onConfirm && !needless) {
      this.retryLater(transfer, error);
      return;
    }
    this.release(transfer.message);
    if (!error && onConfirm) this.consumer!.settle(transfer.tag, 'ack');
    if (probe) {
      if (!error && probe.tag === transfer.tag) probe.taken.resolve();
      return;
    }
    if (!error) {
      this.forwarded++;
      this.retries = 0;
      if (this.oneAtATime && !this.stopped) this.raisePrefetchAfter(transfer);
    }
    if (this.pending === 0) this.refusal = undefined;
    if (this.paused) this.updateFlow();
    // A confirm can come within `publish`, before the delivery has been counted and acked.
    if (this.pending === 0 && this.taken + 1 >= this.limit)
      queueMicrotask(() => this.checkFinished());
  };

  private checkFinished(): void {
    if (this.taken === this.limit && this.pending === 0 && !this.stopped) this.options.finished?.();
  }

  /** It is not requeued, because a source with a delivery limit would soon drop it. */
  private retryLater(transfer: Transfer, error: BrokerError): void {
    const clock = this.ctx.monotonicClock;
    this.refused.push({ ...transfer, message: transfer.message.retained() });
    this.refusal = error.message;
    this.retryTimer ??= clock.at(clock.now() + backoffMs(++this.retries, RETRY_BACKOFF), () =>
      this.retry(),
    );
  }

  private release(message: Message): void {
    const size = sizeOf(message);
    this.heldBytes -= size;
    this.ctx.memory.release(size);
  }
}
