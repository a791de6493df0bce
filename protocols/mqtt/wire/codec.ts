// mqtt-packet encodes what the broker sends. Only PUBLISH and its plain acknowledgements go round
// it, for speed: test/bench/mqtt-codec.mjs shows by how much. Its parser is not used, because it
// refuses harmless faults that devices make and RabbitMQ accepts.

import mqttPacket, { type Packet } from 'mqtt-packet';
import type { Version } from './header.js';

// Its table of every two-byte number takes megabytes, to speed up packets that it is not given.
mqttPacket.writeToStream.cacheNumbers = false;

export function encode(packet: Packet, version: Version): Buffer {
  return mqttPacket.generate(packet, { protocolVersion: version });
}
