import { isUtf8 } from 'node:buffer';
import type { Delivery, FieldValue, Message, Outbox } from 'warrenmq';
import { describeReplyTo, describeRoute } from './destination.js';
import { escapeText, headerLine, LF, type Version } from './frame.js';
import { PROPERTY_HEADERS, PROPERTY_OF_HEADER } from './property-headers.js';

/** Headers that a publisher must not forge. `user-id` is here as the broker checks that one. */
const RESERVED = new Set([
  'subscription',
  'destination',
  'message-id',
  'redelivered',
  'ack',
  'content-length',
  'user-id',
]);
/** Longer routes and properties are not cached, as an idle connection would keep that memory. */
const MAX_CACHED_BYTES = 512;

/** What every MESSAGE frame of one subscription has, escaped once. */
interface Envelope {
  readonly opening: string;
  /** A `message-id` without its delivery tag. */
  readonly idPrefix: string;
  readonly ackHeader: boolean;
}

/** Writes one connection's MESSAGE frames. */
export class MessageWriter {
  // Messages in a row mostly differ in their bodies alone, and then share their header lines.
  private lastBytes: Buffer | undefined;
  private lastSize = -1;
  private lastLines = '';

  constructor(
    private readonly outbox: Outbox,
    private readonly version: Version,
    private readonly topicExchange: string,
  ) {}

  envelope(id: string | undefined, idPrefix: string, needsAck: boolean): Envelope {
    const { version } = this;
    return {
      opening: `MESSAGE\n${id === undefined ? '' : headerLine('subscription', id, version)}`,
      idPrefix: escapeText(idPrefix, version),
      ackHeader: needsAck && version === '1.2',
    };
  }

  write({ message, tag, redelivered }: Delivery, envelope: Envelope): void {
    const { outbox } = this;
    const id = envelope.idPrefix + tag;
    const ack = envelope.ackHeader ? `ack:${id}\n` : '';
    const head =
      `${envelope.opening}message-id:${id}\n${ack}redelivered:${redelivered}\n` +
      `${this.linesOf(message)}content-length:${message.bodySize}\n\n`;
    const headAt = outbox.reserve(Buffer.byteLength(head));
    outbox.buffer.write(head, headAt);
    outbox.write(message.data, message.bodyStart, message.end);
    const tailAt = outbox.reserve(2);
    outbox.buffer[tailAt] = 0;
    outbox.buffer[tailAt + 1] = LF;
  }

  private linesOf(message: Message): string {
    const { data, start, bodyStart } = message;
    const size = bodyStart - start;
    if (size > MAX_CACHED_BYTES) return this.describe(message);
    this.lastBytes ??= Buffer.alloc(MAX_CACHED_BYTES);
    const { lastBytes } = this;
    let same = size === this.lastSize;
    for (let index = 0; index < size; index++) {
      if (lastBytes[index] === data[start + index]) continue;
      lastBytes[index] = data[start + index]!;
      same = false;
    }
    this.lastSize = size;
    if (!same) this.lastLines = this.describe(message);
    return this.lastLines;
  }

  private describe(message: Message): string {
    const { version } = this;
    const { exchange, routingKey, properties, headers } = message;
    const destination = describeRoute(exchange, routingKey, this.topicExchange);
    let lines = headerLine('destination', destination, version);
    for (const { header, property } of PROPERTY_HEADERS) {
      const value = properties[property];
      if (value === undefined) continue;
      lines += `${header}:${escapeText(propertyText(header, value), version)}\n`;
    }
    for (const name in headers) {
      const text = headerText(headers[name]);
      if (text === undefined || name === '' || RESERVED.has(name)) continue;
      const property = PROPERTY_OF_HEADER.get(name);
      if (property && properties[property] !== undefined) continue;
      lines += headerLine(name, text, version);
    }
    return lines;
  }
}

function propertyText(header: string, value: string | number | bigint): string {
  if (header === 'persistent') return String(value === 2);
  return header === 'reply-to' ? describeReplyTo(String(value)) : String(value);
}

/** Tables, arrays and binary data have no form as text, and are left out. */
function headerText(value: FieldValue | undefined): string | undefined {
  if (typeof value !== 'object') return value?.toString();
  if (value instanceof Date) return String(value.getTime() / 1000);
  return Buffer.isBuffer(value) && isUtf8(value) ? value.toString() : undefined;
}
