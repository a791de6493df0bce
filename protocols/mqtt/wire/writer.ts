import type { Packet } from 'mqtt-packet';
import { copyBytes, type Message, type Outbox } from 'warrenmq';
import { encode } from './codec.js';
import { Header, type Version, varintSize, writeVarint } from './header.js';
import { Property } from './properties.js';
import { connackReason, type Refusal, returnCode } from './reasons.js';

/** The largest packet that MQTT can frame. */
export const LARGEST_PACKET = 0x0fffffff;
const LONGEST_REASON = 1000;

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
  packetLimit = LARGEST_PACKET;
  aliasLimit = 0;
  private aliases: Map<string, number> | undefined;

  constructor(readonly outbox: Outbox) {}

  packet(packet: Packet): void {
    this.outbox.write(encode(packet, this.version));
  }

  /** Refuses a CONNECT. */
  refuse({ reason, message }: Refusal): void {
    const connack = { cmd: 'connack', sessionPresent: false } as const;
    const code = returnCode(reason);
    if (this.version === 5)
      this.explain({ ...connack, reasonCode: connackReason(reason) }, message);
    else if (code) this.packet({ ...connack, returnCode: code });
  }

  /** Says why the broker hangs up, which it cannot before version 5. */
  disconnect({ reason, message }: Refusal): void {
    if (this.version === 5) this.explain({ cmd: 'disconnect', reasonCode: reason }, message);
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
    const modern = this.version === 5;
    const known = this.aliases?.get(content.topic);
    const aliasCount = this.aliases?.size ?? 0;
    const alias = known ?? (aliasCount < aliasLimit ? aliasCount + 1 : 0);
    const topicSize = known ? 0 : topicBytes.length;
    const propertiesSize = forwarded.length + ids.length + (alias ? 3 : 0) + (expiry < 0 ? 0 : 5);
    let headSize = 2 + topicSize + (packetId ? 2 : 0);
    if (modern) headSize += varintSize(propertiesSize) + propertiesSize;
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
    if (modern) {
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
  private explain(packet: Packet, text: string): void {
    const properties = { reasonString: text.slice(0, LONGEST_REASON).replaceAll('\0', '') };
    const bytes = encode({ ...packet, properties } as Packet, this.version);
    if (bytes.length <= this.packetLimit) this.outbox.write(bytes);
    else this.packet(packet);
  }
}

function writeUint16(target: Buffer, at: number, value: number): number {
  target[at] = value >> 8;
  target[at + 1] = value;
  return at + 2;
}
