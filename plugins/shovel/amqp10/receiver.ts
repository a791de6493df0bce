import { assertMessageSize, type Limits, type Outcome, type PluginContext } from 'warrenmq';
import {
  type Composite,
  Durability,
  decodeMessage,
  Reader,
  readComposite,
  Section,
  SettleMode,
} from '../../../protocols/amqp10-codec/api.js';
import type {
  AmqpUri,
  Consumer,
  ConsumerOptions,
  EndpointOptions,
  Source,
} from '../../amqp-client/api.js';
import { ClientSession, type LinkEvents } from './client-session.js';

/** What the sections besides the body may add to the limit on a message's size. */
const MAX_HEAD_BYTES = 128 * 1024;
const MAX_FRAMES_PER_MESSAGE = 2 ** 20;
const STATES = {
  ack: 'accepted',
  requeue: 'released',
  release: 'released',
  reject: 'rejected',
} as const;

const reader = new Reader();

/** The header of a message that is well formed. A `Message` does not keep what it says of deliveries. */
function headerOf(bytes: Buffer): Composite<'header'> | undefined {
  const hasHeader = bytes.length > 0 && reader.reset(bytes).descriptor() === Section.header;
  const header = hasHeader ? readComposite(reader.reset(bytes)) : undefined;
  reader.reset();
  return header as Composite<'header'> | undefined;
}

/** The source of a shovel at an AMQP 1.0 server. A delivery's tag is its id. */
class Receiver implements Source, LinkEvents {
  readonly uri: AmqpUri;
  private options: ConsumerOptions | undefined;
  private deliveryCount = 0;
  /** The credit that the server has left, and how many deliveries await settling. */
  private credit = 0;
  private unsettled = 0;
  private wantsMore = false;
  /** The frames of the delivery that is arriving. */
  private parts: Buffer[] = [];
  private partBytes = 0;
  private deliveryId = 0;
  /** A run of acks that has yet to be sent. */
  private acked: { first: number; last: number } | undefined;
  private resumeReading: (() => void) | undefined;
  private closed = false;

  constructor(
    private readonly session: ClientSession,
    private readonly limits: Limits,
  ) {
    this.uri = session.uri;
    session.link = this;
  }

  async consume(address: string, options: ConsumerOptions): Promise<Consumer> {
    const { initialDeliveryCount = 0 } = await this.session.attach({
      role: true,
      sndSettleMode: options.noAck ? SettleMode.settled : SettleMode.unsettled,
      source: { kind: 'source', address, durable: Durability.unsettledState },
      target: { kind: 'target' },
    });
    this.deliveryCount = initialDeliveryCount;
    this.options = options;
    this.wantsMore = true;
    this.session.outbox.schedule();
    return {
      settle: (tag, outcome) => this.settle(tag, outcome),
      cancel: async () => {
        this.wantsMore = false;
        this.session.sendFlow({ deliveryCount: this.deliveryCount, linkCredit: 0 });
      },
      raisePrefetch: async (prefetch) => {
        this.options = { ...options, prefetch };
        this.session.outbox.schedule();
      },
      close: () => this.close(),
    };
  }

  pause(): void {
    if (!this.closed) this.resumeReading ??= this.session.inbox.pause();
  }

  resume(): void {
    this.resumeReading?.();
    this.resumeReading = undefined;
  }

  close(): Promise<void> {
    this.closed = true;
    this.wantsMore = false;
    this.resume();
    return this.session.close();
  }

  receive(performative: Composite, payload: Buffer): void {
    if (performative.kind !== 'transfer' || this.closed) return;
    const { options } = this;
    if (!options) throw new Error('the server has sent a message without credit');
    if (this.parts.length === 0) this.deliveryId = performative.deliveryId ?? 0;
    this.partBytes += payload.length;
    assertMessageSize(this.partBytes - MAX_HEAD_BYTES, this.limits);
    if (this.parts.length > MAX_FRAMES_PER_MESSAGE)
      throw new Error('a message has too many frames');
    if (performative.more && !performative.aborted) {
      // A copy, since a small piece would keep its whole chunk in memory.
      this.parts.push(Buffer.from(payload));
      return;
    }
    const bytes =
      this.parts.length === 0 ? payload : Buffer.concat([...this.parts.splice(0), payload]);
    this.partBytes = 0;
    this.deliveryCount = (this.deliveryCount + 1) >>> 0;
    this.credit--;
    this.session.outbox.schedule();
    if (performative.aborted) return;
    if (!options.noAck) this.unsettled++;
    const message = decodeMessage(bytes);
    const header = headerOf(bytes);
    options.deliver(message, this.deliveryId, !header?.firstAcquirer, header?.deliveryCount);
  }

  beforeFlush(): void {
    this.sendAcks();
    if (!this.wantsMore) return;
    const room = this.options!.prefetch - this.unsettled;
    if (room <= 2 * this.credit) return;
    this.credit = room;
    this.session.sendFlow({ deliveryCount: this.deliveryCount, linkCredit: room });
  }

  private settle(id: number, outcome: Outcome): void {
    this.unsettled--;
    this.session.outbox.schedule();
    if (outcome !== 'ack') this.dispose(id, id, outcome);
    else if (this.acked?.last === id - 1) this.acked.last = id;
    else {
      this.sendAcks();
      this.acked = { first: id, last: id };
    }
  }

  private sendAcks(): void {
    if (this.acked) this.dispose(this.acked.first, this.acked.last, 'ack');
    this.acked = undefined;
  }

  private dispose(first: number, last: number, outcome: Outcome): void {
    const state = { kind: STATES[outcome] };
    this.session.send({ kind: 'disposition', role: true, first, last, settled: true, state });
  }
}

export function openReceiver(
  ctx: PluginContext,
  uris: readonly AmqpUri[],
  options: EndpointOptions,
): Promise<Source> {
  return ClientSession.open(
    ctx,
    uris,
    options,
    (session) => new Receiver(session, ctx.node.limits),
  );
}
