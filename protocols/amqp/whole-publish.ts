import { BODY, FRAME_END, FRAME_HEAD, HEADER, readLong } from './frames.js';
import { BASIC } from './methods.js';

/** The class, the weight and the body's size, which lead a content header. */
const CONTENT_HEAD = 12;

/**
 * Most publishes arrive as three well-formed frames in a row. This finds such a run, so that it is
 * handled in one step. Anything else, every mistake included, is left to go frame by frame.
 */
export class WholePublish {
  /** The exchange and the routing key, as two short strings. */
  routeAt = 0;
  flags = 0;
  propertiesStart = 0;
  propertiesEnd = 0;
  bodyStart = 0;
  bodyEnd = 0;

  /** `data[start, end)` is the payload of a `basic.publish`. */
  find(data: Buffer, start: number, end: number, channel: number, frameMax: number): boolean {
    const keyAt = start + 7 + data[start + 6]!;
    if (keyAt >= end || keyAt + data[keyAt]! + 2 !== end) return false;

    const header = end + 1 + FRAME_HEAD;
    const headerSize = payloadSize(data, end + 1, HEADER, channel);
    if (headerSize < CONTENT_HEAD + 2 || headerSize > frameMax) return false;
    if (readLong(data, header) !== BASIC << 16 || readLong(data, header + 4) !== 0) return false;

    const bodySize = payloadSize(data, header + headerSize + 1, BODY, channel);
    if (bodySize < 1 || bodySize > frameMax || bodySize !== readLong(data, header + 8))
      return false;

    this.routeAt = start + 6;
    this.flags = data[end - 1]!;
    this.propertiesStart = header + CONTENT_HEAD;
    this.propertiesEnd = header + headerSize;
    this.bodyStart = this.propertiesEnd + 1 + FRAME_HEAD;
    this.bodyEnd = this.bodyStart + bodySize;
    return true;
  }
}

/** The size of the frame at `at` if it is all there, and of this type and channel. Otherwise -1. */
function payloadSize(data: Buffer, at: number, type: number, channel: number): number {
  if (at + FRAME_HEAD >= data.length || data[at] !== type) return -1;
  if (((data[at + 1]! << 8) | data[at + 2]!) !== channel) return -1;
  const size = readLong(data, at + 3);
  const end = at + FRAME_HEAD + size;
  return end < data.length && data[end] === FRAME_END ? size : -1;
}
