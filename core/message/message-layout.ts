// The encoding of a message: a format tag (1 byte), the exchange (1-byte length), the routing key
// (2-byte length), the annotations (4-byte length), the properties and the body.

import { copyBytes, viewOf } from '../collections/bytes.js';
import { BrokerError } from './errors.js';
import { sized } from './field-encoding.js';

/** The format tag of a message whose properties are encoded as in AMQP 0-9-1. */
const AMQP_091 = 1;
/** The length that leads the annotations. */
export const ANNOTATIONS_HEAD = 4;

/** Where the parts of a message lie in a chunk of AMQP 0-9-1 frames, in this order. */
export interface Framed {
  /** The exchange and the routing key, as two short strings. */
  readonly routeAt: number;
  readonly propertiesStart: number;
  readonly propertiesEnd: number;
  readonly bodyStart: number;
  readonly bodyEnd: number;
}

/** Where the routing key ends in the encoding at `start`, whose format it checks. */
export function endOfKey(data: Buffer, start: number): number {
  if (data[start] !== AMQP_091) {
    throw new BrokerError('malformed', `a message has the unknown format ${data[start]}`);
  }
  const keyAt = start + 2 + data[start + 1]!;
  return keyAt + 2 + data.readUInt16BE(keyAt);
}

/** The exchange comes with its length, and the other parts without. */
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

/** How many bytes `writeRoute` makes of the two short strings at `route[routeAt]`. */
export function routeSize(route: Buffer, routeAt: number): number {
  const exchangeSize = route[routeAt]!;
  return 4 + exchangeSize + route[routeAt + 1 + exchangeSize]! + ANNOTATIONS_HEAD;
}

/** Writes all that precedes the properties of a new message, and returns where those go. */
export function writeRoute(route: Buffer, routeAt: number, data: Buffer, start: number): number {
  const keyAt = routeAt + 1 + route[routeAt]!;
  data[start] = AMQP_091;
  let at = copyBytes(route, routeAt, keyAt, data, start + 1);
  data[at] = 0;
  at = copyBytes(route, keyAt, keyAt + 1 + route[keyAt]!, data, at + 1);
  data[at] = data[at + 1] = data[at + 2] = data[at + 3] = 0;
  return at + ANNOTATIONS_HEAD;
}

/**
 * Turns frames into an encoding where they lie, by moving the other parts up to the body, and
 * returns its start. They move in whole words, last first: what a word takes along from before its
 * part lands where the next part goes, or on the framing that is no longer needed.
 */
export function closeUp(chunk: Buffer, parts: Framed): number {
  const { routeAt, propertiesStart, propertiesEnd, bodyStart } = parts;
  const view = viewOf(chunk);
  const keyAt = routeAt + 1 + view.getUint8(routeAt);
  const keySize = view.getUint8(keyAt);

  let shift = bodyStart - propertiesEnd;
  for (let at = propertiesEnd - 4; at > propertiesStart - 4; at -= 4) {
    view.setInt32(at + shift, view.getInt32(at, true), true);
  }
  const keyEnd = propertiesStart + shift - ANNOTATIONS_HEAD;
  view.setInt32(keyEnd, 0);

  shift = keyEnd - (keyAt + 1 + keySize);
  for (let at = keyAt + keySize - 3; at > keyAt - 3; at -= 4) {
    view.setInt32(at + shift, view.getInt32(at, true), true);
  }
  view.setUint16(keyAt + --shift, keySize);

  for (let at = keyAt - 4; at > routeAt - 4; at -= 4) {
    view.setInt32(at + shift, view.getInt32(at, true), true);
  }
  view.setUint8(routeAt + shift - 1, AMQP_091);
  return routeAt + shift - 1;
}
