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
const LEAST_METHOD = 9;
/** The flags that lead the properties. */
const LEAST_HEADER = CONTENT_HEAD + 2;

/**
 * Most publishes arrive as three well-formed frames in a row. This finds such a run, so that it is
 * handled in one step. Anything else, every mistake included, is left to go frame by frame.
 */
export class WholePublish {
  channel = 0;
  /** The exchange and the routing key, as two short strings. */
  routeAt = 0;
  flags = 0;
  propertiesStart = 0;
  propertiesEnd = 0;
  bodyStart = 0;
  bodyEnd = 0;

  /** Looks at the frames in `data[at, limit)`. */
  find(data: DataView, at: number, limit: number, frameMax: number): boolean {
    const method = at + FRAME_HEAD;
    if (method + LEAST_METHOD > limit || data.getInt32(method) !== PUBLISH) return false;
    const methodSize = data.getInt32(at + 3);
    if (data.getUint8(at) !== METHOD || methodSize < LEAST_METHOD) return false;
    if (methodSize > limit - method - FRAMING - LEAST_HEADER) return false;
    const methodEnd = method + methodSize;
    const keyAt = method + 7 + data.getUint8(method + 6);
    if (keyAt >= methodEnd || keyAt + data.getUint8(keyAt) + 2 !== methodEnd) return false;

    const channel = data.getUint16(at + 1);
    const header = methodEnd + FRAMING;
    const headerSize = data.getInt32(header - 4);
    if (data.getInt32(methodEnd) !== (THEN_HEADER | channel)) return false;
    if (headerSize < LEAST_HEADER || headerSize > frameMax) return false;
    if (data.getInt32(header) !== BASIC << 16 || data.getInt32(header + 4) !== 0) return false;

    const body = header + headerSize + FRAMING;
    const bodySize = data.getInt32(header + 8);
    if (bodySize < 1 || bodySize > frameMax || body + bodySize >= limit) return false;
    if (data.getInt32(body - FRAMING) !== (THEN_BODY | channel)) return false;
    if (data.getInt32(body - 4) !== bodySize) return false;
    if (data.getUint8(body + bodySize) !== FRAME_END) return false;

    this.channel = channel;
    this.routeAt = method + 6;
    this.flags = data.getUint8(methodEnd - 1);
    this.propertiesStart = header + CONTENT_HEAD;
    this.propertiesEnd = header + headerSize;
    this.bodyStart = body;
    this.bodyEnd = body + bodySize;
    return true;
  }
}
