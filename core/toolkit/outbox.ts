import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { copyBytes, viewOf } from '../collections/bytes.js';
import type { Memory } from '../contracts/index.js';

// The sizes of buffer. A busy client gets the large one, or the medium one if memory is short.
const SMALL_BUFFER = 4 * 1024;
const MEDIUM_BUFFER = 8 * 1024;
const LARGE_BUFFER = 128 * 1024;
/** A run of bytes this long is handed to the stream as it is, and not copied. */
const MIN_UNCOPIED_BYTES = 16 * 1024;
/** A client that leaves this many bytes unread is congested. */
const HIGH_WATER_BYTES = 1024 * 1024;
/** The same while memory is short. The socket's own buffer still keeps the client busy. */
const MIN_HIGH_WATER_BYTES = 16 * 1024;
/**
 * A client that is sent this much in one turn of the event loop is congested too. A publisher can
 * bring in megabytes in one, and what cannot leave then takes the slower way through the backlog.
 */
const MAX_BYTES_PER_TURN = 4 * 1024 * 1024;
/** Memory is short while all outboxes together hold this much. */
const MAX_TOTAL_BYTES = 32 * 1024 * 1024;
/** The same for a client that is known to read, so that those who do not cannot slow it down. */
const MAX_TOTAL_BYTES_FOR_READERS = 48 * 1024 * 1024;
/** Sockets take a few megabytes unread. A client that has taken more than this does read. */
const MIN_READER_BYTES = 8 * 1024 * 1024;
/** The replies that may be added for a congested client, normally and while memory is short. */
const MAX_REPLY_BYTES = 24 * 1024 * 1024;
const MIN_REPLY_BYTES = 64 * 1024;
const MAX_UNTIMED_OUTBOXES = 64;
const FLUSH_SLICE_MS = 20;
const MAX_POOLED_BUFFERS = 64;
/** How long a client gets to read what it was sent, after `end`. */
const CLOSE_TIMEOUT_MS = 3000;
const EMPTY = Buffer.alloc(0);

const pools: Record<number, Buffer[]> = {
  [SMALL_BUFFER]: [],
  [MEDIUM_BUFFER]: [],
  [LARGE_BUFFER]: [],
};
let due: Outbox[] = [];
/** What all outboxes of the process hold, those that were given no budget included. */
let totalBytes = 0;

function recycle(buffer: Buffer): void {
  const pool = pools[buffer.length];
  if (pool && pool.length < MAX_POOLED_BUFFERS) pool.push(buffer);
}

/**
 * Writes to many clients can take long. So once time is up, those with much to send wait for the next
 * turn of the event loop, where they come first.
 */
function flushDue(): void {
  const outboxes = due;
  const endsAt = outboxes.length > MAX_UNTIMED_OUTBOXES ? performance.now() + FLUSH_SLICE_MS : 0;
  due = [];
  for (const outbox of outboxes) {
    if (!endsAt || outbox.hasLittle || performance.now() < endsAt) outbox.endTurn();
    else if (due.push(outbox) === 1) setImmediate(flushDue);
  }
}

