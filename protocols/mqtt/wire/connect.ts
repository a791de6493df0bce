import { isUtf8 } from 'node:buffer';
import { type ControlProperties, readControlProperties } from './control-properties.js';
import type { Cursor } from './cursor.js';
import type { QoS, Version } from './header.js';
import { type PublishProperties, readProperties } from './properties.js';
import { MqttError, malformed, protocolError, Reason } from './reasons.js';

export interface Connect {
  readonly version: Version;
  /** The client is another broker, which implies No Local and Retain As Published. */
  readonly bridge: boolean;
  readonly clean: boolean;
  /** In seconds. 0 turns Keep Alive off. */
  readonly keepAlive: number;
  readonly properties: ControlProperties;
  readonly clientId: string;
  readonly will: Will | undefined;
  readonly username: string | undefined;
  readonly password: Buffer | undefined;
}

export interface Will {
  readonly topic: string;
  readonly qos: QoS;
  readonly retain: boolean;
  readonly payload: Buffer;
  readonly properties: PublishProperties | undefined;
}

const BRIDGE = 0x80;
const Flag = { clean: 0x02, will: 0x04, willRetain: 0x20, password: 0x40, username: 0x80 } as const;

/** Reads the protocol name and level, which say in what form a refusal has to be sent. */
export function readProtocol(body: Cursor): Pick<Connect, 'version' | 'bridge'> {
  const name = body.text();
  const byte = body.byte();
  const level = byte & ~BRIDGE;
  if (name !== 'MQTT' && name !== 'MQIsdp') throw malformed('the protocol is not MQTT');
  if (name === 'MQTT' ? level === 4 || level === 5 : level === 3) {
    return { version: level as Version, bridge: (byte & BRIDGE) !== 0 };
  }
  throw new MqttError(Reason.unsupportedVersion, `${name} level ${level} is not supported`);
}

/** Reads the rest. As in RabbitMQ, the reserved flag and those of an absent will are ignored. */
export function readConnect(body: Cursor, version: Version, bridge: boolean): Connect {
  const flags = body.byte();
  const keepAlive = body.uint16();
  const properties = version === 5 ? readControlProperties(body, 'CONNECT') : {};
  const clientId = clientIdOf(body.bytes());
  const will = flags & Flag.will ? readWill(body, version, flags) : undefined;
  const username = flags & Flag.username ? body.text() : undefined;
  const password = flags & Flag.password ? body.bytes() : undefined;
  if (body.at < body.end) throw malformed('CONNECT has more fields than its flags announce');
  if (version < 5 && password && username === undefined) {
    throw protocolError('a password needs a user name');
  }
  if (properties.maximumPacketSize === 0)
    throw protocolError('the maximum packet size cannot be 0');
  const clean = (flags & Flag.clean) !== 0;
  return { version, bridge, clean, keepAlive, properties, clientId, will, username, password };
}

function readWill(body: Cursor, version: Version, flags: number): Will | undefined {
  const qos = (flags >> 3) & 3;
  if (qos === 3) throw malformed('the QoS of a will cannot be 3');
  const properties = version === 5 ? readProperties(body, body.varint(), 'will') : undefined;
  const retain = (flags & Flag.willRetain) !== 0;
  const topic = body.text();
  const payload = body.bytes();
  // Firmware whose will is left blank sends one with an empty topic.
  return topic ? { topic, payload, qos: qos as QoS, retain, properties } : undefined;
}

/** Some devices send raw bytes, such as a MAC address. Escaping them keeps such ids distinct. */
function clientIdOf(bytes: Buffer): string {
  if (isUtf8(bytes) && !bytes.includes(0)) return bytes.toString();
  const escaped = (byte: string): string => `%${Buffer.from(byte, 'latin1').toString('hex')}`;
  return bytes.toString('latin1').replace(/[^ -~]|%/g, escaped);
}
