import { copyBytes, uint32At, viewOf } from '../collections/bytes.js';
import { invalid } from './errors.js';
import { encodeTable, shortString } from './field-encoding.js';
import { type FieldValue, readEntries, readField, type Table } from './field-table.js';
import {
  ANNOTATIONS_HEAD,
  encodeParts,
  endOfKey,
  routeSize,
  writeRoute,
} from './message-layout.js';
import { readName } from './names.js';
import {
  assertProperties,
  checkProperties,
  editProperties,
  findField,
  findHeader,
  findProperty,
  NO_PROPERTIES,
  type Properties,
  type PropertyName,
  readProperties,
  readProperty,
  slots,
} from './properties.js';
import { Slab } from './slab.js';

/** What a message is made from, or what `with` changes in one. */
export interface MessageFields {
  readonly exchange?: string;
  readonly routingKey?: string;
  readonly properties?: Properties;
  readonly annotations?: Table;
  readonly body?: Uint8Array | string;
}

const EMPTY: Table = Object.freeze(Object.create(null));
// Retained messages have slabs of their own, so that they do not pin short-lived ones.
const incomingSlab = new Slab();
const retainedSlab = new Slab();

/**
 * An immutable message. It keeps the bytes that arrived and decodes them when asked.
 *
 * `data[start, end)` is its whole encoding: the format tag (a byte of value 1), the exchange
 * (1-byte length), the routing key (2-byte length), the annotations (4-byte length), the properties
 * and the body. The offsets let a protocol or a storage copy those parts without decoding.
 */
export class Message {
  private decodedKey: string | undefined = undefined;
  private decodedProperties: Properties | undefined = undefined;

  protected constructor(
    readonly data: Buffer,
    readonly start: number,
    readonly keyEnd: number,
    readonly propertiesStart: number,
    readonly bodyStart: number,
    readonly end: number,
  ) {}

  static create(fields: MessageFields): Message {
    if (typeof fields !== 'object' || fields === null) {
      throw invalid('a message is made from an object, such as { routingKey, body }');
    }
    const { exchange = '', routingKey = '', properties = {}, annotations, body = '' } = fields;
    if (typeof body !== 'string' && !ArrayBuffer.isView(body)) {
      throw invalid('the body must be a string or a Buffer');
    }
    return Message.join(
      shortString(exchange, 'the exchange name'),
      Buffer.from(routingKey),
      encodeTable(annotations ?? EMPTY),
      editProperties(NO_PROPERTIES, properties),
      typeof body === 'string' ? Buffer.from(body) : body,
    );
  }

  /** The message whose encoding is `data[start, end)`. It shares those bytes. */
  static decode(data: Buffer, start = 0, end = data.length): Message {
    const keyEnd = endOfKey(data, start);
    const at = keyEnd + ANNOTATIONS_HEAD + data.readUInt32BE(keyEnd);
    return new Message(data, start, keyEnd, at, checkProperties(data, at, end), end);
  }

  /**
   * Allocates a message from encoded parts: the exchange and the routing key at `route[routeAt]`,
   * each after a 1-byte length, and `properties[from, to)`, whose tables may be `nesting` deep.
   * The caller must then copy the body to `bodyStart`.
   */
  static fromWire(
    route: Buffer,
    routeAt: number,
    properties: Buffer,
    from: number,
    to: number,
    bodySize: number,
    nesting?: number,
  ): Message {
    assertProperties(properties, from, to, nesting);
    const start = incomingSlab.take(routeSize(route, routeAt) + (to - from) + bodySize);
    const data = incomingSlab.buffer;
    const at = writeRoute(route, routeAt, data, start);
    const bodyStart = copyBytes(properties, from, to, data, at);
    return new Message(data, start, at - ANNOTATIONS_HEAD, at, bodyStart, bodyStart + bodySize);
  }

  /**
   * Like `decode`, for a new message that a protocol has encoded in `data[start, end)` itself. It
   * has no annotations, and its offsets are trusted. Its properties are checked as in `fromWire`.
   */
  static adopt(
    data: Buffer,
    start: number,
    propertiesStart: number,
    bodyStart: number,
    end: number,
    nesting?: number,
  ): Message {
    assertProperties(data, propertiesStart, bodyStart, nesting);
    const keyEnd = propertiesStart - ANNOTATIONS_HEAD;
    return new Message(data, start, keyEnd, propertiesStart, bodyStart, end);
  }

  /**
   * Allocates a message whose encoding up to the body is `head[0, headSize)`, annotations included.
   * The caller must then copy the body to `bodyStart`. Give the head's `routingKey` if it is at
   * hand, so that it need not be decoded.
   */
  static allocate(head: Buffer, headSize: number, bodySize: number, routingKey?: string): Message {
    const start = incomingSlab.take(headSize + bodySize);
    const data = incomingSlab.buffer;
    const bodyStart = copyBytes(head, 0, headSize, data, start);
    const keyEnd = endOfKey(data, start);
    const at = keyEnd + ANNOTATIONS_HEAD + uint32At(data, keyEnd);
    assertProperties(data, at, bodyStart);
    const message = new Message(data, start, keyEnd, at, bodyStart, bodyStart + bodySize);
    message.decodedKey = routingKey;
    return message;
  }

