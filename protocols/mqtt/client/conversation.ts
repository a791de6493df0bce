import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, Session } from 'warrenmq';
import type { MqttSession, Occupant } from '../state/session.js';
import type { Connect } from '../wire/connect.js';
import type { Framer } from '../wire/framer.js';
import { Header, QOS, TYPE } from '../wire/header.js';
import { malformed, Reason, Refusal, violation } from '../wire/reasons.js';
import {
  type Ending,
  readEnding,
  readSubscribe,
  readUnsubscribe,
  unexpected,
} from '../wire/requests.js';
import { Feeds } from './feeds.js';
import { Inbound } from './inbound.js';
import type { Link } from './link.js';
import { Outbound } from './outbound.js';
import { Subscriber } from './subscriber.js';
import { TopicOwner } from './topic-owner.js';
import type { Will } from './will.js';

/** How long the next connection of a client waits for its will, which an alarm can hold up. */
const WILL_PATIENCE = 1000;

/** A client that has logged in, from its CONNACK to its end. */
export class Conversation implements Occupant {
  readonly session: Session;
  readonly feeds = new Feeds(this);
  private readonly subscriber: Subscriber;
  // Each direction is made at its first message, so that an idle client does not pay for it.
  private sending: Outbound | undefined;
  private inbound: Inbound | undefined;
  private will: Will | undefined;

  /** The session lasts for `expiry` seconds after this connection. */
  constructor(
    readonly link: Link,
    readonly connection: Connection,
    readonly state: MqttSession,
    connect: Connect,
    private expiry: number,
  ) {
    const { prefetch } = link.service.options;
    const window = Math.min(connect.properties.receiveMaximum || prefetch, prefetch);
    this.session = connection.openSession();
    this.session.sharedPrefetch = window;
    this.subscriber = new Subscriber(this, connect.bridge);
  }

  get outbound(): Outbound {
    this.sending ??= new Outbound(this, this.session.sharedPrefetch);
    return this.sending;
  }

  /** Made for each use, so that an idle client does not keep one. */
  topicOwner(): TopicOwner {
    return new TopicOwner(this.link.service, this.connection, this.state.clientId);
  }

  /** The client has been accepted: its will counts, and deliveries start. */
  begin(will: Will | undefined): Promise<void> {
    this.will = will;
    if (this.state.qos2IfUsed) this.outbound.resume();
    return this.feeds.resume();
  }

  /** Handles one packet. If it returns a promise, the next must wait for that. */
  receive(packet: Framer): Promise<void> | undefined {
    const { header } = packet;
    const { writer } = this.link;
    const type = header & TYPE;
    if (type === Header.publish) return this.publisher().publish(packet);
    if (type >= Header.puback && type <= Header.pubcomp) return this.acknowledgement(packet);
    // As in RabbitMQ, reserved flags are ignored, but for the QoS that a request must have.
    const request = header & (TYPE | QOS);
    if (request === Header.subscribe) {
      return this.subscriber.subscribe(readSubscribe(packet, writer.version));
    }
    if (request === Header.unsubscribe) {
      return this.subscriber.unsubscribe(readUnsubscribe(packet, writer.version));
    }
    if (type === Header.disconnect)
      this.disconnect(readEnding(packet, writer.version, 'DISCONNECT'));
    else if (type !== Header.pingreq) throw unexpected(header);
    else if (packet.at < packet.end) throw malformed('PINGREQ is too long');
    else writer.packet({ cmd: 'pingresp' });
    return undefined;
  }

  evict(): void {
    this.link.fail(new Refusal(Reason.sessionTakenOver, 'another connection has this client id'));
  }

  dismiss(): void {
    this.link.fail(new Refusal(Reason.shuttingDown, 'the session has moved; connect again'));
  }

  /** The link has closed. */
  end(): void {
    const { realm, clientId } = this.state;
    const leftAt = realm.monotonicClock.now();
    this.sending?.suspend();
    realm.background(realm.inTurn(clientId, () => this.leave(leftAt)));
  }

  private async leave(leftAt: number): Promise<void> {
    const { connection, session, state, expiry, will } = this;
    const left = Promise.all([session.close(), state.leave(expiry, leftAt)]);
    if (!will) {
      await Promise.all([left, connection.close()]);
      return;
    }
    const executed = will.execute(this, expiry).finally(() => connection.close());
    await Promise.all([left, Promise.race([executed, sleep(WILL_PATIENCE, 0, { ref: false })])]);
  }

  private publisher(): Inbound {
    this.inbound ??= new Inbound(this);
    return this.inbound;
  }

  private acknowledgement(packet: Framer): undefined {
    const type = packet.header & TYPE;
    const packetId = packet.uint16();
    const { reason } = readEnding(packet, this.link.writer.version, 'acknowledgement');
    if (type === Header.puback) this.outbound.acknowledged(packetId);
    else if (type === Header.pubrec) this.outbound.received(packetId, reason);
    else if (type === Header.pubcomp) this.outbound.completed(packetId);
    else if ((packet.header & (TYPE | QOS)) === Header.pubrel) this.publisher().release(packetId);
    else throw unexpected(packet.header);
  }

  private disconnect({ reason, properties }: Ending): void {
    const expiry = properties.sessionExpiryInterval ?? this.expiry;
    const { maxSessionExpiry } = this.link.service.options;
    if (this.expiry === 0 && expiry > 0 && maxSessionExpiry > 0) {
      throw violation('a session that was to end with its connection cannot be given an expiry');
    }
    this.expiry = Math.min(expiry, maxSessionExpiry);
    if (reason === Reason.success) this.will = undefined;
    this.link.close();
  }
}
