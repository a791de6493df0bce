import { type Message, type Outbox, Ring } from 'warrenmq';

/** The types of frame, each with what its three numbers and its payload are. */
export const Type = {
  /** The version of the catalog that later frames rely on, and that which the sender has applied. */
  version: 0,
  /** The number of the call; the question and its input, as JSON. */
  call: 1,
  /** The number of the call, and 1 for an error; the answer or the error. */
  reply: 2,
  /** The address of the queue or exchange that the following messages are for. */
  select: 3,
  /** The number of the receipt or 0, and the hops so far; a message, or none for the last again. */
  enqueue: 4,
  /** The first of a run of receipts, and their count; the error, if they are refused. */
  confirm: 5,
  /** The bytes of messages that have been enqueued so far, for which there is room again. */
  taken: 6,
  /** The consumer, the token, and 1 if it is redelivered; the message. */
  deliver: 7,
  /** The token, and the outcome. */
  settle: 8,
  /** The consumer, and the messages and bytes that it may have been sent in all. */
  credit: 9,
  /** The consumer; the error that has ended it. */
  cancelled: 10,
  /** The consumer, and what it is to its queue. */
  activity: 11,
} as const;

// A frame is its length (4 bytes), its type (1), three numbers (8 each) and a payload.
const HEADER = 29;

/** A frame that has arrived. The same object serves for each. */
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
): void {
  const isText = typeof payload === 'string';
  const data = isText ? Buffer.from(payload) : payload?.data;
  const start = isText ? 0 : (payload?.start ?? 0);
  const end = isText ? data!.length : (payload?.end ?? 0);
  const at = outbox.reserve(HEADER);
  const { buffer } = outbox;
  buffer.writeUInt32LE(HEADER + end - start, at);
  buffer[at + 4] = type;
  buffer.writeDoubleLE(a, at + 5);
  buffer.writeDoubleLE(b, at + 13);
  buffer.writeDoubleLE(c, at + 21);
  if (data) outbox.write(data, start, end);
}

/** Cuts a stream into frames. Only one that spans chunks is copied. */
export class FrameReader {
  readonly frame = new Frame();
  private readonly chunks = new Ring<Buffer>();
  private at = 0;
  private unread = 0;

  push(chunk: Buffer): void {
    this.chunks.push(chunk);
    this.unread += chunk.length;
  }

  /** Moves `frame` on to the next, and returns whether there was a whole one. */
  next(): boolean {
    if (this.unread < HEADER) return false;
    const length = this.lengthOfNext();
    if (length < HEADER) throw new Error('a frame is shorter than its header');
    if (this.unread < length) return false;
    const { frame } = this;
    let data = this.chunks.at(0)!;
    let { at } = this;
    if (at + length <= data.length) this.skip(length);
    else [data, at] = [this.gather(length), 0];
    frame.type = data[at + 4]!;
    frame.a = data.readDoubleLE(at + 5);
    frame.b = data.readDoubleLE(at + 13);
    frame.c = data.readDoubleLE(at + 21);
    frame.data = data;
    frame.start = at + HEADER;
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
