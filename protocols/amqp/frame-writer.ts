import { copyBytes, type Delivery, type Message, type Outbox } from 'warrenmq';
import { BODY, FRAME_END, FRAME_HEAD, HEADER, HEARTBEAT, METHOD } from './frames.js';
import { encodeMethod } from './method-codec.js';
import { BASIC, DELIVER, type Fields, GET_OK, type MethodName, RETURN } from './methods.js';

/** The reply code and the reply text of every `basic.return`. */
const NO_ROUTE = Buffer.from('\x01\x38\x08NO_ROUTE', 'latin1');
/** A body up to this size is written in one piece with the frames before it. */
const INLINE_BODY = 4000;
const FRAMING = FRAME_HEAD + 1;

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

/** Writes a frame but for its payload, and returns where that goes. */
function putFrame(out: DataView, at: number, type: number, channel: number, size: number): number {
  out.setUint8(at + FRAME_HEAD + size, FRAME_END);
  return putHead(out, at, type, channel, size);
}

/** Another protocol's routing key may be longer than AMQP allows; it is cut between characters. */
function shortened(data: Buffer, keyStart: number, keyEnd: number): number {
  if (keyEnd - keyStart <= 255) return keyEnd;
  let end = keyStart + 255;
  while (end > keyStart && (data[end]! & 0xc0) === 0x80) end--;
  return end;
}

/** Writes frames straight into the outbox. */
export class FrameWriter {
  /** Set by each frame, for the heartbeat to clear. */
  active = false;

  constructor(
    readonly outbox: Outbox,
    public frameMax: number,
  ) {}

  method<Name extends MethodName>(channel: number, name: Name, fields: Fields<Name>): void {
    const payload = encodeMethod(name, fields);
    const at = this.frame(METHOD, channel, payload.length);
    payload.copy(this.outbox.buffer, at);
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
    const at = this.routed(channel, DELIVER, delivery.message, length + 9);
    const out = this.outbox.view;
    for (let word = 0; word < words.length; word++) out.setInt32(at + 4 * word, words[word]!, true);
    out.setUint8(putLongLong(out, at + length, delivery.tag), delivery.redelivered ? 1 : 0);
    this.content(channel, delivery.message);
  }

  getOk(channel: number, { tag, redelivered, message }: Delivery, remaining: number): void {
    const at = this.routed(channel, GET_OK, message, 9, remaining);
    const out = this.outbox.view;
    out.setUint8(putLongLong(out, at, tag), redelivered ? 1 : 0);
    this.content(channel, message);
  }

  returned(channel: number, message: Message): void {
    const at = this.routed(channel, RETURN, message, NO_ROUTE.length);
    NO_ROUTE.copy(this.outbox.buffer, at);
    this.content(channel, message);
  }

  private frame(type: number, channel: number, size: number): number {
    const start = this.outbox.reserve(FRAMING + size);
    this.active = true;
    return putFrame(this.outbox.view, start, type, channel, size);
  }

  /**
   * Writes a method that names a message's exchange and key, and perhaps a count after them.
   * Returns the offset of the `leading` bytes before them, which the caller fills in.
   */
  private routed(
    channel: number,
    id: number,
    message: Message,
    leading: number,
    count?: number,
  ): number {
    const { data, start, keyStart } = message;
    const keyEnd = shortened(data, keyStart, message.keyEnd);
    const size = 4 + leading + (keyEnd - start - 2) + (count === undefined ? 0 : 4);
    const payload = this.frame(METHOD, channel, size);
    const { buffer, view } = this.outbox;
    view.setUint32(payload, id);
    let at = copyBytes(data, start + 1, keyStart - 2, buffer, payload + 4 + leading);
    buffer[at] = keyEnd - keyStart;
    at = copyBytes(data, keyStart, keyEnd, buffer, at + 1);
    if (count !== undefined) view.setUint32(at, count);
    return payload + 4;
  }

  private content(channel: number, message: Message): void {
    const { outbox } = this;
    const { data, propertiesStart, bodyStart, end, bodySize } = message;
    const headerSize = 12 + bodyStart - propertiesStart;
    const inline = bodySize > 0 && bodySize <= INLINE_BODY;
    let at = outbox.reserve(FRAMING + headerSize + (inline ? FRAMING + bodySize : 0));
    const { buffer, view } = outbox;
    at = putFrame(view, at, HEADER, channel, headerSize);
    view.setUint32(at, BASIC << 16);
    at = copyBytes(data, propertiesStart, bodyStart, buffer, putLongLong(view, at + 4, bodySize));
    if (!inline) this.longBody(channel, message);
    else copyBytes(data, bodyStart, end, buffer, putFrame(view, at + 1, BODY, channel, bodySize));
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
