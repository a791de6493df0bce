import { setTimeout as sleep } from 'node:timers/promises';
import type { IDisconnectPacket } from 'mqtt-packet';
import type { Connection, Session } from 'warrenmq';
import type { MqttSession, Occupant } from '../state/session.js';
import { decode } from '../wire/codec.js';
import type { Connect } from '../wire/connect.js';
import type { Framer } from '../wire/framer.js';
import { DUP, Header, TYPE } from '../wire/header.js';
import { malformed, Reason, Refusal, violation } from '../wire/reasons.js';
import { Feeds } from './feeds.js';
import { Inbound } from './inbound.js';
import type { Link } from './link.js';
import { Outbound } from './outbound.js';
import { Subscriber } from './subscriber.js';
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
    const window = Math.min(connect.properties?.receiveMaximum ?? prefetch, prefetch);
    this.session = connection.openSession();
    this.session.sharedPrefetch = window;
    this.subscriber = new Subscriber(this, connect.bridgeMode ?? false);
  }

  get outbound(): Outbound {
    this.sending ??= new Outbound(this, this.session.sharedPrefetch);
    return this.sending;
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
    if ((header & TYPE) === Header.publish) return this.publisher().publish(packet);
    if (header < Header.puback || header > Header.pubcomp) return this.control(packet);
    const packetId = packet.uint16();
    if (packetId === 0) throw violation('a packet id cannot be 0');
    const reason = packet.at < packet.end ? this.reasonOf(packet) : Reason.success;
    if (header === Header.puback) this.outbound.acknowledged(packetId);
    else if (header === Header.pubrec) this.outbound.received(packetId, reason);
    else if (header === Header.pubcomp) this.outbound.completed(packetId);
    else if (header === Header.pubrel) this.publisher().release(packetId);
    // MQTT 3.1 marks a repeated PUBREL as a duplicate.
    else if (header === (Header.pubrel | DUP) && this.link.writer.version === 3) {
      this.publisher().release(packetId);
    } else throw malformed('an acknowledgement has reserved flags set');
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
    const leftAt = this.link.service.now();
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

  private reasonOf(packet: Framer): number {
    const { version } = this.link.writer;
    if (version < 5) throw malformed('an acknowledgement is too long');
    if (packet.end - packet.at > 1) decode(packet.packet, version);
    return packet.byte();
  }

  private control(framed: Framer): Promise<void> | undefined {
    const { writer } = this.link;
    const bytes = framed.packet;
    // MQTT 3.1 marks a repeated SUBSCRIBE or UNSUBSCRIBE as a duplicate.
    if (writer.version === 3) bytes[0] = framed.header & ~DUP;
    const packet = decode(bytes, writer.version);
    if (packet.cmd === 'subscribe') return this.subscriber.subscribe(packet);
    if (packet.cmd === 'unsubscribe') return this.subscriber.unsubscribe(packet);
    const mayHaveBody = packet.cmd === 'disconnect' && writer.version === 5;
    if (packet.cmd !== 'pingreq' && packet.cmd !== 'disconnect') {
      throw violation(`a client that has logged in cannot send ${packet.cmd.toUpperCase()}`);
    }
    if (packet.length && !mayHaveBody) throw malformed(`${packet.cmd.toUpperCase()} is too long`);
    if (packet.cmd === 'pingreq') writer.packet({ cmd: 'pingresp' });
    else this.disconnect(packet);
    return undefined;
  }

  private disconnect({ reasonCode, properties }: IDisconnectPacket): void {
    const expiry = properties?.sessionExpiryInterval ?? this.expiry;
    const { maxSessionExpiry } = this.link.service.options;
    if (this.expiry === 0 && expiry > 0 && maxSessionExpiry > 0) {
      throw violation('a session that was to end with its connection cannot be given an expiry');
    }
    this.expiry = Math.min(expiry, maxSessionExpiry);
    if (!reasonCode) this.will = undefined;
    this.link.close();
  }
}
