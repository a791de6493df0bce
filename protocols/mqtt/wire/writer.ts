// mqtt-packet encodes the control packets. PUBLISH and its acknowledgements are written here, for
// speed: test/bench/mqtt-codec.mjs shows by how much. Its parser is not used, because it refuses
// harmless faults that devices make and RabbitMQ accepts.

import mqttPacket, { type Packet } from 'mqtt-packet';
import { copyBytes, type Message, type Outbox } from 'warrenmq';
import { Header, type Version, varintSize, writeVarint } from './header.js';
import { Property } from './properties.js';
import { connackReason, type MqttError, RETURN_CODES } from './reasons.js';

/** The largest packet that MQTT can frame. */
export const MAX_PACKET_SIZE = 0x0fffffff;
const MAX_REASON_LENGTH = 1000;

// This cache of all two-byte numbers takes megabytes, and would speed up only rare packets.
mqttPacket.writeToStream.cacheNumbers = false;

/** What a PUBLISH has that is the same for every subscriber. */
export interface Content {
  readonly message: Message;
  readonly topic: string;
  readonly topicBytes: Buffer;
  /** The encoded properties that reach a subscriber unchanged. */
  readonly forwarded: Buffer;
}

/** Writes the packets of one connection. Those of the message path go straight into the outbox. */
export class Writer {
  version: Version = 4;
  /** The limits that the client has stated. */
  packetLimit = MAX_PACKET_SIZE;
  aliasLimit = 0;
  private aliases: Map<string, number> | undefined;

  constructor(readonly outbox: Outbox) {}

  packet(packet: Packet): void {
    this.outbox.write(this.encode(packet));
  }

  /** Refuses a CONNECT. */
  refuse({ reason, message }: MqttError): void {
    const connack = { cmd: 'connack', sessionPresent: false } as const;
    const code = RETURN_CODES[reason];
    if (this.version === 5) {
      this.writeWithReason({ ...connack, reasonCode: connackReason(reason) }, message);
    } else if (code) {
      this.packet({ ...connack, returnCode: code });
    }
  }

  /** Says why the broker hangs up, which is possible only in version 5. */
  disconnect({ reason, message }: MqttError): void {
    if (this.version === 5)
      this.writeWithReason({ cmd: 'disconnect', reasonCode: reason }, message);
  }

  /** A PUBACK, PUBREC, PUBREL or PUBCOMP. */
  acknowledge(header: number, packetId: number, reason = 0): void {
    const size = reason !== 0 && this.version === 5 ? 5 : 4;
    const at = this.outbox.reserve(size);
    const { buffer } = this.outbox;
    buffer[at] = header;
    buffer[at + 1] = size - 2;
    buffer[at + 2] = packetId >> 8;
    buffer[at + 3] = packetId;
    if (size === 5) buffer[at + 4] = reason;
  }

  /**
   * Sends a PUBLISH, or returns false if it is too large for the client. `packetId` is 0 at QoS 0,
   * and `expiry` is in seconds, or -1 for none.
   */
  publish(content: Content, flags: number, packetId: number, ids: Buffer, expiry: number): boolean {
    const { message, topicBytes, forwarded } = content;
    const { outbox, aliasLimit } = this;
    const isV5 = this.version === 5;
    const known = this.aliases?.get(content.topic);
    const aliasCount = this.aliases?.size ?? 0;
    const alias = known ?? (aliasCount < aliasLimit ? aliasCount + 1 : 0);
    const topicSize = known ? 0 : topicBytes.length;
    const propertiesSize = forwarded.length + ids.length + (alias ? 3 : 0) + (expiry < 0 ? 0 : 5);
    let headSize = 2 + topicSize + (packetId ? 2 : 0);
    if (isV5) headSize += varintSize(propertiesSize) + propertiesSize;
    const length = headSize + message.bodySize;
    const fixedSize = 1 + varintSize(length);
    if (fixedSize + length > this.packetLimit) return false;
    if (alias && !known) {
      this.aliases ??= new Map();
      this.aliases.set(content.topic, alias);
    }

    let at = outbox.reserve(fixedSize + headSize);
    const { buffer } = outbox;
    buffer[at] = Header.publish | flags;
    at = writeVarint(buffer, at + 1, length);
    at = writeUint16(buffer, at, topicSize);
    at = copyBytes(topicBytes, 0, topicSize, buffer, at);
    if (packetId) at = writeUint16(buffer, at, packetId);
    if (isV5) {
      at = writeVarint(buffer, at, propertiesSize);
      at = copyBytes(forwarded, 0, forwarded.length, buffer, at);
      at = copyBytes(ids, 0, ids.length, buffer, at);
      if (alias) {
        buffer[at] = Property.topicAlias;
        at = writeUint16(buffer, at + 1, alias);
      }
      if (expiry >= 0) {
        buffer[at] = Property.messageExpiry;
        buffer.writeUInt32BE(expiry, at + 1);
      }
    }
    outbox.write(message.data, message.bodyStart, message.end);
    return true;
  }

  /** Sends a packet with a reason string, if the client can take one of that size. */
  private writeWithReason(packet: Packet, text: string): void {
    const properties = { reasonString: text.slice(0, MAX_REASON_LENGTH).replaceAll('\0', '') };
    const bytes = this.encode({ ...packet, properties } as Packet);
    if (bytes.length <= this.packetLimit) this.outbox.write(bytes);
    else this.packet(packet);
  }

  private encode(packet: Packet): Buffer {
    return mqttPacket.generate(packet, { protocolVersion: this.version });
  }
}

function writeUint16(target: Buffer, at: number, value: number): number {
  target[at] = value >> 8;
  target[at + 1] = value;
  return at + 2;
}
