// The MQTT 5 properties of the packets that carry no message.

import type { Cursor } from './cursor.js';
import { Property } from './properties.js';
import { malformed } from './reasons.js';

/** The ones that the broker uses. */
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
