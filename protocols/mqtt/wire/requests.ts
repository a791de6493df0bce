// Reads the packets that follow CONNECT, except PUBLISH. Harmless faults pass, as in RabbitMQ.

import { type ControlProperties, readControlProperties } from './control-properties.js';
import type { Cursor } from './cursor.js';
import { Header, type QoS, TYPE, type Version } from './header.js';
import { type MqttError, malformed, protocolError, Reason } from './reasons.js';

/** One filter of a SUBSCRIBE. Before version 5 it has no option but its QoS. */
export interface FilterRequest {
  readonly filter: string;
  readonly qos: QoS;
  readonly noLocal?: boolean;
  readonly retainAsPublished?: boolean;
  readonly retainHandling?: number;
}

export interface Subscribe {
  readonly packetId: number;
  readonly requests: readonly FilterRequest[];
  /** The subscription identifier, or 0. */
  readonly id: number;
}

export interface Unsubscribe {
  readonly packetId: number;
  readonly filters: readonly string[];
}

/** The optional reason code and properties of an acknowledgement or a DISCONNECT. */
export interface Outcome {
  readonly reason: number;
  readonly properties: ControlProperties;
}

const SUCCESS: Outcome = { reason: Reason.success, properties: {} };
const NO_LOCAL = 0x04;
const RETAIN_AS_PUBLISHED = 0x08;

export function readSubscribe(body: Cursor, version: Version): Subscribe {
  const packetId = body.uint16();
  const properties = version === 5 ? readControlProperties(body, 'SUBSCRIBE') : undefined;
  const requests: FilterRequest[] = [];
  while (hasFilter(body, 1)) requests.push(readFilterRequest(body, version));
  if (requests.length === 0) throw protocolError('at least one filter is needed');
  return { packetId, requests, id: properties?.subscriptionIdentifier ?? 0 };
}

export function readUnsubscribe(body: Cursor, version: Version): Unsubscribe {
  const packetId = body.uint16();
  if (version === 5) readControlProperties(body, 'UNSUBSCRIBE');
  const filters: string[] = [];
  while (hasFilter(body, 0)) filters.push(body.text());
  // The UNSUBACK of version 5 cannot be empty.
  if (filters.length === 0 && version === 5) throw protocolError('at least one filter is needed');
  return { packetId, filters };
}

export function readOutcome(
  body: Cursor,
  version: Version,
  packet: 'DISCONNECT' | 'acknowledgement',
): Outcome {
  if (body.at === body.end) return SUCCESS;
  if (version < 5) throw malformed(`this ${packet} is too long`);
  const reason = body.byte();
  return { reason, properties: body.at < body.end ? readControlProperties(body, packet) : {} };
}

/** Why a packet with this first byte is refused. */
export function unexpected(header: number): MqttError {
  const type = header & TYPE;
  const requests = [Header.pubrel, Header.subscribe, Header.unsubscribe];
  return requests.some((request) => (request & TYPE) === type)
    ? malformed(`a packet of type ${type >> 4} must have QoS 1 in its flags`)
    : protocolError(`a client that has logged in cannot send a packet of type ${type >> 4}`);
}

/** Whether a whole filter follows, with its options. Any other bytes at the end are padding. */
function hasFilter({ data, at, end }: Cursor, optionsSize: number): boolean {
  return at + 2 <= end && at + 2 + data.readUInt16BE(at) + optionsSize <= end;
}

function readFilterRequest(body: Cursor, version: Version): FilterRequest {
  const filter = body.text();
  const options = body.byte();
  const qos = options & 3;
  if (qos === 3) throw malformed('the QoS of a subscription cannot be 3');
  if (version < 5) return { filter, qos: qos as QoS };
  const retainHandling = (options >> 4) & 3;
  if (retainHandling === 3) throw malformed('the retain handling cannot be 3');
  const noLocal = (options & NO_LOCAL) !== 0;
  const retainAsPublished = (options & RETAIN_AS_PUBLISHED) !== 0;
  return { filter, qos: qos as QoS, noLocal, retainAsPublished, retainHandling };
}
