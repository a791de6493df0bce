// mqtt-packet is the codec. What it lets pass and MQTT forbids is refused here. Only PUBLISH and
// its plain acknowledgements go round it, for speed: test/bench/mqtt-codec.mjs shows by how much.

import mqttPacket, { type Packet, type UserProperties } from 'mqtt-packet';
import type { Version } from './header.js';
import { malformed, violation } from './reasons.js';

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
  for (const text of [...stringsOf(packet), ...userStringsOf(packet)]) {
    if (text === null) throw malformed('a user property is cut short');
    // Bytes that are not UTF-8 have been replaced, so such a string is no longer in the packet.
    const replaced = text.includes('\ufffd') && !bytes.includes(text);
    if (replaced || text.includes('\0')) throw malformed('a string is not valid UTF-8 for MQTT');
  }
  return packet;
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

function userStringsOf(packet: Packet): (string | null)[] {
  const { properties } = packet as { properties?: { userProperties?: UserProperties } };
  return Object.entries(properties?.userProperties ?? {}).flat(2);
}
