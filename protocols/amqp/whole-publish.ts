import { copyBytes, Message } from 'warrenmq';
import {
  CONTENT_HEAD,
  FRAME_END,
  FRAME_HEAD,
  FRAMING,
  METHOD,
  THEN_BODY,
  THEN_HEADER,
} from './frames.js';
import { BASIC, PUBLISH } from './methods.js';

/** The method's id, a reserved field, the lengths of two strings, and the flags. */
const MIN_METHOD_SIZE = 9;
/** The fixed fields, and the two bytes of property flags. */
const MIN_HEADER_SIZE = CONTENT_HEAD + 2;
/** A shorter chunk takes more memory as a buffer of its own than its messages do in a slab. */
const MIN_ADOPTED_CHUNK = 4096;
// From the encoding that `Message` documents.
const FORMAT_TAG = 1;
const ANNOTATIONS_LENGTH_SIZE = 4;

/**
 * Most publishes arrive as three well-formed frames in a row. This finds such a run, so that it is
 * handled in one step. Anything else, every mistake included, is handled frame by frame.
 */
export class WholePublish {
  channel = 0;
  flags = 0;
  bodyStart = 0;
  bodyEnd = 0;
  /** Where the exchange and the routing key are, as two short strings. */
  private routeAt = 0;
  private propertiesStart = 0;
  private propertiesEnd = 0;
  private view: DataView = new DataView(new ArrayBuffer(0));

  /** Whether `data[at, limit)` starts with a whole publish. If so, the fields describe it. */
  find(data: DataView, at: number, limit: number, frameMax: number): boolean {
    const method = at + FRAME_HEAD;
    if (method + MIN_METHOD_SIZE > limit || data.getInt32(method) !== PUBLISH) return false;
    const methodSize = data.getInt32(at + 3);
    if (data.getUint8(at) !== METHOD || methodSize < MIN_METHOD_SIZE) return false;
    if (methodSize > limit - method - FRAMING - MIN_HEADER_SIZE) return false;
    const methodEnd = method + methodSize;
    const keyAt = method + 7 + data.getUint8(method + 6);
    if (keyAt >= methodEnd || keyAt + data.getUint8(keyAt) + 2 !== methodEnd) return false;

    const channel = data.getUint16(at + 1);
    const header = methodEnd + FRAMING;
    const headerSize = data.getInt32(header - 4);
    if (data.getInt32(methodEnd) !== (THEN_HEADER | channel)) return false;
    if (headerSize < MIN_HEADER_SIZE || headerSize > frameMax) return false;
    if (data.getInt32(header) !== BASIC << 16 || data.getInt32(header + 4) !== 0) return false;

    const body = header + headerSize + FRAMING;
    const bodySize = data.getInt32(header + 8);
    if (bodySize < 1 || bodySize > frameMax || body + bodySize >= limit) return false;
    if (data.getInt32(body - FRAMING) !== (THEN_BODY | channel)) return false;
    if (data.getInt32(body - 4) !== bodySize) return false;
    if (data.getUint8(body + bodySize) !== FRAME_END) return false;

    this.view = data;
    this.channel = channel;
    this.routeAt = method + 6;
    this.flags = data.getUint8(methodEnd - 1);
    this.propertiesStart = header + CONTENT_HEAD;
    this.propertiesEnd = header + headerSize;
    this.bodyStart = body;
    this.bodyEnd = body + bodySize;
    return true;
  }

  /** The message that `find` has found in `chunk`. It may overwrite and keep the chunk. */
  toMessage(chunk: Buffer, nesting: number): Message {
    const { routeAt, propertiesStart: from, propertiesEnd: to, bodyStart, bodyEnd } = this;
    if (chunk.length >= MIN_ADOPTED_CHUNK) {
      const start = this.encodeInPlace();
      return Message.adopt(chunk, start, bodyStart - (to - from), bodyStart, bodyEnd, nesting);
    }
    const message = Message.fromWire(chunk, routeAt, chunk, from, to, bodyEnd - bodyStart, nesting);
    copyBytes(chunk, bodyStart, bodyEnd, message.data, message.bodyStart);
    return message;
  }

  /**
   * Turns the frames into a message's encoding without copying the body, and returns its start.
   * The properties, the key and the exchange move up to the body, four bytes at a time and last
   * first. A move may carry up to three extra bytes from before its part. Those land where the
   * next part is about to go, or on framing that is no longer needed.
   */
  private encodeInPlace(): number {
    const { view, routeAt, propertiesStart, propertiesEnd, bodyStart } = this;
    const keyAt = routeAt + 1 + view.getUint8(routeAt);
    const keySize = view.getUint8(keyAt);

    let shift = bodyStart - propertiesEnd;
    for (let at = propertiesEnd - 4; at > propertiesStart - 4; at -= 4) {
      view.setInt32(at + shift, view.getInt32(at, true), true);
    }
    const keyEnd = propertiesStart + shift - ANNOTATIONS_LENGTH_SIZE;
    view.setInt32(keyEnd, 0);

    shift = keyEnd - (keyAt + 1 + keySize);
    for (let at = keyAt + keySize - 3; at > keyAt - 3; at -= 4) {
      view.setInt32(at + shift, view.getInt32(at, true), true);
    }
    // The key's length grows from one byte to two.
    shift--;
    view.setUint16(keyAt + shift, keySize);

    for (let at = keyAt - 4; at > routeAt - 4; at -= 4) {
      view.setInt32(at + shift, view.getInt32(at, true), true);
    }
    view.setUint8(routeAt + shift - 1, FORMAT_TAG);
    return routeAt + shift - 1;
  }
}
