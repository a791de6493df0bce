import type { Message, PublishOptions } from 'warrenmq';
import type { Service } from '../service.js';
import type { Framer } from '../wire/framer.js';
import { Header, type QoS, RETAIN } from '../wire/header.js';
import { readProperties } from '../wire/properties.js';
import { malformed, Reason, Refusal, violation } from '../wire/reasons.js';
import { Confirms } from './confirms.js';
import type { Conversation } from './conversation.js';
import type { TopicOwner } from './topic-owner.js';

/** What one client publishes. */
export class Inbound {
  private readonly service: Service;
  private readonly confirms: Confirms;
  private readonly topicOwner: TopicOwner;
  private aliases: Map<number, string> | undefined;

  constructor(private readonly conversation: Conversation) {
    this.service = conversation.link.service;
    this.confirms = new Confirms(conversation);
    this.topicOwner = conversation.topicOwner();
  }

  /** Returns a promise if the next packet has to wait. */
  publish(packet: Framer): Promise<void> | undefined {
    const { header } = packet;
    const qos = (header >> 1) & 3;
    if (qos === 3) throw malformed('the QoS of a message cannot be 3');
    const topicSize = packet.uint16();
    const topicAt = packet.skip(topicSize);
    const packetId = qos > 0 ? packet.uint16() : 0;
    const message = this.read(packet, topicAt, topicSize, qos as QoS);
    const retain = (header & RETAIN) !== 0;
    if (qos === 2 && this.conversation.state.qos2.received.has(packetId)) {
      return this.repeat(message, packetId, retain);
    }
    return this.submit(message, qos as QoS, packetId, retain);
  }

  /** A PUBREL. Were a crash to bring the id back, its next message would pass for a duplicate. */
  release(packetId: number): void {
    const { link, state } = this.conversation;
    const reason = state.qos2.free(packetId) ? Reason.success : Reason.packetIdNotFound;
    state.qos2.whenDurable((error) => {
      if (error) link.fail(error);
      else link.writer.acknowledge(Header.pubcomp, packetId, reason);
    });
  }

  private read(packet: Framer, topicAt: number, topicSize: number, qos: QoS): Message {
    const { service } = this;
    const { link, state } = this.conversation;
    const retain = (packet.header & RETAIN) !== 0;
    const publisher = state.subscriptions.noLocal > 0 ? state.clientId : undefined;
    const propertiesSize = link.writer.version === 5 ? packet.varint() : 0;
    if (propertiesSize === 0 && qos !== 2 && !retain && publisher === undefined) {
      const message = service.composer.plain(packet, topicAt, topicSize, qos);
      if (message) return message;
    }
    const properties =
      propertiesSize > 0 ? readProperties(packet, propertiesSize, 'publish') : undefined;
    const payload = packet.bytes(packet.end - packet.at);
    packet.at = topicAt - 2;
    const topic = this.resolve(packet.text(), properties?.topicAlias);
    return service.compose({ topic, qos, retain, payload, properties, publisher });
  }

  private resolve(topic: string, alias: number | undefined): string {
    if (alias === undefined) {
      if (topic === '') throw violation('a message needs a topic, or a topic alias');
      return topic;
    }
    const limit = this.service.options.topicAliasMaximum;
    if (alias === 0 || alias > limit) {
      throw new Refusal(
        Reason.invalidTopicAlias,
        `the topic alias ${alias} is not from 1 to ${limit}`,
      );
    }
    this.aliases ??= new Map();
    if (topic !== '') this.aliases.set(alias, topic);
    const known = this.aliases.get(alias);
    if (known === undefined) throw violation(`the topic alias ${alias} has not been set`);
    return known;
  }

  private submit(
    message: Message,
    qos: QoS,
    packetId: number,
    retain: boolean,
  ): Promise<void> | undefined {
    const { confirms } = this;
    const { session } = this.conversation;
    let options = qos === 0 ? undefined : confirms.expect(packetId, qos);
    if (retain || qos === 2) options = { ...options, routed: this.keeper(qos, packetId, retain) };
    try {
      const checking = this.topicOwner.checkMessage(message);
      const waiting = checking
        ? checking.then(() => session.publish(message, options))
        : session.publish(message, options);
      return waiting?.catch((error) => confirms.refuse(error, qos));
    } catch (error) {
      confirms.refuse(error, qos);
      return undefined;
    }
  }

  /** What is to be kept of a message once it has been allowed. */
  private keeper(qos: QoS, packetId: number, retain: boolean): PublishOptions['routed'] {
    const { state } = this.conversation;
    return (message) => {
      if (retain) state.realm.retained.keep(message);
      if (qos === 2 && state.qos2.inStep) state.qos2.receive(packetId);
    };
  }

  /** A QoS 2 message has come again. Its first copy may still be on its way to the disk, or fail. */
  private async repeat(message: Message, packetId: number, retain: boolean): Promise<void> {
    const { state } = this.conversation;
    await state.realm.journal.sync();
    if (state.qos2.received.has(packetId)) this.confirms.repeat(packetId);
    else await this.submit(message, 2, packetId, retain);
  }
}
