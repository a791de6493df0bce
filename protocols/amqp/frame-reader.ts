import type { DirectReads } from 'warrenmq';
import type { ContentAssembler } from './content.js';
import { AmqpError } from './errors.js';
import { BODY, FRAME_END, FRAME_HEAD, FRAMING, readLong } from './frames.js';
import { WholePublish } from './whole-publish.js';

export interface FrameSink {
  /** While true, the reader stops after the frame that it is at. */
  readonly paused: boolean;
  /** Called every few kilobytes, so that the sink can pause if it has taken too long. */
  pace?(): void;
  frame(type: number, channel: number, data: Buffer, start: number, end: number): void;
  /** A body frame is passed on as it arrives, so that it is copied once, into its message. */
  bodyStart(channel: number, size: number): void;
  bodyBytes(data: Buffer, start: number, end: number): void;
  bodyEnd(): void;
  /** What takes the body frame that is being read. */
  readonly receiver?: Pick<ContentAssembler, 'bodySpace' | 'bodyFilled'> | undefined;
  /** Takes three frames at once, or returns false to be given them one by one. */
  wholePublish?(channel: number, data: Buffer, whole: WholePublish): boolean;
}

/** For fewer bytes, a direct read is no cheaper than the stream's next chunk. */
const MIN_DIRECT_READ = 32 * 1024;
/** Reading the time costs as much as a small frame, so it is not done for each. */
const BYTES_PER_PACE = 16 * 1024;
const FRAMES_PER_PACE = 32;
const whole = new WholePublish();

/** Cuts a stream into frames, in place. Only a frame that straddles two chunks is copied. */
export class FrameReader {
  /** About how many frames the last `read` has met. A whole publish counts as one. */
  lastFrameCount = 0;
  private partial: Buffer | undefined;
  private filled = 0;
  /** What is still to come of a body frame, its end marker included. */
  private bodyLeft = 0;

  constructor(
    private readonly sink: FrameSink,
    public frameMax: number,
  ) {}

  /** Returns how far it has read, which is to the end unless the sink has paused. */
  read(chunk: Buffer, from = 0): number {
    const { length } = chunk;
    const view = new DataView(chunk.buffer, chunk.byteOffset, length);
    let at = from;
    let paceAt = from + BYTES_PER_PACE;
    let frames = 0;
    while (at < length && !this.sink.paused) {
      if (this.bodyLeft > 0) at = this.readBody(chunk, at);
      else if (this.partial) at = this.fill(this.partial, chunk, at);
      else if (length - at < FRAME_HEAD) this.partial = Buffer.allocUnsafe(FRAME_HEAD);
      else if (!whole.find(view, at, length, this.frameMax)) at = this.readFrame(chunk, at);
      else at = this.readPublish(chunk, at);
      if (++frames % FRAMES_PER_PACE !== 0 && at < paceAt) continue;
      paceAt = at + BYTES_PER_PACE;
      this.sink.pace?.();
    }
    this.lastFrameCount = frames;
    return at;
  }

  /**
   * Reads the rest of a long body frame straight into its message. Returns the bytes after it (its
   * end marker and the next frame's head), or nothing if the frame has not all arrived.
   */
  finishBody(direct: Pick<DirectReads, 'into'>): Buffer | undefined {
    const size = this.bodyLeft - 1;
    const { receiver } = this.sink;
    const space = size >= MIN_DIRECT_READ && receiver?.bodySpace(size);
    if (!space) return undefined;
    const next = Buffer.allocUnsafe(FRAMING);
    const read = direct.into([space, next]);
    const filled = Math.min(read, size);
    this.bodyLeft -= filled;
    receiver!.bodyFilled(filled);
    return read > size ? next.subarray(0, read - size) : undefined;
  }

  private readPublish(data: Buffer, at: number): number {
    const next = whole.bodyEnd + 1;
    return this.sink.wholePublish?.(whole.channel, data, whole) ? next : this.readFrame(data, at);
  }

  private readFrame(data: Buffer, at: number): number {
    const type = data[at]!;
    const channel = (data[at + 1]! << 8) | data[at + 2]!;
    const size = readLong(data, at + 3);
    // Like RabbitMQ, this forgives clients that leave the frame's own 8 bytes out of the count.
    if (size > this.frameMax) {
      const reason = `type ${type}: {frame_too_large,${size},${this.frameMax - FRAME_HEAD - 1}}`;
      throw new AmqpError('FRAME_ERROR', reason);
    }
    const start = at + FRAME_HEAD;
    if (type === BODY) {
      this.bodyLeft = size + 1;
      this.sink.bodyStart(channel, size);
      return start;
    }
    if (start + size >= data.length) {
      this.partial = Buffer.allocUnsafe(FRAME_HEAD + size + 1);
      this.filled = data.copy(this.partial, 0, at);
      return data.length;
    }
    const end = start + size;
    assertEnd(type, data[end]!);
    this.sink.frame(type, channel, data, start, end);
    return end + 1;
  }

  private readBody(chunk: Buffer, at: number): number {
    const end = Math.min(chunk.length, at + this.bodyLeft - 1);
    if (end > at) this.sink.bodyBytes(chunk, at, end);
    this.bodyLeft -= end - at;
    if (end === chunk.length) return end;
    assertEnd(BODY, chunk[end]!);
    this.bodyLeft = 0;
    this.sink.bodyEnd();
    return end + 1;
  }

  private fill(partial: Buffer, chunk: Buffer, at: number): number {
    const copied = chunk.copy(partial, this.filled, at);
    this.filled += copied;
    if (this.filled === partial.length) {
      this.partial = undefined;
      this.filled = 0;
      this.readFrame(partial, 0);
    }
    return at + copied;
  }
}

function assertEnd(type: number, marker: number): void {
  if (marker === FRAME_END) return;
  throw new AmqpError('FRAME_ERROR', `type ${type}: {invalid_frame_end_marker,${marker}}`);
}
