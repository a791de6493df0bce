import type { IConnectPacket } from 'mqtt-packet';
import { decode } from './codec.js';
import { Cursor } from './cursor.js';
import type { Version } from './header.js';
import { type PublishProperties, readProperties } from './properties.js';
import { malformed, Reason, Refusal, violation } from './reasons.js';

export interface Connect extends IConnectPacket {
  /** The client is another broker, which wants neither its own messages nor cleared flags. */
  readonly bridgeMode?: boolean;
  readonly willProperties?: PublishProperties | undefined;
}

/** Reads the protocol name and level, which say in what form a refusal has to be sent. */
export function readVersion(body: Cursor): Version {
  const name = body.text();
  const level = body.byte() & 0x7f;
  if (name !== 'MQTT' && name !== 'MQIsdp') throw malformed('the protocol is not MQTT');
  if (name === 'MQTT' ? level === 4 || level === 5 : level === 3) return level as Version;
  throw new Refusal(Reason.unsupportedVersion, `${name} level ${level} is not supported`);
}

export function decodeConnect(bytes: Buffer, version: Version): Connect {
  const connect = decode(bytes, version) as IConnectPacket;
  const { will, username, password, properties = {} } = connect;
  if ((will?.qos ?? 0) > 2) throw malformed('the QoS of a will cannot be 3');
  if (version < 5 && password && username === undefined) {
    throw violation('a password needs a user name');
  }
  if (properties.receiveMaximum === 0) throw violation('the receive maximum cannot be 0');
  if (properties.maximumPacketSize === 0) throw violation('the maximum packet size cannot be 0');
  if (properties.authenticationData && properties.authenticationMethod === undefined) {
    throw violation('authentication data needs an authentication method');
  }
  return { ...connect, willProperties: walkPayload(bytes, connect) };
}

/** Returns the will's properties in their order, and refuses bytes that no flag has announced. */
function walkPayload(bytes: Buffer, connect: IConnectPacket): PublishProperties | undefined {
  const { will, username, password } = connect;
  const cursor = new Cursor(bytes, 1);
  cursor.varint();
  const modern = readVersion(cursor) === 5;
  // The flags and the keep-alive, the properties of the connection, and the client id.
  cursor.skip(3);
  if (modern) cursor.skip(cursor.varint());
  cursor.bytes();
  const properties = will && modern ? readProperties(cursor, cursor.varint(), 'will') : undefined;
  for (const field of [will?.topic, will?.payload, username, password]) {
    if (field !== undefined) cursor.bytes();
  }
  if (cursor.at < cursor.end) throw malformed('CONNECT has more fields than its flags announce');
  return properties;
}
