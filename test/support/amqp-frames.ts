import { decodeTable, encodeTable } from 'warrenmq';
import { editProperties, NO_PROPERTIES } from '../../core/message/properties.js';
import { methods as served } from '../../protocols/amqp/methods.js';

// Builds AMQP 0-9-1 frames, right or wrong. A field that is left out is zero or empty.

const route = { exchange: 'shortstr', key: 'shortstr' };
const delivery = { tag: 'longlong', redelivered: 'bit', ...route };

export const methods = {
  ...served,
  'connection.secure-ok': [10, 21, { response: 'longstr' }],
  'basic.publish': [60, 40, { ticket: 'short', ...route, mandatory: 'bit', immediate: 'bit' }],
  'basic.return': [60, 50, { code: 'short', text: 'shortstr', ...route }],
  'basic.deliver': [60, 60, { consumer: 'shortstr', ...delivery }],
  'basic.get-ok': [60, 71, { ...delivery, messages: 'long' }],
};

const WIDTHS = { octet: 1, short: 2, long: 4, longlong: 8, shortstr: 1, longstr: 4, table: 4 };

export const GREETING = Buffer.from('AMQP\0\0\x09\x01');

export function number(value, width) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt.asUintN(64, BigInt(value)));
  return bytes.subarray(8 - width);
}

export const sized = (bytes, width = 4) =>
  Buffer.concat([number(Buffer.byteLength(bytes), width), Buffer.from(bytes)]);

/** One entry of a table, with the type tag and the bytes that are given. */
export const entry = (name, tag, bytes = '') =>
  Buffer.concat([sized(name, 1), Buffer.from(tag), Buffer.from(bytes)]);

export const frame = (type, channel, payload = '') =>
  Buffer.concat([Buffer.of(type), number(channel, 2), sized(payload), Buffer.of(0xce)]);

const tableBytes = (table) => (Buffer.isBuffer(table) ? table : encodeTable(table));

export function method(channel, name, fields = {}) {
  const [classId, methodId, layout] = methods[name];
  const parts = [number(classId, 2), number(methodId, 2)];
  let bit = 0;
  for (const [field, type] of Object.entries(layout)) {
    const value = fields[field];
    if (type !== 'bit') bit = 0;
    if (type === 'bit') {
      if (bit === 0) parts.push(Buffer.alloc(1));
      parts.at(-1)[0] |= Number(value ?? 0) << bit++;
    } else if (type === 'table') parts.push(sized(tableBytes(value ?? {})));
    else if (type.endsWith('str')) parts.push(sized(value ?? '', WIDTHS[type]));
    else parts.push(number(value ?? 0, WIDTHS[type]));
  }
  return frame(1, channel, Buffer.concat(parts));
}

/** Encoded properties that hold only these encoded headers. */
export const onlyHeaders = (...entries) =>
  Buffer.concat([number(0x2000, 2), sized(Buffer.concat(entries))]);

export function header(channel, size, properties = {}) {
  const bytes = Buffer.isBuffer(properties)
    ? properties
    : editProperties(NO_PROPERTIES, properties);
  return frame(2, channel, Buffer.concat([number(60, 2), number(0, 2), number(size, 8), bytes]));
}

/** All the frames of one published message. */
export function message(channel, { body = '', properties, ...fields }, bodyFrame = 4088) {
  const bytes = Buffer.from(body);
  const frames = [
    method(channel, 'basic.publish', fields),
    header(channel, bytes.length, properties),
  ];
  for (let at = 0; at < bytes.length; at += bodyFrame) {
    frames.push(frame(3, channel, bytes.subarray(at, at + bodyFrame)));
  }
  return Buffer.concat(frames);
}

/** The entries of a table that has `depth` tables inside one another. */
export function nested(depth) {
  const levels = Array.from({ length: depth }, (_, level) =>
    entry('n', 'F', number((depth - level - 1) * 7, 4)),
  );
  return Buffer.concat(levels);
}

const byId = new Map(Object.entries(methods).map(([name, [a, b]]) => [(a << 16) | b, name]));

/** The fields of a method frame's payload, with the method's name as `is`. */
export function parseMethod(payload) {
  const fields = { is: byId.get(payload.readUInt32BE()) };
  let at = 4;
  let bit = 0;
  const take = (size) => {
    at += size;
    return payload.subarray(at - size, at);
  };
  for (const [field, type] of Object.entries(methods[fields.is][2])) {
    if (type === 'bit') {
      if (bit === 0) take(1);
      fields[field] = Boolean((payload[at - 1] >> bit++) & 1);
      continue;
    }
    bit = 0;
    const value = Number.parseInt(take(WIDTHS[type]).toString('hex'), 16);
    if (type === 'table') fields[field] = decodeTable(take(value));
    else fields[field] = type.endsWith('str') ? take(value).toString() : value;
  }
  if (at !== payload.length) throw new Error(`${fields.is} has the wrong length`);
  return fields;
}