/**
 * Gathers what a protocol sends to one client into one write for each turn of the event loop.
 * An idle outbox holds no buffer, and each holds less when many clients do not read.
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
  private partBytes = 0;
  private bytesThisTurn = 0;
  private bytesFlushed = 0;
  /** Its part of `totalBytes`. */
  private heldBytes = 0;
  private highWater = HIGH_WATER_BYTES;
  /** What was unsent when `backedUp` first found the outbox congested. */
  private unsentBeforeReplies: number | undefined;
  private watchesClose = false;
  /** The stream's `writableLength` when it was last read, plus what has been added since. */
  private unread = 0;
  /** Writes that the stream has yet to report as done. */
  private pendingWrites = 0;
  /** Whether the last turn needed more than a small buffer. */
  private busy = false;
  private scheduled = false;

  /**
   * `beforeFlush` runs at the end of a turn, to add what is batched, such as confirms. Give
   * `ctx.memory` as `memory`, so that what the client leaves unread counts in the node's budget.
   */
  constructor(
    private readonly stream: Duplex,
    private readonly events: { drained(): void; beforeFlush?(): void },
    private readonly memory?: Pick<Memory, 'charge' | 'release' | 'exhausted'>,
  ) {}

  /**
   * Whether the client goes on asking for replies that it does not read. Check it after reading
   * requests and, if it is true, read no more until `drained`. Deliveries alone never make it true,
   * so a slow consumer's acknowledgements are still read.
   */
  get backedUp(): boolean {
    if (!this.congested || !this.stream.writable) return false;
    const { unsent } = this;
    this.unsentBeforeReplies ??= unsent;
    return unsent - this.unsentBeforeReplies > (this.short ? MIN_REPLY_BYTES : MAX_REPLY_BYTES);
  }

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
    this.partBytes += end - start;
    this.account();
    // Uncopied bytes are cheap, so they count a quarter. Counted in full, large messages would
    // leave more slowly than they arrive, and wait long enough to burden the garbage collector.
    const counted = (end - start) >>> 2;
    this.unread += counted;
    // The client can start on them, while they are still in the processor's cache.
    const worthSending = this.short || this.unread >= LARGE_BUFFER;
    if (worthSending && this.stream.writableLength === 0) this.flush();
    this.bytesThisTurn += counted;
    this.count(0);
  }

  /** Whether all but the last `laterBytes` have left, so that their sources may be changed. */
  hasSentAllBut(laterBytes: number): boolean {
    // Another kind of stream may keep what it has been given.
    return this.stream instanceof Socket && this.unsent <= laterBytes;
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

  /** @internal Whether this turn has added no more than some replies. */
  get hasLittle(): boolean {
    return this.bytesThisTurn < SMALL_BUFFER;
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

  private get unsent(): number {
    return this.stream.writableLength + this.partBytes + this.used - this.partStart;
  }

  /** Whether memory is short. */
  private get short(): boolean {
    return this.highWater === MIN_HIGH_WATER_BYTES;
  }

  /** Counts what the outbox holds now, and sets its high-water mark by what is left. */
  private account(): void {
    const { stream, memory } = this;
    const spare = this.buffer.length - this.partStart;
    const held = stream.destroyed ? 0 : stream.writableLength + this.partBytes + spare;
    const growth = held - this.heldBytes;
    this.heldBytes = held;
    totalBytes += growth;
    if (growth > 0) memory?.charge(growth);
    else memory?.release(-growth);
    const short =
      this.bytesFlushed - stream.writableLength > MIN_READER_BYTES
        ? totalBytes > MAX_TOTAL_BYTES_FOR_READERS
        : totalBytes > MAX_TOTAL_BYTES || memory?.exhausted;
    this.highWater = short ? MIN_HIGH_WATER_BYTES : HIGH_WATER_BYTES;
  }

  private count(size: number): void {
    this.bytesThisTurn += size;
    this.unread += size;
    if (this.unread >= this.highWater || this.bytesThisTurn >= MAX_BYTES_PER_TURN)
      this.congested = true;
    if (!this.scheduled) this.schedule();
  }

  private endPart(): void {
    if (this.used > this.partStart)
      this.parts.push(this.buffer.subarray(this.partStart, this.used));
    this.partBytes += this.used - this.partStart;
    this.partStart = this.used;
  }

  private nextBuffer(size: number): void {
    // A full buffer leaves at once, so that the client can work while the next one is filled.
    if (this.buffer.length > SMALL_BUFFER) this.flush();
    else this.endPart();
    this.account();
    const busyCapacity = this.short ? MEDIUM_BUFFER : LARGE_BUFFER;
    const capacity =
      this.busy || this.bytesThisTurn + size > SMALL_BUFFER ? busyCapacity : SMALL_BUFFER;
    const reused = size <= capacity ? pools[capacity]?.pop() : undefined;
    this.buffer = reused ?? Buffer.allocUnsafeSlow(Math.max(capacity, size));
    this.view = viewOf(this.buffer);
    this.partStart = this.used = 0;
    this.account();
  }

  private flush(): void {
    this.endPart();
    const { parts, buffer } = this;
    this.bytesFlushed += this.partBytes;
    this.parts = [];
    this.buffer = EMPTY;
    this.view = viewOf(EMPTY);
    this.partStart = this.used = this.partBytes = 0;
    if (parts.length > 0 && this.stream.writable) this.send(parts, buffer);
    this.account();
  }

  private send(parts: Buffer[], buffer: Buffer): void {
    const { stream } = this;
    const last = parts.pop()!;
    stream.cork();
    for (const part of parts) stream.write(part);
    this.pendingWrites++;
    // A TLS socket reports every write later, even one that has left at once.
    const deferred = 'encrypted' in stream && stream instanceof Socket;
    stream.write(last, deferred ? (error) => this.writtenOverTls(buffer, error) : this.written);
    stream.uncork();
    this.unread = stream.writableLength;
    if (this.unread > 0 && !this.watchesClose) {
      // Not every stream reports its pending writes when it closes.
      this.watchesClose = true;
      stream.once('close', () => this.account());
    }
    // A socket that has taken everything is done with the buffer. Another stream may have kept it.
    if (this.unread === 0 && !deferred && stream instanceof Socket) recycle(buffer);
  }

  private writtenOverTls(buffer: Buffer, error: unknown): void {
    if (!error) recycle(buffer);
    this.written();
  }

  private readonly written = (): void => {
    this.pendingWrites--;
    this.account();
    if (this.bytesThisTurn > 0) this.schedule();
    this.checkDrained();
  };

  private checkDrained(): void {
    if (this.scheduled) return;
    this.unread = this.stream.writableLength;
    if (!this.congested || !this.stream.writable) return;
    if (this.unread >= this.highWater / 2) return;
    this.unsentBeforeReplies = undefined;
    this.congested = false;
    this.events.drained();
  }
}
