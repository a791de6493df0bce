// The encoding of a message: a format tag (1 byte), the exchange (1-byte length), the routing key
// (2-byte length), the annotations (4-byte length), the properties and the body.

import { copyBytes } from '../collections/bytes.js';
import { BrokerError } from './errors.js';
import { sized } from './field-encoding.js';

/** The format tag of a message whose properties are encoded as in AMQP 0-9-1. */
const AMQP_091 = 1;
/** The size of the length field before the annotations. */
export const ANNOTATIONS_HEAD = 4;

/** Checks the format tag of the encoding at `start`, and returns where its routing key ends. */
export function endOfKey(data: Buffer, start: number): number {
  if (data[start] !== AMQP_091) {
    throw new BrokerError('malformed', `a message has the unknown format ${data[start]}`);
  }
  const keyAt = start + 2 + data[start + 1]!;
  return keyAt + 2 + data.readUInt16BE(keyAt);
}

/** Builds an encoding. `exchange` includes its length byte; the other parts have no length yet. */
export function encodeParts(
  exchange: Buffer,
  key: Buffer,
  annotations: Buffer,
  properties: Buffer,
  body: Uint8Array,
): Buffer {
  if (key.length > 0xffff) {
    throw new BrokerError('precondition-failed', 'the routing key is longer than 65535 bytes');
  }
  const keyLength = Buffer.of(key.length >> 8, key.length & 0xff);
  const head = [Buffer.of(AMQP_091), exchange, keyLength, key, sized(annotations)];
  return Buffer.concat([...head, properties, body]);
}

/** How many bytes `writeRoute` writes for the exchange and routing key at `route[routeAt]`. */
export function routeSize(route: Buffer, routeAt: number): number {
  const exchangeSize = route[routeAt]!;
  return 4 + exchangeSize + route[routeAt + 1 + exchangeSize]! + ANNOTATIONS_HEAD;
}

/** Writes a new message's encoding up to its properties, and returns the offset for those. */
export function writeRoute(route: Buffer, routeAt: number, data: Buffer, start: number): number {
  const keyAt = routeAt + 1 + route[routeAt]!;
  data[start] = AMQP_091;
  let at = copyBytes(route, routeAt, keyAt, data, start + 1);
  data[at] = 0;
  at = copyBytes(route, keyAt, keyAt + 1 + route[keyAt]!, data, at + 1);
  data[at] = data[at + 1] = data[at + 2] = data[at + 3] = 0;
  return at + ANNOTATIONS_HEAD;
}
