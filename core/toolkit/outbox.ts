import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { copyBytes, viewOf } from '../collections/bytes.js';

// The two sizes of buffer. A busy client gets the large one.
const SMALL_BUFFER = 4 * 1024;
const LARGE_BUFFER = 128 * 1024;
/** A run of bytes this long is handed to the stream as it is, and not copied. */
const MIN_UNCOPIED_BYTES = 16 * 1024;
/** A client that leaves this many bytes unread is congested. */
const HIGH_WATER_BYTES = 1024 * 1024;
/**
 * So is one that is sent this much in one turn of the event loop. A publisher's socket can bring in
 * 2 MiB in a turn, and what cannot leave in that turn takes the slower way through the backlog.
 */
const MAX_BYTES_PER_TURN = 4 * 1024 * 1024;
const MAX_POOLED_BUFFERS = 64;
/** How long a client gets to read what it was sent, after `end`. */
const CLOSE_TIMEOUT_MS = 3000;
const EMPTY = Buffer.alloc(0);

const pools: Record<number, Buffer[]> = { [SMALL_BUFFER]: [], [LARGE_BUFFER]: [] };
let due: Outbox[] = [];

function flushDue(): void {
  const outboxes = due;
  due = [];
  for (const outbox of outboxes) outbox.endTurn();
}

/**
 * Gathers what a protocol sends to one client into one write for each turn of the event loop.
 * An idle outbox holds no buffer.
 */
export class Outbox {
  /** Where to put the bytes that `reserve` has made room for. */
  buffer: Buffer = EMPTY;
  /** A view of `buffer`, for writing numbers. */
  view = viewOf(EMPTY);
  /** Whether to hold back deliveries, until `drained` is called. */
  congested = false;
  private partStart = 0;
  private used = 0;
  private parts: Buffer[] = [];
  private bytesThisTurn = 0;
  /** The stream's `writableLength` when it was last read, plus what has been added since. */
  private unread = 0;
  /** Writes that the stream has yet to report as done. */
  private pendingWrites = 0;
  /** Whether the last turn needed more than a small buffer. */
  private busy = false;
  private scheduled = false;

  /** `beforeFlush` runs at the end of a turn, to add what is batched, such as confirms. */
  constructor(
    private readonly stream: Duplex,
    private readonly events: { drained(): void; beforeFlush?(): void },
  ) {}

  /** Makes room for `size` bytes, which the caller writes at the returned offset of `buffer`. */
  reserve(size: number): number {
    if (this.used + size > this.buffer.length) this.nextBuffer(size);
    this.count(size);
    this.used += size;
    return this.used - size;
  }

  /** Sends `source[start, end)`, which must not change afterwards. */
  write(source: Buffer, start = 0, end = source.length): void {
    if (end - start < MIN_UNCOPIED_BYTES) {
      const at = this.reserve(end - start);
      copyBytes(source, start, end, this.buffer, at);
      return;
    }
    this.endPart();
    this.parts.push(source.subarray(start, end));
    // Uncopied bytes are cheap, so they count a quarter. Counted in full, large messages would
    // leave more slowly than they arrive, and wait long enough to burden the garbage collector.
    this.count((end - start) >>> 2);
    // The client can start on them, while they are still in the processor's cache.
    if (this.unread >= LARGE_BUFFER && this.stream.writableLength === 0) this.flush();
  }

  /** Asks for `beforeFlush` to be called at the end of this turn. */
  schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    if (due.push(this) === 1) setImmediate(flushDue);
  }

  /** Sends what is left, and hangs up. */
  end(): void {
    const { stream } = this;
    this.events.beforeFlush?.();
    this.flush();
    this.congested = true;
    if (stream.destroyed || stream.writableEnded) return;
    // Closing with unread input would reset the connection, and the client could miss the reason.
    stream.end().resume();
    const timer = setTimeout(() => stream.destroy(), CLOSE_TIMEOUT_MS).unref();
    stream.once('close', () => clearTimeout(timer));
  }

  /** @internal */
  endTurn(): void {
    this.events.beforeFlush?.();
    this.scheduled = false;
    // While the client does not read, keep filling this buffer. Otherwise each turn's few bytes
    // would hold a buffer of their own.
    if (this.pendingWrites > 0 && this.stream.writableLength > 0) return;
    this.flush();
    this.busy = this.bytesThisTurn > SMALL_BUFFER;
    this.bytesThisTurn = 0;
    this.checkDrained();
  }

  private count(size: number): void {
    this.bytesThisTurn += size;
    this.unread += size;
    if (this.unread >= HIGH_WATER_BYTES || this.bytesThisTurn >= MAX_BYTES_PER_TURN)
      this.congested = true;
    if (!this.scheduled) this.schedule();
  }

  private endPart(): void {
    if (this.used > this.partStart)
      this.parts.push(this.buffer.subarray(this.partStart, this.used));
    this.partStart = this.used;
  }

  private nextBuffer(size: number): void {
    // A full buffer leaves at once, so that the client can work while the next one is filled.
    if (this.buffer.length >= LARGE_BUFFER) this.flush();
    else this.endPart();
    const capacity =
      this.busy || this.bytesThisTurn + size > SMALL_BUFFER ? LARGE_BUFFER : SMALL_BUFFER;
    const reused = size <= capacity ? pools[capacity]?.pop() : undefined;
    this.buffer = reused ?? Buffer.allocUnsafeSlow(Math.max(capacity, size));
    this.view = viewOf(this.buffer);
    this.partStart = this.used = 0;
  }

  private flush(): void {
    this.endPart();
    const { stream, parts, buffer } = this;
    this.parts = [];
    this.buffer = EMPTY;
    this.view = viewOf(EMPTY);
    this.partStart = this.used = 0;
    if (parts.length === 0 || !stream.writable) return;
    const last = parts.pop()!;
    stream.cork();
    for (const part of parts) stream.write(part);
    this.pendingWrites++;
    stream.write(last, this.written);
    stream.uncork();
    this.unread = stream.writableLength;
    // A socket that has taken everything is done with the buffer. Another stream may have kept it.
    if (this.unread > 0 || !(stream instanceof Socket)) return;
    const pool = pools[buffer.length];
    if (pool && pool.length < MAX_POOLED_BUFFERS) pool.push(buffer);
  }

  private readonly written = (): void => {
    this.pendingWrites--;
    if (this.bytesThisTurn > 0) this.schedule();
    this.checkDrained();
  };

  private checkDrained(): void {
    if (this.scheduled) return;
    this.unread = this.stream.writableLength;
    if (!this.congested || !this.stream.writable) return;
    if (this.unread >= HIGH_WATER_BYTES / 2) return;
    this.congested = false;
    this.events.drained();
  }
}
