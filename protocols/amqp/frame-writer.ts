import { copyBytes, type Delivery, type Message, type Outbox } from 'warrenmq';
import {
  BODY,
  CONTENT_HEAD,
  FRAME_END,
  FRAME_HEAD,
  FRAMING,
  HEARTBEAT,
  METHOD,
  THEN_BODY,
  THEN_HEADER,
} from './frames.js';
import { encodeMethod } from './method-codec.js';
import {
  BASIC,
  DELIVER,
  type Fields,
  GET_OK,
  type MethodName,
  PUBLISH,
  RETURN,
} from './methods.js';
import { RepeatedDelivery } from './repeated-delivery.js';

/** The reply code and the reply text of every `basic.return`. */
const NO_ROUTE = Buffer.from('\x01\x38\x08NO_ROUTE', 'latin1');
/** A frame's head and a method's id. */
const METHOD_HEAD = FRAME_HEAD + 4;
/** A body up to this size is written in one piece with the frames before it. */
const MAX_INLINE_BODY = 4000;
/** A longer body is quicker to copy in bulk than word by word. */
const MAX_SHORT_BODY = 128;
/** Of all connections, and only for inline bodies, so that it keeps no large one in memory. */
const repeated = new RepeatedDelivery();

/** A consumer tag as a short string, in words of four bytes, of which the last is padded. */
export interface EncodedTag {
  readonly length: number;
  readonly words: readonly number[];
}

export function encodeTag(tag: string): EncodedTag {
  const bytes = Buffer.alloc(260);
  bytes[0] = bytes.write(tag, 1);
  const length = 1 + bytes[0];
  const words = Array.from({ length: Math.ceil(length / 4) }, (_, at) => bytes.readInt32LE(4 * at));
  return { length, words };
}

function putLongLong(out: DataView, at: number, value: number): number {
  out.setUint32(at, value < 2 ** 32 ? 0 : value / 2 ** 32);
  out.setUint32(at + 4, value);
  return at + 8;
}

function putHead(out: DataView, at: number, type: number, channel: number, size: number): number {
  out.setUint32(at, (type << 24) | (channel << 8));
  out.setUint32(at + 3, size);
  return at + FRAME_HEAD;
}

/** Copies a few bytes between two views. `copyBytes` would look both views up for each call. */
function putRun(out: DataView, at: number, from: DataView, start: number, end: number): number {
  const last = end - 4;
  const shift = at - start;
  if (last < start) for (let i = start; i < end; i++) out.setUint8(i + shift, from.getUint8(i));
  else {
    for (let i = start; i < last; i += 4) out.setInt32(i + shift, from.getInt32(i, true), true);
    out.setInt32(last + shift, from.getInt32(last, true), true);
  }
  return end + shift;
}

const isInline = ({ bodyStart, end }: Message): boolean => end - bodyStart <= MAX_INLINE_BODY;

/** Another protocol's routing key may be longer than AMQP allows; it is cut between characters. */
function truncatedKeyEnd(data: Buffer, keyStart: number, keyEnd: number): number {
  if (keyEnd - keyStart <= 255) return keyEnd;
  let end = keyStart + 255;
  while (end > keyStart && (data[end]! & 0xc0) === 0x80) end--;
  return end;
}

/** Writes frames straight into the outbox. */
export class FrameWriter {
  private readonly deferred: { flush(): void }[] = [];

  constructor(
    private readonly outbox: Outbox,
    public frameMax: number,
  ) {}

  method<Name extends MethodName>(channel: number, name: Name, fields: Fields<Name>): void {
    const payload = encodeMethod(name, fields);
    const at = this.frame(METHOD, channel, payload.length);
    payload.copy(this.outbox.buffer, at);
  }

  /** Has `source` write its frame at the end of this turn, so that one frame can confirm many. */
  defer(source: { flush(): void }): void {
    this.deferred.push(source);
    this.outbox.schedule();
  }

  flushDeferred(): void {
    while (this.deferred.length > 0) this.deferred.pop()!.flush();
  }

  heartbeat(): void {
    this.frame(HEARTBEAT, 0, 0);
  }

  /** A `basic.ack` or a `basic.nack`, by its id. */
  confirm(channel: number, id: number, tag: number, multiple: boolean): void {
    const at = this.frame(METHOD, channel, 13);
    const out = this.outbox.view;
    out.setUint32(at, id);
    out.setUint8(putLongLong(out, at + 4, tag), multiple ? 1 : 0);
  }

