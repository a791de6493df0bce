import { type Delivery, Ring } from 'warrenmq';
import type { Outgoing } from '../mapping/outgoing.js';
import type { Terms } from '../state/filters.js';
import type { Flight } from '../state/qos2.js';
import { DUP, Header, RETAIN } from '../wire/header.js';
import { Reason } from '../wire/reasons.js';
import type { Conversation } from './conversation.js';
import { Resends } from './resends.js';

/** In place of a delivery tag: a QoS 2 message, which the session has taken from its queue. */
const TAKEN_OVER = 0;

/** What is sent to one client, of which at most `window` messages await its acknowledgement. */
export class Outbound {
  /** The delivery tag of each packet id that is in use on this connection. */
  private readonly inFlight = new Map<number, number>();
  /** What is to be sent when the window has room. The prefetch bounds it. */
  private readonly held = new Ring<() => void>();
  private resends: Resends | undefined;

  constructor(
    private readonly conversation: Conversation,
    private readonly window: number,
  ) {}

  /** `unsettled` says that the delivery is still to be settled, whatever its QoS comes to. */
  send(delivery: Delivery, outgoing: Outgoing, terms: Terms, unsettled: boolean): void {
    const { notes } = outgoing;
    const retain = notes.replayFor !== undefined || (terms.retainAsPublished && notes.retain);
    const qos = unsettled ? Math.min(outgoing.qos, terms.qos) : 0;
    const flags = (qos << 1) | (retain ? RETAIN : 0);
    if (qos === 0) {
      const sent = this.write(outgoing, flags, 0, terms.ids);
      if (unsettled) this.conversation.session.settle(delivery.tag, sent ? 'ack' : 'reject');
      return;
    }
    const again = qos === 1 && delivery.redelivered;
    if (!again) this.resends?.flush();
    if (this.inFlight.size < this.window) this.start(delivery, outgoing, flags, terms.ids);
    else this.hold(delivery, outgoing, flags, terms.ids);
    if (again) this.resends?.advance();
  }

  /** A PUBACK. */
  acknowledged(packetId: number): void {
    const tag = this.inFlight.get(packetId);
    if (!tag) return;
    this.vacate(packetId);
    this.conversation.session.settle(tag, 'ack');
    this.conversation.state.packetIds.acknowledged(packetId);
  }

  /** A PUBREC. */
  received(packetId: number, reason: number): void {
    const { link, state } = this.conversation;
    const flight = state.qos2.flights.get(packetId);
    if (reason >= Reason.unspecified) this.completed(packetId);
    else if (!flight) link.writer.acknowledge(Header.pubrel, packetId, Reason.packetIdNotFound);
    else {
      if (flight.publish) state.qos2.release(packetId);
      this.proceed(packetId);
    }
  }

  /** A PUBCOMP. */
  completed(packetId: number): void {
    const { qos2 } = this.conversation.state;
    if (!qos2.flights.has(packetId)) return;
    qos2.complete(packetId);
    this.vacate(packetId);
  }

  /** Takes up the QoS 2 exchanges that an earlier connection has left. */
  resume(): void {
    const { qos2, realm } = this.conversation.state;
    this.resends = new Resends(qos2.flights, realm.monotonicClock, (packetId, flight) => {
      this.held.push(() => {
        if (qos2.flights.get(packetId) !== flight) return;
        this.inFlight.set(packetId, TAKEN_OVER);
        // The handshake has waited until it was durable.
        this.writeStep(packetId, flight, DUP);
      });
      this.fill();
    });
  }

  /** The connection has ended, and its QoS 1 messages go back to their queue. */
  suspend(): void {
    const { link, state } = this.conversation;
    let ahead = 0;
    for (const [packetId, tag] of this.inFlight) {
      const flight = state.qos2IfUsed?.flights.get(packetId);
      if (tag !== TAKEN_OVER) ahead++;
      else if (flight?.publish) flight.behind = ahead;
    }
    state.packetIds.suspend(link.service.options.prefetch);
    this.resends?.stop();
  }

  /** Apart from `send`, so that only a message that waits pays for a closure. */
  private hold(delivery: Delivery, outgoing: Outgoing, flags: number, ids: Buffer): void {
    this.held.push(() => this.start(delivery, outgoing, flags, ids));
  }

  private start(delivery: Delivery, outgoing: Outgoing, flags: number, ids: Buffer): void {
    const { tag, redelivered } = delivery;
    if (flags >> 1 === 2) {
      this.takeOver(delivery, flags, ids);
      return;
    }
    const { session, state } = this.conversation;
    const packetId = this.takeId(redelivered ? state.packetIds.earlierId(outgoing) : undefined);
    if (!this.write(outgoing, redelivered ? flags | DUP : flags, packetId, ids)) {
      session.settle(tag, 'reject');
      return;
    }
    this.inFlight.set(packetId, tag);
    state.packetIds.sent(packetId, outgoing);
  }

  /** A queue would deliver it again under another id, so the session keeps a QoS 2 message. */
  private takeOver({ tag, message }: Delivery, flags: number, ids: Buffer): void {
    const { link, session, state } = this.conversation;
    const packetId = this.takeId();
    const publish = { message: message.retained(), flags, ids };
    this.inFlight.set(packetId, TAKEN_OVER);
    state.qos2.send(packetId, publish, () => link.open && session.settle(tag, 'ack'));
    this.proceed(packetId);
  }

  private proceed(packetId: number): void {
    const { link, state } = this.conversation;
    const flight = state.qos2.flights.get(packetId)!;
    state.qos2.whenDurable((error) => {
      if (error) link.fail(error);
      if (!link.open) return;
      // QoS 1 messages may have left meanwhile, and the order that counts is that on the wire.
      if (this.inFlight.get(packetId) === TAKEN_OVER) {
        this.inFlight.delete(packetId);
        this.inFlight.set(packetId, TAKEN_OVER);
      }
      this.writeStep(packetId, flight, 0);
    });
  }

  /** Sends the PUBLISH or the PUBREL that a QoS 2 exchange has come to. */
  private writeStep(packetId: number, { publish }: Flight, dup: number): void {
    const { writer, service } = this.conversation.link;
    if (!publish) {
      writer.acknowledge(Header.pubrel, packetId);
      return;
    }
    const outgoing = service.presenter.present(publish.message);
    if (!this.write(outgoing, publish.flags | dup, packetId, publish.ids)) this.completed(packetId);
  }

  private write(outgoing: Outgoing, flags: number, packetId: number, ids: Buffer): boolean {
    const { writer, service } = this.conversation.link;
    return writer.publish(outgoing, flags, packetId, ids, outgoing.expiry(service.now));
  }

  private takeId(earlier?: number): number {
    const { state } = this.conversation;
    let packetId = earlier;
    while (!packetId || this.inFlight.has(packetId) || state.qos2IfUsed?.flights.has(packetId)) {
      packetId = state.packetIds.next();
    }
    return packetId;
  }

  private vacate(packetId: number): void {
    this.inFlight.delete(packetId);
    this.fill();
  }

  private fill(): void {
    while (this.held.length > 0 && this.inFlight.size < this.window) this.held.shift()!();
  }
}
