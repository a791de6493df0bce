// mqtt-packet gathers user properties by name, which loses the order that a broker must keep. So
// the properties that travel with a message are read and written here.

import type { Cursor } from './cursor.js';
import { varintSize, writeVarint } from './header.js';
import { MqttError, malformed, Reason } from './reasons.js';

/** Room for four strings at their longest. Decoded, small properties take many times their size. */
const MAX_PROPERTIES_SIZE = 256 * 1024;

export const Property = {
  payloadFormat: 0x01,
  messageExpiry: 0x02,
  contentType: 0x03,
  responseTopic: 0x08,
  correlationData: 0x09,
  subscriptionId: 0x0b,
  willDelay: 0x18,
  topicAlias: 0x23,
  user: 0x26,
} as const;

/** The properties that reach a subscriber unchanged. */
export interface Forwarded {
  payloadFormat?: number | undefined;
  contentType?: string | undefined;
  responseTopic?: string | undefined;
  correlationData?: Buffer | undefined;
  user: [name: string, value: string][];
}

/** The properties of a PUBLISH or a will. */
export interface PublishProperties extends Forwarded {
  messageExpiry?: number;
  topicAlias?: number;
  willDelay?: number;
}

/** Reads the `size` bytes of properties at the cursor. Of a repeated one, the last counts. */
export function readProperties(
  cursor: Cursor,
  size: number,
  owner: 'publish' | 'will',
): PublishProperties {
  if (size > MAX_PROPERTIES_SIZE) {
    const sizes = `${size} bytes, and the limit is ${MAX_PROPERTIES_SIZE}`;
    throw new MqttError(Reason.packetTooLarge, `the properties have ${sizes}`);
  }
  const properties: PublishProperties = { user: [] };
  const end = cursor.at + size;
  while (cursor.at < end) {
    const id = cursor.byte();
    if (id === Property.user) properties.user.push([cursor.text(), cursor.text()]);
    else if (id === Property.payloadFormat) properties.payloadFormat = cursor.byte();
    else if (id === Property.messageExpiry) properties.messageExpiry = cursor.uint32();
    else if (id === Property.contentType) properties.contentType = cursor.text();
    else if (id === Property.responseTopic) properties.responseTopic = cursor.text() || undefined;
    else if (id === Property.correlationData) properties.correlationData = cursor.bytes();
    else if (id === Property.topicAlias && owner === 'publish')
      properties.topicAlias = cursor.uint16();
    else if (id === Property.willDelay && owner === 'will') properties.willDelay = cursor.uint32();
    // A client that passes a message on may leave in the identifier that it came with.
    else if (id === Property.subscriptionId && owner === 'publish') cursor.varint();
    else throw malformed(`a ${owner} cannot have the property ${id}`);
  }
  if (cursor.at > end) throw malformed('a property runs past the end of the properties');
  // Subscribers may hang up on a format that MQTT does not define.
  if ((properties.payloadFormat ?? 0) > 1) properties.payloadFormat = undefined;
  return properties;
}

export function encodeForwarded(properties: Forwarded): Buffer {
  const { payloadFormat, user } = properties;
  // A number stands for one byte, and anything else is written after its length.
  const fields: (number | string | Buffer)[] = [];
  if (payloadFormat !== undefined) fields.push(Property.payloadFormat, payloadFormat);
  for (const name of ['contentType', 'responseTopic', 'correlationData'] as const) {
    const value = properties[name];
    if (value !== undefined) fields.push(Property[name], value);
  }
  for (const [name, value] of user) fields.push(Property.user, name, value);

  let size = 0;
  for (const field of fields) size += typeof field === 'number' ? 1 : 2 + Buffer.byteLength(field);
  const bytes = Buffer.allocUnsafe(size);
  let at = 0;
  for (const field of fields) {
    if (typeof field === 'number') bytes[at++] = field;
    else {
      const length =
        typeof field === 'string' ? bytes.write(field, at + 2) : field.copy(bytes, at + 2);
      at = bytes.writeUInt16BE(length, at) + length;
    }
  }
  return bytes;
}

export function encodeSubscriptionIds(ids: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(ids.reduce((size, id) => size + 1 + varintSize(id), 0));
  let at = 0;
  for (const id of ids) {
    bytes[at] = Property.subscriptionId;
    at = writeVarint(bytes, at + 1, id);
  }
  return bytes;
}

/** The properties of the packets that carry no message, as far as the broker uses them. */
export interface ControlProperties {
  subscriptionIdentifier?: number;
  sessionExpiryInterval?: number;
  authenticationMethod?: Buffer;
  receiveMaximum?: number;
  topicAliasMaximum?: number;
  maximumPacketSize?: number;
}

export type PacketName = 'CONNECT' | 'SUBSCRIBE' | 'UNSUBSCRIBE' | 'DISCONNECT' | 'acknowledgement';

interface Definition {
  readonly allowedIn: readonly PacketName[];
  readonly type: 'byte' | 'uint16' | 'uint32' | 'varint' | 'bytes';
  /** Absent if the value is ignored. */
  readonly name?: keyof ControlProperties;
}

const DEFINITIONS: Readonly<Record<number, Definition>> = {
  11: { allowedIn: ['SUBSCRIBE'], type: 'varint', name: 'subscriptionIdentifier' },
  17: { allowedIn: ['CONNECT', 'DISCONNECT'], type: 'uint32', name: 'sessionExpiryInterval' },
  21: { allowedIn: ['CONNECT'], type: 'bytes', name: 'authenticationMethod' },
  // Authentication Data, Request Problem Information and Request Response Information.
  22: { allowedIn: ['CONNECT'], type: 'bytes' },
  23: { allowedIn: ['CONNECT'], type: 'byte' },
  25: { allowedIn: ['CONNECT'], type: 'byte' },
  // Server Reference and Reason String.
  28: { allowedIn: ['DISCONNECT'], type: 'bytes' },
  31: { allowedIn: ['DISCONNECT', 'acknowledgement'], type: 'bytes' },
  33: { allowedIn: ['CONNECT'], type: 'uint16', name: 'receiveMaximum' },
  34: { allowedIn: ['CONNECT'], type: 'uint16', name: 'topicAliasMaximum' },
  39: { allowedIn: ['CONNECT'], type: 'uint32', name: 'maximumPacketSize' },
};

/**
 * Reads the properties at the cursor, with their length. Of a repeated one, the last counts. No
 * text in them reaches another client, so none is checked.
 */
export function readControlProperties(cursor: Cursor, packet: PacketName): ControlProperties {
  const properties: ControlProperties = {};
  const size = cursor.varint();
  const end = cursor.at + size;
  while (cursor.at < end) {
    const id = cursor.byte();
    if (id === Property.user) {
      cursor.skip(cursor.uint16());
      cursor.skip(cursor.uint16());
      continue;
    }
    const definition = DEFINITIONS[id];
    if (!definition?.allowedIn.includes(packet)) {
      throw malformed(`this ${packet} cannot have the property ${id}`);
    }
    const value = cursor[definition.type]();
    if (definition.name) Object.assign(properties, { [definition.name]: value });
  }
  if (cursor.at > end) throw malformed('a property runs past the end of the properties');
  return properties;
}
