import { copyBytes, moveUp, viewOf } from '../collections/bytes.js';
import { BrokerError } from './errors.js';
import { encodeTable, shortString, sized } from './field-encoding.js';
import { type FieldValue, readEntries, readField, type Table } from './field-table.js';
import { readName } from './names.js';
import {
  assertProperties,
  checkProperties,
  editProperties,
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

/** Where the parts of a message lie in a chunk of AMQP 0-9-1 frames, in this order. */
interface Framed {
  readonly routeAt: number;
  readonly propertiesStart: number;
  readonly propertiesEnd: number;
  readonly bodyStart: number;
  readonly bodyEnd: number;
}

/** A shorter chunk takes more memory as a buffer of its own than its messages do in a slab. */
const WORTH_KEEPING = 4096;
/** The first byte of an encoded message: its properties are encoded as in AMQP 0-9-1. */
const AMQP_091 = 1;
const EMPTY: Table = Object.freeze(Object.create(null));
const passing = new Slab();
const staying = new Slab();

/**
 * A message, which never changes. It keeps the bytes that arrived and decodes them when asked.
 *
 * `data[start, end)` is its whole encoding: a format tag (1 byte), the exchange (1-byte length),
 * the routing key (2-byte length), the annotations (4-byte length), the properties and the body.
 * The offsets are there so that a protocol or a storage can copy those parts without decoding.
 */
export class Message {
  private decodedKey: string | undefined = undefined;
  private decodedProperties: Properties | undefined = undefined;

  private constructor(
    readonly data: Buffer,
    readonly start: number,
    readonly propertiesStart: number,
    readonly bodyStart: number,
    readonly end: number,
  ) {}

  static create(fields: MessageFields): Message {
    const { exchange = '', routingKey = '', properties = {}, annotations, body = '' } = fields;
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
    if (data[start] !== AMQP_091) {
      throw new BrokerError('malformed', `a message has the unknown format ${data[start]}`);
    }
    const keyAt = start + 2 + data[start + 1]!;
    const annotationsAt = keyAt + 2 + data.readUInt16BE(keyAt);
    const propertiesAt = annotationsAt + 4 + data.readUInt32BE(annotationsAt);
    return new Message(data, start, propertiesAt, checkProperties(data, propertiesAt, end), end);
  }

  /**
   * Starts a message from AMQP 0-9-1 bytes: the exchange and routing key as two short strings at
   * `route[routeAt]`, and the encoded properties. The caller copies the body to `bodyStart`.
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
    const keyAt = routeAt + 1 + route[routeAt]!;
    const routeEnd = keyAt + 1 + route[keyAt]!;
    const start = passing.take(routeEnd - routeAt + 6 + (to - from) + bodySize);
    const data = passing.buffer;
    data[start] = AMQP_091;
    let at = copyBytes(route, routeAt, keyAt, data, start + 1);
    data[at] = 0;
    at = copyBytes(route, keyAt, routeEnd, data, at + 1);
    data[at] = data[at + 1] = data[at + 2] = data[at + 3] = 0;
    const bodyStart = copyBytes(properties, from, to, data, at + 4);
    return new Message(data, start, at + 4, bodyStart, bodyStart + bodySize);
  }

  /** Like `fromWire`, for frames that are all in one chunk. It may overwrite them, and keep it. */
  static fromChunk(chunk: Buffer, parts: Framed, nesting?: number): Message {
    const { routeAt, propertiesStart: from, propertiesEnd: to, bodyStart, bodyEnd } = parts;
    if (chunk.length < WORTH_KEEPING) {
      const message = Message.fromWire(
        chunk,
        routeAt,
        chunk,
        from,
        to,
        bodyEnd - bodyStart,
        nesting,
      );
      copyBytes(chunk, bodyStart, bodyEnd, message.data, message.bodyStart);
      return message;
    }
    assertProperties(chunk, from, to, nesting);
    const keyAt = routeAt + 1 + chunk[routeAt]!;
    const propertiesAt = moveUp(chunk, from, to, bodyStart);
    viewOf(chunk).setInt32(propertiesAt - 4, 0);
    const movedKey = moveUp(chunk, keyAt, keyAt + 1 + chunk[keyAt]!, propertiesAt - 4);
    chunk[movedKey - 1] = 0;
    const start = moveUp(chunk, routeAt, keyAt, movedKey - 1) - 1;
    chunk[start] = AMQP_091;
    return new Message(chunk, start, propertiesAt, bodyStart, bodyEnd);
  }

  private static join(
    exchange: Buffer,
    key: Buffer,
    annotations: Buffer,
    properties: Buffer,
    body: Uint8Array,
  ): Message {
    if (key.length > 0xffff) {
      throw new BrokerError('precondition-failed', 'the routing key is longer than 65535 bytes');
    }
    const keyLength = Buffer.of(key.length >> 8, key.length & 0xff);
    const parts = [Buffer.of(AMQP_091), exchange, keyLength, key, sized(annotations), properties];
    const data = Buffer.concat([...parts, body]);
    const bodyStart = data.length - body.length;
    return new Message(data, 0, bodyStart - properties.length, bodyStart, data.length);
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

  get keyEnd(): number {
    const start = this.keyStart;
    return start + ((this.data[start - 2]! << 8) | this.data[start - 1]!);
  }

  /** The further keys that the message is routed by, which its `CC` and `BCC` headers gave. */
  get copyKeys(): readonly string[] | undefined {
    if (this.propertiesStart === this.keyEnd + 4) return undefined;
    return this.annotations.keys as string[] | undefined;
  }

  /** What the broker and its plugins have noted about the message. Stored, but not delivered. */
  get annotations(): Table {
    const start = this.keyEnd + 4;
    if (start === this.propertiesStart) return EMPTY;
    return readEntries(this.data, start, this.propertiesStart);
  }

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
   * `undefined` goes, and one that is not named stays, byte for byte.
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
        : data.subarray(keyEnd + 4, this.propertiesStart),
      properties ? editProperties(encodedProperties, properties) : encodedProperties,
      typeof body === 'string' ? Buffer.from(body) : body,
    );
  }

  /** @internal A view for a router, which sees each of the `copyKeys` as the routing key. */
  underKey(key: string): Message {
    const { data, start, propertiesStart, bodyStart, end } = this;
    const view = new Message(data, start, propertiesStart, bodyStart, end);
    view.decodedKey = key;
    view.decodedProperties = this.decodedProperties;
    return view;
  }

  /**
   * The same message, for keeping. Messages that arrive together share a buffer, and one that is
   * kept for long would pin the bytes of all the others.
   */
  retained(): Message {
    const size = this.end - this.start;
    if (size * 2 > this.data.buffer.byteLength || this.data === staying.buffer) return this;
    const start = staying.take(size);
    const end = copyBytes(this.data, this.start, this.end, staying.buffer, start);
    const shift = start - this.start;
    const { propertiesStart, bodyStart } = this;
    return new Message(staying.buffer, start, propertiesStart + shift, bodyStart + shift, end);
  }
}
