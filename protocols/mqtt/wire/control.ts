// Control packets go through mqtt-packet. What it lets pass and MQTT forbids is refused here.

import mqttPacket, { type IConnectPacket, type Packet } from 'mqtt-packet';
import { Cursor } from './cursor.js';
import type { Version } from './header.js';
import { type PublishProperties, readProperties } from './properties.js';
import { malformed, Reason, Refusal, violation } from './reasons.js';

// Its table of every two-byte number takes megabytes, to speed up packets that it is not given.
mqttPacket.writeToStream.cacheNumbers = false;

const allowedProperties: Partial<Record<Packet['cmd'], readonly string[]>> = {
  connect: [
    'sessionExpiryInterval',
    'receiveMaximum',
    'maximumPacketSize',
    'topicAliasMaximum',
    'requestResponseInformation',
    'requestProblemInformation',
    'authenticationMethod',
    'authenticationData',
  ],
  subscribe: ['subscriptionIdentifier'],
  unsubscribe: [],
  disconnect: ['sessionExpiryInterval', 'reasonString', 'serverReference'],
};

export interface Connect extends IConnectPacket {
  /** The client is another broker, which wants neither its own messages nor cleared flags. */
  readonly bridgeMode?: boolean;
  readonly willProperties?: PublishProperties | undefined;
}

export function encode(packet: Packet, version: Version): Buffer {
  return mqttPacket.generate(packet, { protocolVersion: version });
}

export function decode(bytes: Buffer, version: Version): Packet {
  let packet: Packet | undefined;
  const parser = mqttPacket.parser({ protocolVersion: version });
  parser.on('packet', (parsed) => {
    packet = parsed;
  });
  try {
    parser.parse(bytes);
  } catch (error) {
    throw malformed(`a packet cannot be read: ${(error as Error).message}`);
  }
  if (!packet) throw malformed('the packet is cut short');
  checkProperties(packet);
  for (const text of stringsOf(packet)) {
    // Bytes that are not UTF-8 have been replaced, so such a string is no longer in the packet.
    const replaced = text.includes('\ufffd') && !bytes.includes(text);
    if (replaced || text.includes('\0')) throw malformed('a string is not valid UTF-8 for MQTT');
  }
  return packet;
}

/** Reads the protocol name and level, with which the body of a CONNECT starts. */
export function readVersion(body: Cursor): Version {
  const name = body.text();
  const level = body.byte() & 0x7f;
  if (name !== 'MQTT' && name !== 'MQIsdp') throw malformed('the protocol is not MQTT');
  if (name === 'MQTT' ? level === 4 || level === 5 : level === 3) return level as Version;
  throw new Refusal(Reason.unsupportedVersion, `${name} level ${level} is not supported`);
}

export function decodeConnect(bytes: Buffer, version: Version): Connect {
  const connect = decode(bytes, version) as IConnectPacket;
  const { will, username, password, properties } = connect;
  if ((will?.qos ?? 0) > 2) throw malformed('the QoS of a will cannot be 3');
  if (version < 5 && password && username === undefined) {
    throw violation('a password needs a user name');
  }
  if (properties?.receiveMaximum === 0) throw violation('the receive maximum cannot be 0');
  if (properties?.maximumPacketSize === 0) throw violation('the maximum packet size cannot be 0');
  return { ...connect, willProperties: will && version === 5 ? willProperties(bytes) : undefined };
}

function willProperties(connect: Buffer): PublishProperties {
  const cursor = new Cursor(connect, 1);
  cursor.varint();
  readVersion(cursor);
  // The flags and the keep-alive, the properties of the connection, and the client id.
  cursor.skip(3);
  cursor.skip(cursor.varint());
  cursor.bytes();
  return readProperties(cursor, cursor.varint(), 'will');
}

function checkProperties(packet: Packet): void {
  const allowed = allowedProperties[packet.cmd] ?? ['reasonString'];
  const { properties = {} } = packet as { properties?: object };
  for (const [name, value] of Object.entries(properties)) {
    if (name === 'userProperties') continue;
    if (!allowed.includes(name)) throw malformed(`${packet.cmd} cannot have the property ${name}`);
    if (Array.isArray(value)) throw violation(`the property ${name} is given twice`);
    const unread = name === 'subscriptionIdentifier' && typeof value !== 'number';
    if (value === -1 || value === null || unread) throw malformed(`${name} is cut short`);
  }
}

function stringsOf(packet: Packet): string[] {
  switch (packet.cmd) {
    case 'connect':
      return [packet.clientId, packet.username ?? '', packet.will?.topic ?? ''];
    case 'subscribe':
      return packet.subscriptions.map(({ topic }) => topic);
    case 'unsubscribe':
      return packet.unsubscriptions;
    default:
      return [];
  }
}
