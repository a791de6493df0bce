import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, Message, Session } from 'warrenmq';
import type { MqttServer } from '../server.js';
import type { ConnectedClient, MqttSession } from '../state/session.js';
import type { SessionStore } from '../state/session-store.js';
import type { Framer } from '../wire/framer.js';
import { Header, QOS, TYPE } from '../wire/header.js';
import { MqttError, malformed, protocolError, Reason } from '../wire/reasons.js';
import {
  type Connect,
  readOutcome,
  readSubscribe,
  readUnsubscribe,
  unexpected,
  type Will,
} from '../wire/requests.js';
import type { Permissions } from './permissions.js';
import { Publisher } from './publisher.js';
import { Subscriber } from './subscriber.js';
import type { PacketHandler, Transport } from './transport.js';

/** How long a client's next connection waits for its will, which a slow disk can hold up. */
const WILL_TIMEOUT_MS = 1000;

/** A client that has logged in. It dispatches the client's packets, and keeps its will. */
export class MqttConnection implements PacketHandler, ConnectedClient {
  /** The kernel's session. It is called a channel here, because MQTT has sessions of its own. */
  private readonly channel: Session;
  private readonly subscriber: Subscriber;
  private publisherIfUsed: Publisher | undefined;
  private will: Will | undefined;
  /** How long the session lasts after this connection. */
  private expirySeconds = 0;

  constructor(
    private readonly server: MqttServer,
    private readonly transport: Transport,
    private readonly connection: Connection,
    private readonly permissions: Permissions,
    private readonly store: SessionStore,
    private readonly session: MqttSession,
  ) {
    this.channel = connection.openSession();
    this.subscriber = new Subscriber(server, transport, this.channel, permissions, store, session);
  }

  get clientId(): string {
    return this.session.clientId;
  }

  /** Made at the first message, so that an idle client does not pay for it. */
  private get publisher(): Publisher {
    const { server, transport, channel, permissions, store, session } = this;
    this.publisherIfUsed ??= new Publisher(server, transport, channel, permissions, store, session);
    return this.publisherIfUsed;
  }

  /** Takes the session, before the CONNACK. */
  async attach({ properties, bridge }: Connect, expirySeconds: number): Promise<void> {
    const { prefetch } = this.server.options;
    this.channel.sharedPrefetch = Math.min(properties.receiveMaximum || prefetch, prefetch);
    this.subscriber.bridge = bridge;
    this.expirySeconds = expirySeconds;
    await this.store.attach(this.session, this, expirySeconds);
    await this.subscriber.dropForbidden();
  }

  /** After the CONNACK, the will is in force and deliveries start. */
  start(will: Will | undefined): Promise<void> {
    this.will = will;
    return this.subscriber.resume();
  }

  receive(packet: Framer): Promise<void> | undefined {
    const { header } = packet;
    const { writer } = this.transport;
    const type = header & TYPE;
    if (type === Header.publish) return this.publisher.publish(packet);
    // As in RabbitMQ, reserved flags are ignored, except for the QoS 1 that a request must have.
    const request = header & (TYPE | QOS);
    if (request === Header.subscribe) {
      return this.subscriber.subscribe(readSubscribe(packet, writer.version));
    }
    if (request === Header.unsubscribe) {
      return this.subscriber.unsubscribe(readUnsubscribe(packet, writer.version));
    }
    if (type >= Header.puback && type <= Header.pubcomp) this.receiveAcknowledgement(packet);
    else if (type === Header.disconnect) this.receiveDisconnect(packet);
    else if (type !== Header.pingreq) throw unexpected(header);
    else if (packet.at < packet.end) throw malformed('PINGREQ is too long');
    else writer.packet({ cmd: 'pingresp' });
    return undefined;
  }

  disconnect(reason: number, message: string): void {
    this.transport.fail(new MqttError(reason, message));
  }

  drained(): void {
    this.connection.drained();
  }

  closed(): void {
    const { store } = this;
    const leftAt = store.monotonicClock.now();
    this.subscriber.suspend();
    store.background(store.serially(this.clientId, () => this.leave(leftAt)));
  }

  private receiveAcknowledgement(packet: Framer): void {
    const { subscriber } = this;
    const type = packet.header & TYPE;
    const packetId = packet.uint16();
    const { reason } = readOutcome(packet, this.transport.writer.version, 'acknowledgement');
    if (type === Header.puback) subscriber.window.puback(packetId);
    else if (type === Header.pubrec) subscriber.window.pubrec(packetId, reason);
    else if (type === Header.pubcomp) subscriber.window.pubcomp(packetId);
    else if ((packet.header & (TYPE | QOS)) === Header.pubrel) this.publisher.pubrel(packetId);
    else throw unexpected(packet.header);
  }

  private receiveDisconnect(packet: Framer): void {
    const { reason, properties } = readOutcome(packet, this.transport.writer.version, 'DISCONNECT');
    const expirySeconds = properties.sessionExpiryInterval ?? this.expirySeconds;
    const { maxSessionExpiry } = this.server.options;
    if (this.expirySeconds === 0 && expirySeconds > 0 && maxSessionExpiry > 0) {
      const message = 'a session that was to end with its connection cannot be given an expiry';
      throw protocolError(message);
    }
    this.expirySeconds = Math.min(expirySeconds, maxSessionExpiry);
    if (reason === Reason.success) this.will = undefined;
    this.transport.close();
  }

  private async leave(leftAt: number): Promise<void> {
    const { connection, channel, store, session, expirySeconds, will } = this;
    const left = Promise.all([channel.close(), store.detach(session, expirySeconds, leftAt)]);
    if (!will) {
      await Promise.all([left, connection.close()]);
      return;
    }
    const handled = this.handleWill(will).finally(() => connection.close());
    await Promise.all([left, Promise.race([handled, sleep(WILL_TIMEOUT_MS, 0, { ref: false })])]);
  }

  private async handleWill(will: Will): Promise<void> {
    const { composer, connections, log } = this.server;
    const delayMs = Math.min(will.properties?.willDelay ?? 0, this.expirySeconds) * 1000;
    try {
      const checking = this.permissions.checkTopic('write', will.topic);
      if (checking) await checking;
      const message = composer.compose(will);
      if (delayMs === 0 && connections.has(this.connection)) await this.publishWill(message, will);
      else await this.handOverWill(message, delayMs);
    } catch (error) {
      log.warn({ client: this.clientId }, `the will is dropped: ${MqttError.from(error).message}`);
    }
  }

  private async publishWill(message: Message, { retain }: Will): Promise<void> {
    const keep = (allowed: Message): void => this.store.retained.set(allowed);
    const options = { routed: retain ? keep : undefined, ignoreAlarms: true };
    await this.connection.openSession().publish(message, options);
  }

  /** Leaves a will to be published without this connection. */
  private async handOverWill(message: Message, delayMs: number): Promise<void> {
    const { store, session } = this;
    // A transaction that never commits checks the user's permissions while that is still possible.
    const trial = this.channel.transaction();
    await trial.publish(message, { ignoreAlarms: true });
    trial.rollback();
    if (delayMs === 0 || store.get(session.clientId) !== session) store.wills.publish(message);
    else if (!session.client) store.wills.delay(session.id, message, delayMs);
  }
}