  private static join(...parts: Parameters<typeof encodeParts>): Message {
    const [, , , properties, body] = parts;
    const data = encodeParts(...parts);
    const bodyStart = data.length - body.length;
    const propertiesStart = bodyStart - properties.length;
    return new Message(data, 0, endOfKey(data, 0), propertiesStart, bodyStart, data.length);
  }

  /** A view of `data`, for reading it four bytes at a time. */
  get view(): DataView {
    return viewOf(this.data);
  }

  /** The exchange that the message was published to. */
  get exchange(): string {
    return readName(this.data, this.start + 2, this.keyStart - 2);
  }

  get routingKey(): string {
    this.decodedKey ??= readName(this.data, this.keyStart, this.keyEnd);
    return this.decodedKey;
  }

  /** Where the routing key's bytes start in `data`. */
  get keyStart(): number {
    return this.start + 4 + this.data[this.start + 1]!;
  }

  /** Further routing keys that the message is routed by, from its annotation `keys`. */
  get copyKeys(): readonly string[] | undefined {
    return this.annotation('keys') as string[] | undefined;
  }

  /** One annotation, without decoding the others. */
  annotation(name: string): FieldValue | undefined {
    if (this.propertiesStart === this.keyEnd + ANNOTATIONS_HEAD) return undefined;
    const at = findField(this.data, this.keyEnd, name);
    return at < 0 ? undefined : readField(this.data, at);
  }

  /** What the broker and its plugins have noted about the message. Stored, but not delivered. */
  get annotations(): Table {
    const start = this.keyEnd + ANNOTATIONS_HEAD;
    if (start === this.propertiesStart) return EMPTY;
    return readEntries(this.data, start, this.propertiesStart);
  }

  /** Its queues and the storage share these bytes, so do not change them. */
  get body(): Buffer {
    return this.data.subarray(this.bodyStart, this.end);
  }

  get bodySize(): number {
    return this.end - this.bodyStart;
  }

  get properties(): Properties {
    this.decodedProperties ??= readProperties(this.data, this.propertiesStart);
    return this.decodedProperties;
  }

  /** One property, without decoding the others. */
  property<Name extends PropertyName>(name: Name): Properties[Name] {
    const slot = slots[name];
    const at = findProperty(this.data, this.propertiesStart, slot);
    return (at < 0 ? undefined : readProperty(this.data, at, slot)) as Properties[Name];
  }

  get headers(): Table {
    return this.properties.headers ?? EMPTY;
  }

  /** One header, without decoding the others. */
  header(name: string): FieldValue | undefined {
    const at = findHeader(this.data, this.propertiesStart, name);
    return at < 0 ? undefined : readField(this.data, at);
  }

  /** Whether the message is to survive a restart, in a durable queue. */
  get persistent(): boolean {
    const at = findProperty(this.data, this.propertiesStart, slots.deliveryMode);
    return at >= 0 && this.data[at] === 2;
  }

  get priority(): number | undefined {
    const at = findProperty(this.data, this.propertiesStart, slots.priority);
    return at < 0 ? undefined : this.data[at];
  }

  /** The message's own time to live in milliseconds, or `Infinity`. */
  get ttl(): number {
    const at = findProperty(this.data, this.propertiesStart, slots.expiration);
    return at < 0 ? Infinity : Number(readName(this.data, at + 1, at + 1 + this.data[at]!));
  }

  /**
   * A changed copy. Properties, headers and annotations are merged: one that is set to
   * `undefined` is removed, and one that is not named is kept, byte for byte.
   */
  with(changes: MessageFields): Message {
    const { data, keyStart, keyEnd } = this;
    const { exchange, routingKey, annotations, properties, body = this.body } = changes;
    const encodedProperties = data.subarray(this.propertiesStart, this.bodyStart);
    return Message.join(
      exchange === undefined
        ? data.subarray(this.start + 1, keyStart - 2)
        : shortString(exchange, 'the exchange name'),
      routingKey === undefined ? data.subarray(keyStart, keyEnd) : Buffer.from(routingKey),
      annotations
        ? encodeTable({ ...this.annotations, ...annotations })
        : data.subarray(keyEnd + ANNOTATIONS_HEAD, this.propertiesStart),
      properties ? editProperties(encodedProperties, properties) : encodedProperties,
      typeof body === 'string' ? Buffer.from(body) : body,
    );
  }

  /**
   * Call this before keeping a message for long. Messages that arrive together share a buffer, so
   * it may return a copy, which does not keep the others' bytes in memory.
   */
  retained(): Message {
    const size = this.end - this.start;
    if (size * 2 > this.data.buffer.byteLength || this.data === retainedSlab.buffer) return this;
    const start = retainedSlab.take(size);
    copyBytes(this.data, this.start, this.end, retainedSlab.buffer, start);
    return this.relocated(retainedSlab.buffer, start);
  }

  /** The same message, over a copy of its encoding at `data[start]`. */
  private relocated(data: Buffer, start: number): Message {
    const by = start - this.start;
    const { keyEnd, propertiesStart, bodyStart, end } = this;
    return new Message(data, start, keyEnd + by, propertiesStart + by, bodyStart + by, end + by);
  }
}
