import { BrokerError } from './errors.js';
import { exactFields, type FieldValue, fieldTypes, type Table } from './field-table.js';

/** A string behind its one-byte length. `what` names it if it is too long. */
export function shortString(text: string, what: string): Buffer {
  const bytes = Buffer.from(`\0${text}`);
  if (bytes.length > 256) {
    throw new BrokerError(
      'precondition-failed',
      `${what} is ${bytes.length - 1} bytes long, and the limit is 255`,
    );
  }
  bytes[0] = bytes.length - 1;
  return bytes;
}

/** Bytes behind their four-byte length. */
export function sized(bytes: Uint8Array): Buffer {
  const result = Buffer.allocUnsafe(4 + bytes.length);
  result.writeUInt32BE(bytes.length);
  result.set(bytes, 4);
  return result;
}

function tagOf(value: FieldValue): string {
  if (value === null) return 'V';
  if (typeof value === 'string') return 'S';
  if (typeof value === 'boolean') return 't';
  if (typeof value === 'bigint') return 'l';
  if (typeof value === 'number') {
    if (!Number.isSafeInteger(value)) return 'd';
    return (value | 0) === value ? 'I' : 'l';
  }
  if (value instanceof Date) return 'T';
  if (value instanceof Uint8Array) return 'x';
  return Array.isArray(value) ? 'A' : 'F';
}

function fixed(width: number, write: (bytes: Buffer) => void): Buffer {
  const bytes = Buffer.allocUnsafe(width);
  write(bytes);
  return bytes;
}

function encodeUntagged(tag: string, value: FieldValue): Buffer {
  switch (tag) {
    case 'S':
      return sized(Buffer.from(value as string));
    case 't':
      return Buffer.of(value ? 1 : 0);
    case 'I':
      return fixed(4, (bytes) => bytes.writeInt32BE(value as number));
    case 'l':
      return fixed(8, (bytes) => bytes.writeBigInt64BE(BigInt(value as number | bigint)));
    case 'd':
      return fixed(8, (bytes) => bytes.writeDoubleBE(value as number));
    case 'T':
      return encodeUntagged('l', Math.floor((value as Date).getTime() / 1000) || 0);
    case 'x':
      return sized(value as Buffer);
    case 'A':
      return sized(Buffer.concat((value as FieldValue[]).map(encodeField)));
    case 'F':
      return sized(encodeTable(value as Table));
    default:
      return Buffer.alloc(0);
  }
}

function encodeField(value: FieldValue): Buffer {
  const tag = tagOf(value);
  return Buffer.concat([Buffer.from(tag), encodeUntagged(tag, value)]);
}

/** Encodes the entries of an AMQP field table, without its leading length. */
export function encodeTable(table: Table): Buffer {
  const exact = exactFields.get(table);
  const parts: Buffer[] = [];
  for (const [name, value] of Object.entries(table)) {
    if (value === undefined) continue;
    parts.push(shortString(name, 'a field name'), exact?.get(name) ?? encodeField(value));
  }
  return Buffer.concat(parts);
}

/** RabbitMQ's name for the type that a field has on the wire, such as `signedint` or `longstr`. */
export function fieldType(table: Table, name: string): string {
  const exact = exactFields.get(table)?.get(name);
  return fieldTypes[exact ? String.fromCharCode(exact[0]!) : tagOf(table[name] ?? null)]![0];
}

/** A text that is the same for equal values, whatever their integer widths and field order. */
export function fieldIdentity(value: FieldValue | undefined): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value !== 'object' || value === null) return String(value);
  if (value instanceof Date) return `T${value.getTime()}`;
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString('base64')}`;
  if (Array.isArray(value)) return `[${value.map(fieldIdentity)}]`;
  const table = value as Table;
  const names = Object.keys(table).sort();
  return `{${names.map((name) => `${JSON.stringify(name)}:${fieldIdentity(table[name])}`)}}`;
}