  deliver(channel: number, { length, words }: EncodedTag, delivery: Delivery): void {
    const { message } = delivery;
    const at = repeated.has(message, length)
      ? repeated.copy(channel, this.outbox) + METHOD_HEAD
      : this.newDelivery(channel, length, message);
    const out = this.outbox.view;
    for (let word = 0; word < words.length; word++) out.setInt32(at + 4 * word, words[word]!, true);
    out.setUint8(putLongLong(out, at + length, delivery.tag), delivery.redelivered ? 1 : 0);
    if (!isInline(message)) this.longBody(channel, message);
  }

  getOk(channel: number, { tag, redelivered, message }: Delivery, remaining: number): void {
    const at = this.content(channel, GET_OK, message, 9, 4, remaining);
    const out = this.outbox.view;
    out.setUint8(putLongLong(out, at, tag), redelivered ? 1 : 0);
    if (!isInline(message)) this.longBody(channel, message);
  }

  returned(channel: number, message: Message): void {
    const at = this.content(channel, RETURN, message, NO_ROUTE.length);
    NO_ROUTE.copy(this.outbox.buffer, at);
    if (!isInline(message)) this.longBody(channel, message);
  }

  publish(channel: number, message: Message, mandatory: boolean): void {
    const at = this.content(channel, PUBLISH, message, 2, 1, mandatory ? 1 : 0);
    this.outbox.view.setUint16(at, 0);
    if (!isInline(message)) this.longBody(channel, message);
  }

  /** Returns the offset for the consumer tag. */
  private newDelivery(channel: number, tagLength: number, message: Message): number {
    const at = this.content(channel, DELIVER, message, tagLength + 9);
    if (isInline(message) && message.bodySize > 0) {
      repeated.written(message, tagLength, this.outbox, at - METHOD_HEAD);
    }
    return at;
  }

  /** Writes a frame's head and end marker, and returns the offset for its payload. */
  private frame(type: number, channel: number, size: number): number {
    const start = this.outbox.reserve(FRAMING + size);
    const out = this.outbox.view;
    out.setUint8(start + FRAME_HEAD + size, FRAME_END);
    return putHead(out, start, type, channel, size);
  }

  /**
   * Writes a message's method frame, its header frame and, if it is inline, its body. The method
   * has `leading` bytes, then the exchange and the key, then the number `last` in `trailing`
   * bytes. Returns the offset of the leading bytes, which the caller fills in.
   */
  private content(
    channel: number,
    id: number,
    message: Message,
    leading: number,
    trailing: 0 | 1 | 4 = 0,
    last = 0,
  ): number {
    const { outbox } = this;
    const { data, start, keyStart, propertiesStart, bodyStart, end } = message;
    const keyEnd = truncatedKeyEnd(data, keyStart, message.keyEnd);
    const methodSize = 4 + leading + (keyEnd - start - 2) + trailing;
    const headerSize = CONTENT_HEAD + bodyStart - propertiesStart;
    const bodySize = end - bodyStart;
    const bodyFrame = bodySize > 0 && bodySize <= MAX_INLINE_BODY ? FRAMING + bodySize : 0;
    const first = outbox.reserve(2 * FRAMING + methodSize + headerSize + bodyFrame);
    const leadingAt = first + METHOD_HEAD;

    const { view } = message;
    const out = outbox.view;
    out.setUint32(putHead(out, first, METHOD, channel, methodSize), id);
    let at = putRun(out, leadingAt + leading, view, start + 1, keyStart - 2);
    out.setUint8(at, keyEnd - keyStart);
    at = putRun(out, at + 1, view, keyStart, keyEnd);
    if (trailing === 4) out.setUint32(at, last);
    else if (trailing === 1) out.setUint8(at, last);

    at = first + FRAME_HEAD + methodSize;
    out.setInt32(at, THEN_HEADER | channel);
    out.setUint32(at + 4, headerSize);
    out.setUint32(at + 8, BASIC << 16);
    at = putRun(out, putLongLong(out, at + 12, bodySize), view, propertiesStart, bodyStart);

    if (bodyFrame > 0) {
      out.setInt32(at, THEN_BODY | channel);
      out.setUint32(at + 4, bodySize);
      if (bodySize <= MAX_SHORT_BODY) at = putRun(out, at + FRAMING, view, bodyStart, end);
      else at = copyBytes(data, bodyStart, end, outbox.buffer, at + FRAMING);
    }
    out.setUint8(at, FRAME_END);
    return leadingAt;
  }

  private longBody(channel: number, { data, bodyStart, end }: Message): void {
    const { outbox } = this;
    const step = this.frameMax - FRAMING;
    for (let from = bodyStart; from < end; from += step) {
      const to = Math.min(end, from + step);
      const head = outbox.reserve(FRAME_HEAD);
      putHead(outbox.view, head, BODY, channel, to - from);
      outbox.write(data, from, to);
      const marker = outbox.reserve(1);
      outbox.buffer[marker] = FRAME_END;
    }
  }
}
