import { copyBytes, type Delivery, type Message, type Outbox } from 'warrenmq';
import { BODY, FRAME_END, FRAME_HEAD, HEADER, HEARTBEAT, METHOD } from './frame-reader.js';
import { encodeMethod } from './method-codec.js';
import { BASIC, DELIVER, type Fields, GET_OK, type MethodName, RETURN } from './methods.js';

/** The reply code and the reply text of every `basic.return`. */
const NO_ROUTE = Buffer.from('\x01\x38\x08NO_ROUTE', 'latin1');
/** A body up to this size is written in one piece with the frames before it. */
const INLINE_BODY = 4000;

// These skip the range checks of Buffer's own writers, which show in the profile of small messages.
function putLong(out: Buffer, at: number, value: number): number {
  out[at] = value >>> 24;
  out[at + 1] = value >>> 16;
  out[at + 2] = value >>> 8;
  out[at + 3] = value;
  return at + 4;
}

function putLongLong(out: Buffer, at: number, value: number): number {
  return putLong(out, putLong(out, at, value / 2 ** 32), value);
}

function putHead(out: Buffer, at: number, type: number, channel: number, size: number): number {
  out[at] = type;
  out[at + 1] = channel >>> 8;
  out[at + 2] = channel;
  return putLong(out, at + 3, size);
}

/** Another protocol's routing key may be longer than AMQP allows; it is cut between characters. */
function keyEndOf(message: Message): number {
  const { data, keyStart, keyEnd } = message;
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
    const out = this.outbox.buffer;
    out[putLongLong(out, putLong(out, at, id), tag)] = multiple ? 1 : 0;
  }

  /** `consumerTag` is encoded already, behind its length. */
  deliver(channel: number, consumerTag: Buffer, { tag, redelivered, message }: Delivery): void {
    let at = this.routed(channel, DELIVER, message, consumerTag.length + 9);
    const out = this.outbox.buffer;
    at = copyBytes(consumerTag, 0, consumerTag.length, out, at);
    out[putLongLong(out, at, tag)] = redelivered ? 1 : 0;
    this.content(channel, message);
  }

  getOk(channel: number, { tag, redelivered, message }: Delivery, remaining: number): void {
    const at = this.routed(channel, GET_OK, message, 9, remaining);
    const out = this.outbox.buffer;
    out[putLongLong(out, at, tag)] = redelivered ? 1 : 0;
    this.content(channel, message);
  }

  returned(channel: number, message: Message): void {
    const at = this.routed(channel, RETURN, message, NO_ROUTE.length);
    NO_ROUTE.copy(this.outbox.buffer, at);
    this.content(channel, message);
  }

  /** Writes a frame but for its payload, and returns where in the outbox that goes. */
  private frame(type: number, channel: number, size: number): number {
    const start = this.outbox.reserve(FRAME_HEAD + size + 1);
    const out = this.outbox.buffer;
    this.active = true;
    out[start + FRAME_HEAD + size] = FRAME_END;
    return putHead(out, start, type, channel, size);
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
    const keyEnd = keyEndOf(message);
    const size = 4 + leading + (keyEnd - start - 2) + (count === undefined ? 0 : 4);
    const payload = this.frame(METHOD, channel, size);
    const out = this.outbox.buffer;
    let at = copyBytes(data, start + 1, keyStart - 2, out, putLong(out, payload, id) + leading);
    out[at] = keyEnd - keyStart;
    at = copyBytes(data, keyStart, keyEnd, out, at + 1);
    if (count !== undefined) putLong(out, at, count);
    return payload + 4;
  }

  private content(channel: number, message: Message): void {
    const { outbox } = this;
    const { data, propertiesStart, bodyStart, end } = message;
    let at = this.frame(HEADER, channel, 12 + bodyStart - propertiesStart);
    at = putLongLong(outbox.buffer, putLong(outbox.buffer, at, BASIC << 16), end - bodyStart);
    copyBytes(data, propertiesStart, bodyStart, outbox.buffer, at);
    if (end === bodyStart) return;
    if (end - bodyStart <= INLINE_BODY) {
      at = this.frame(BODY, channel, end - bodyStart);
      copyBytes(data, bodyStart, end, outbox.buffer, at);
      return;
    }
    const step = this.frameMax - FRAME_HEAD - 1;
    for (let from = bodyStart; from < end; from += step) {
      const to = Math.min(end, from + step);
      at = outbox.reserve(FRAME_HEAD);
      putHead(outbox.buffer, at, BODY, channel, to - from);
      outbox.write(data, from, to);
      at = outbox.reserve(1);
      outbox.buffer[at] = FRAME_END;
    }
  }
}
