// The MQTT 5 properties of the packets that carry no message.

import type { Cursor } from './cursor.js';
import { Property } from './properties.js';
import { malformed } from './reasons.js';

/** Those that the broker acts on. */
export interface ControlProperties {
  subscriptionIdentifier?: number;
  sessionExpiryInterval?: number;
  authenticationMethod?: Buffer;
  receiveMaximum?: number;
  topicAliasMaximum?: number;
  maximumPacketSize?: number;
}

export type Owner = 'CONNECT' | 'SUBSCRIBE' | 'UNSUBSCRIBE' | 'DISCONNECT' | 'acknowledgement';

interface Definition {
  readonly owners: readonly Owner[];
  readonly type: 'byte' | 'uint16' | 'uint32' | 'varint' | 'bytes';
  /** Absent if the value is ignored. */
  readonly name?: keyof ControlProperties;
}

const DEFINITIONS: Readonly<Record<number, Definition>> = {
  11: { owners: ['SUBSCRIBE'], type: 'varint', name: 'subscriptionIdentifier' },
  17: { owners: ['CONNECT', 'DISCONNECT'], type: 'uint32', name: 'sessionExpiryInterval' },
  21: { owners: ['CONNECT'], type: 'bytes', name: 'authenticationMethod' },
  // Authentication Data, Request Problem Information and Request Response Information.
  22: { owners: ['CONNECT'], type: 'bytes' },
  23: { owners: ['CONNECT'], type: 'byte' },
  25: { owners: ['CONNECT'], type: 'byte' },
  // Server Reference and Reason String.
  28: { owners: ['DISCONNECT'], type: 'bytes' },
  31: { owners: ['DISCONNECT', 'acknowledgement'], type: 'bytes' },
  33: { owners: ['CONNECT'], type: 'uint16', name: 'receiveMaximum' },
  34: { owners: ['CONNECT'], type: 'uint16', name: 'topicAliasMaximum' },
  39: { owners: ['CONNECT'], type: 'uint32', name: 'maximumPacketSize' },
};

/**
 * Reads the properties at the cursor, with their length. Of a repeated one, the last counts. No text
 * in them reaches another client, so none is checked.
 */
export function readControlProperties(cursor: Cursor, owner: Owner): ControlProperties {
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
    if (!definition?.owners.includes(owner)) {
      throw malformed(`this ${owner} cannot have the property ${id}`);
    }
    const value = cursor[definition.type]();
    if (definition.name) Object.assign(properties, { [definition.name]: value });
  }
  if (cursor.at > end) throw malformed('a property runs past the end of the properties');
  return properties;
}
