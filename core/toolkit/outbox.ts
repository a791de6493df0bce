import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { copyBytes, viewOf } from '../collections/bytes.js';

const SMALL = 4 * 1024;
const LARGE = 128 * 1024;
/** A run of bytes this long is handed to the stream as it is, and not copied. */
const UNCOPIED = 16 * 1024;
/** The most that one client may leave unread. */
const HIGH_WATER = 1024 * 1024;
/**
 * The most that it is sent in one turn of the event loop. A socket can bring in 2 MiB in a turn,
 * and what cannot leave in the same one takes the long way, through its queue's backlog.
 */
const MOST_PER_TURN = 4 * 1024 * 1024;
const MOST_SPARE = 64;
/** How long a client that is hung up on gets to read what it was sent. */
const LINGER = 3000;
const NOTHING = Buffer.alloc(0);

const spare: Record<number, Buffer[]> = { [SMALL]: [], [LARGE]: [] };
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
  buffer: Buffer = NOTHING;
  /** A view of `buffer`, for writing numbers. */
  view = viewOf(NOTHING);
  /** Whether to hold back deliveries, until `drained` is called. */
  congested = false;
  private flushed = 0;
  private used = 0;
  private parts: Buffer[] = [];
  private thisTurn = 0;
  /** What the stream held when it was last asked, and what has been added since. */
  private unread = 0;
  /** Writes that the stream has yet to report as done. */
  private writing = 0;
  private busy = false;
  private scheduled = false;

  /** `beforeFlush` runs at the end of a turn, to add what is best said once, such as a confirm. */
  constructor(
    private readonly stream: Duplex,
    private readonly events: { drained(): void; beforeFlush?(): void },
  ) {}

  /** Makes room for `size` bytes, which the caller writes at the returned offset of `buffer`. */
  reserve(size: number): number {
    if (this.used + size > this.buffer.length) this.renew(size);
    this.count(size);
    this.used += size;
    return this.used - size;
  }

  /** Sends `source[start, end)`, which must not change afterwards. */
  write(source: Buffer, start = 0, end = source.length): void {
    if (end - start < UNCOPIED) {
      const at = this.reserve(end - start);
      copyBytes(source, start, end, this.buffer, at);
      return;
    }
    this.cut();
    this.parts.push(source.subarray(start, end));
    // These bytes take little time. Counted in full, large messages would leave more slowly than
    // a socket brings them in, and wait long enough to burden the garbage collector.
    this.count((end - start) >>> 2);
    // The client can start on them, while they are still in the processor's cache.
    if (this.unread >= LARGE && this.stream.writableLength === 0) this.flush();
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
    const timer = setTimeout(() => stream.destroy(), LINGER).unref();
    stream.once('close', () => clearTimeout(timer));
  }

  /** @internal */
  endTurn(): void {
    this.events.beforeFlush?.();
    this.scheduled = false;
    // Behind a client that does not read, each turn's few bytes would pin a buffer of their own.
    if (this.writing > 0 && this.stream.writableLength > 0) return;
    this.flush();
    this.busy = this.thisTurn > SMALL;
    this.thisTurn = 0;
    this.reconsider();
  }

  private count(size: number): void {
    this.thisTurn += size;
    this.unread += size;
    if (this.unread >= HIGH_WATER || this.thisTurn >= MOST_PER_TURN) this.congested = true;
    if (!this.scheduled) this.schedule();
  }

  private cut(): void {
    if (this.used > this.flushed) this.parts.push(this.buffer.subarray(this.flushed, this.used));
    this.flushed = this.used;
  }

  private renew(size: number): void {
    // A full buffer leaves at once, so that the client can work while the next one is filled.
    if (this.buffer.length >= LARGE) this.flush();
    else this.cut();
    const kind = this.busy || this.thisTurn + size > SMALL ? LARGE : SMALL;
    const reused = size <= kind ? spare[kind]?.pop() : undefined;
    this.buffer = reused ?? Buffer.allocUnsafeSlow(Math.max(kind, size));
    this.view = viewOf(this.buffer);
    this.flushed = this.used = 0;
  }

  private flush(): void {
    this.cut();
    const { stream, parts, buffer } = this;
    this.parts = [];
    this.buffer = NOTHING;
    this.view = viewOf(NOTHING);
    this.flushed = this.used = 0;
    if (parts.length === 0 || !stream.writable) return;
    const last = parts.pop()!;
    stream.cork();
    for (const part of parts) stream.write(part);
    this.writing++;
    stream.write(last, this.written);
    stream.uncork();
    this.unread = stream.writableLength;
    // A socket that has taken everything is done with the buffer. Another stream may have kept it.
    if (this.unread > 0 || !(stream instanceof Socket)) return;
    const pool = spare[buffer.length];
    if (pool && pool.length < MOST_SPARE) pool.push(buffer);
  }

  private readonly written = (): void => {
    this.writing--;
    if (this.thisTurn > 0) this.schedule();
    this.reconsider();
  };

  private reconsider(): void {
    if (this.scheduled) return;
    this.unread = this.stream.writableLength;
    if (!this.congested || !this.stream.writable) return;
    if (this.unread >= HIGH_WATER / 2) return;
    this.congested = false;
    this.events.drained();
  }
}
