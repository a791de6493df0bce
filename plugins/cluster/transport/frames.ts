import { type Message, type Outbox, type Outcome, Ring } from 'warrenmq';

/** Each comment lists the frame's numbers (`a`, `b`, `c`) and, after a semicolon, its payload. */
export const FrameType = {
  /** The version of the catalog that later frames rely on, and that which the sender has applied. */
  version: 0,
  /** The id of the call, 0, and the size of its buffers; the question and input as JSON, then those. */
  call: 1,
  /** The id of the call, 1 for an error, and the size of its buffers; the answer or the error. */
  reply: 2,
  /** No numbers; the address of the queue or exchange to enqueue to. */
  select: 3,
  /**
   * The id of the receipt or 0, the hops so far, and 1 if the id before stands for the same receipt;
   * a message, or none to repeat the last.
   */
  enqueue: 4,
  /** The first id of a run of receipts, and their count; the error, if they are refused. */
  confirm: 5,
  /** The bytes of messages that have been enqueued so far. It advances the sender's window. */
  taken: 6,
  /** The consumer, the token, and if it is redelivered, 1 plus its failures; the message. */
  deliver: 7,
  /** The token, and the index of the outcome in `OUTCOMES`; any details, as a field table in base64. */
  settle: 8,
  /** The consumer, and the total of messages and of bytes that it may be sent. */
  credit: 9,
  /** The consumer; the error that has ended it. */
  cancelled: 10,
  /** The consumer, and its `Activity`. */
  activity: 11,
  /** 1 if publishers must wait, 0 if they may go on; the address. */
  congested: 12,
  /** The consumer, and the token of the latest delivery that its client has been sent. */
  sentToClient: 13,
} as const;

export const OUTCOMES: readonly Outcome[] = ['ack', 'requeue', 'reject', 'release'];

/** What a message counts for in `taken`, besides its bytes. */
export const MESSAGE_OVERHEAD_BYTES = 64;

export function isForServer(type: number): boolean {
  const { enqueue, settle, credit, select, sentToClient } = FrameType;
  return (
    type === enqueue ||
    type === settle ||
    type === credit ||
    type === select ||
    type === sentToClient
  );
}

// A frame is its length (4 bytes), its type (1), three numbers (8 each) and a payload.
const HEADER_BYTES = 29;

/** A frame that has arrived. One object is reused, to avoid an allocation for each frame. */
export class Frame {
  type = 0;
  a = 0;
  b = 0;
  c = 0;
  data: Buffer = Buffer.alloc(0);
  /** Where its payload is in `data`. */
  start = 0;
  end = 0;

  get text(): string {
    return this.data.toString('utf8', this.start, this.end);
  }
}

export function writeFrame(
  outbox: Outbox,
  type: number,
  a: number,
  b: number,
  c: number,
  payload: Message | string | undefined,
  /** The caller writes this many more bytes of the payload. */
  following = 0,
): void {
  const isText = typeof payload === 'string';
  const data = isText ? Buffer.from(payload) : payload?.data;
  const start = isText ? 0 : (payload?.start ?? 0);
  const end = isText ? data!.length : (payload?.end ?? 0);
  const at = outbox.reserve(HEADER_BYTES);
  const { view } = outbox;
  view.setUint32(at, HEADER_BYTES + end - start + following, true);
  view.setUint8(at + 4, type);
  view.setFloat64(at + 5, a, true);
  view.setFloat64(at + 13, b, true);
  view.setFloat64(at + 21, c, true);
  if (data) outbox.write(data, start, end);
}

/** Cuts a stream into frames. A frame is copied only if it spans chunks. */
export class FrameReader {
  readonly frame = new Frame();
  private readonly chunks = new Ring<Buffer>();
  /** A view of `frame.data`. Buffer's own methods read a double a byte at a time. */
  private view: DataView = new DataView(new ArrayBuffer(0));
  private at = 0;
  private unread = 0;

  push(chunk: Buffer): void {
    this.chunks.push(chunk);
    this.unread += chunk.length;
  }

  /** Moves `frame` on to the next, and returns whether there was a whole one. */
  next(): boolean {
    if (this.unread < HEADER_BYTES) return false;
    const length = this.lengthOfNext();
    if (length < HEADER_BYTES) throw new Error('a frame is shorter than its header');
    if (this.unread < length) return false;
    const { frame } = this;
    let data = this.chunks.at(0)!;
    let { at } = this;
    if (at + length <= data.length) this.skip(length);
    else [data, at] = [this.gather(length), 0];
    if (data !== frame.data) this.view = new DataView(data.buffer, data.byteOffset, data.length);
    const { view } = this;
    frame.type = data[at + 4]!;
    frame.a = view.getFloat64(at + 5, true);
    frame.b = view.getFloat64(at + 13, true);
    frame.c = view.getFloat64(at + 21, true);
    frame.data = data;
    frame.start = at + HEADER_BYTES;
    frame.end = at + length;
    return true;
  }

  private lengthOfNext(): number {
    const { chunks, at } = this;
    const first = chunks.at(0)!;
    if (at + 4 <= first.length) return first.readUInt32LE(at);
    const following = [1, 2, 3].flatMap((index) => chunks.at(index) ?? []);
    return Buffer.concat([first.subarray(at), ...following], 4).readUInt32LE();
  }

  private gather(length: number): Buffer {
    const whole = Buffer.allocUnsafe(length);
    for (let filled = 0; filled < length; ) {
      const copied = this.chunks.at(0)!.copy(whole, filled, this.at);
      filled += copied;
      this.skip(copied);
    }
    return whole;
  }

  private skip(size: number): void {
    this.unread -= size;
    this.at += size;
    if (this.at < this.chunks.at(0)!.length) return;
    this.chunks.shift();
    this.at = 0;
  }
}
