import { copyBytes, Message } from 'warrenmq';
import type { Destination } from './destination.js';
import { invalidHeader } from './errors.js';
import type { Frame, Headers } from './frame.js';
import { HEAD_LIMIT } from './frame-parser.js';
import { flagHeader, integerOf } from './header-values.js';
import { PROPERTY_HEADERS, PROPERTY_OF_HEADER } from './property-headers.js';

const HEADERS_SLOT = 2;
const LONG_STRING = 0x53;
/** Headers that are about the frame, and are no part of its message. */
const FRAME_HEADERS = new Set(['destination', 'content-length', 'receipt', 'transaction']);

// Properties are encoded here in one pass, which avoids a buffer for each property.
// A byte that is not UTF-8 grows to three, and each header gains a type and two lengths.
const scratch = Buffer.allocUnsafeSlow(5 * HEAD_LIMIT);

/** The message of a SEND frame. `replyTo` stands in for the header of that name. */
export function toMessage(frame: Frame, to: Destination, replyTo: string | undefined): Message {
  const { headers, data, bodyStart, bodyEnd } = frame;
  const keyAt = writeShort('destination', to.exchange, 0);
  const start = writeShort('destination', to.key, keyAt);
  const end = writeProperties(headers, replyTo, start);
  const message = Message.fromWire(scratch, 0, scratch, start, end, bodyEnd - bodyStart);
  copyBytes(data, bodyStart, bodyEnd, message.data, message.bodyStart);
  return message;
}

function writeProperties(headers: Headers, replyTo: string | undefined, start: number): number {
  let flags = 0x8000 >> HEADERS_SLOT;
  let at = start + 2;
  let tableWritten = false;
  for (const { header, slot } of PROPERTY_HEADERS) {
    if (slot > HEADERS_SLOT && !tableWritten) {
      at = writeTable(headers, at);
      tableWritten = true;
    }
    const value = header === 'reply-to' ? replyTo : headers.get(header);
    if (value === undefined || (header === 'persistent' && !flagHeader(headers, header, true)))
      continue;
    flags |= 0x8000 >> slot;
    at = writeProperty(header, value, at);
  }
  scratch.writeUInt16BE(flags, start);
  return at;
}

function writeProperty(header: string, value: string, at: number): number {
  switch (header) {
    case 'persistent':
      return scratch.writeUInt8(2, at);
    case 'priority': {
      const priority = integerOf(value) ?? -1;
      if (priority < 0 || priority > 255)
        throw invalidHeader(header, value, 'a number from 0 to 255');
      return scratch.writeUInt8(priority, at);
    }
    case 'timestamp': {
      const timestamp = integerOf(value) ?? -1;
      if (timestamp < 0) throw invalidHeader(header, value, 'a whole number');
      return scratch.writeBigUInt64BE(BigInt(timestamp), at);
    }
    default:
      return writeShort(header, value, at);
  }
}

function writeTable(headers: Headers, start: number): number {
  let at = start + 4;
  for (const [name, value] of headers) {
    if (FRAME_HEADERS.has(name) || PROPERTY_OF_HEADER.has(name)) continue;
    at = writeShort('header name', name, at);
    scratch[at] = LONG_STRING;
    const size = scratch.write(value, at + 5);
    at = scratch.writeUInt32BE(size, at + 1) + size;
  }
  scratch.writeUInt32BE(at - start - 4, start);
  return at;
}

function writeShort(what: string, text: string, at: number): number {
  const size = scratch.write(text, at + 1);
  if (size > 255) throw invalidHeader(what, text, 'at most 255 bytes long');
  scratch[at] = size;
  return at + 1 + size;
}
