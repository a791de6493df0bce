import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { Deferred } from '../collections/deferred.js';
import { ReadTurns } from './read-turns.js';

/** Reading the time costs as much as a small frame, so it is read once in this many bytes. */
const BYTES_PER_TIME_CHECK = 2048;
/** A larger chunk waits for a later turn of the event loop, if this one is full. */
const MAX_SMALL_CHUNK_BYTES = 4096;
/** How often a blocked client is checked for having hung up. */
const HANG_UP_CHECK_MS = 1000;
/**
 * Less than this is read from a blocked client, in case the end of its stream comes next. It is the
 * size of Node's reads, and after a full one there is usually more.
 */
const MAX_READ_AHEAD_BYTES = 64 * 1024;

// Reading is synchronous, so all inboxes can share these.
let uncheckedBytes = 0;
const turns = new ReadTurns();

/** The protocol's side of an `Inbox`. */
export interface InboxReader {
  /** Bytes have arrived. Keep them for `read`. */
  push(chunk: Buffer): void;
  /** Handle whole frames until there are no more, or until `inbox.paused` is true. */
  read(): void;
  /** Every whole frame so far has been handled, and the inbox waits for the client. */
  caughtUp?(): void;
  /** The inbox has stopped reading. Until `caughtUp`, the client's silence means nothing. */
  paused?(): void;
  /**
   * Send something that the client ignores, such as a heartbeat. While it is `blocked`, its hang-up
   * can be stuck behind its unread bytes, and then only a write shows that it has gone.
   */
  probe?(): void;
  /** `read` has thrown, or a promise given to `waitFor` has rejected. The inbox has stopped. */
  failed(error: unknown): void;
  /** The client has stopped sending, and all that it sent has been handled. */
  ended(): void;
}

/**
 * Reads a client's stream at the pace at which a protocol can handle it. While the inbox is paused
 * the stream is not read, so TCP slows the client down. The protocol keeps its own loop, which
 * saves a call through this class for each frame:
 *
 * ```ts
 * read(): void {
 *   while (!this.inbox.paused && this.parser.next()) {
 *     this.inbox.waitFor(this.handle(this.parser.frame));
 *     this.inbox.pace(this.parser.frame.size);
 *   }
 * }
 * ```
 */
export class Inbox {
  /** The pauses in force. `stop` adds one that never ends. */
  private pauses = 0;
  private stopped = false;
  private streamEnded = false;
  /** The turn in which the inbox last read. Its time runs on across chunks and promises. */
  private lastTurn = -1;
  private sliceEndsAt = 0;
  private hangUpCheck: NodeJS.Timeout | undefined;
  private readAheadBytes = 0;

  constructor(
    private readonly stream: Duplex,
    private readonly reader: InboxReader,
  ) {
    const end = (): void => {
      this.streamEnded = true;
      this.drain();
    };
    stream.on('end', end).on('close', end);
    stream.on('data', (chunk: Buffer) => {
      if (this.stopped) return;
      reader.push(chunk);
      if (chunk.length > MAX_SMALL_CHUNK_BYTES && turns.full) this.waitForTurn();
      this.drain();
    });
  }

  /** Whether the reader must leave its next frame for later. It stays true after `stop`. */
  get paused(): boolean {
    return this.pauses > 0;
  }

  /** Set it while an alarm blocks the client, so that the stream closes if the client hangs up. */
  get blocked(): boolean {
    return this.hangUpCheck !== undefined;
  }

  set blocked(blocked: boolean) {
    clearInterval(this.hangUpCheck);
    this.hangUpCheck = undefined;
    this.readAheadBytes = 0;
    if (!blocked || this.stream.destroyed) return;
    this.hangUpCheck = setInterval(() => this.checkForHangUp(), HANG_UP_CHECK_MS).unref();
  }

  /** Pauses until `work` is done. Without a promise it does nothing, and costs nothing. */
  waitFor(work: Promise<unknown> | undefined): void {
    if (!work) return;
    this.addPause();
    work.then(
      () => {
        this.removePause();
        this.drain();
      },
      (error) => this.fail(error),
    );
  }

  /**
   * Pauses until the returned function is called; further calls of it do nothing. Pauses may
   * overlap. Reading goes on in a microtask, so the reader is never entered twice.
   */
  pause(): () => void {
    const { promise, resolve } = new Deferred();
    this.waitFor(promise);
    return resolve;
  }

  /**
   * Call it from `read` after each frame, to pause for a turn of the event loop once this client
   * has had its share of time. Give the frame's size if small frames are always quick to handle.
   */
  pace(bytes = BYTES_PER_TIME_CHECK): void {
    uncheckedBytes += bytes;
    if (uncheckedBytes < BYTES_PER_TIME_CHECK) return;
    uncheckedBytes = 0;
    if (performance.now() > this.sliceEndsAt) this.waitForTurn();
  }

  /** Discards whatever else arrives. The reader is not called again. */
  stop(): void {
    this.stopped = true;
    this.pauses++;
  }

  /** A client is probed only if reading on cannot show the end of its stream. */
  private checkForHangUp(): void {
    const { stream } = this;
    if (stream.destroyed) this.blocked = false;
    if (!this.paused) return;
    const fits = this.readAheadBytes + stream.readableLength < MAX_READ_AHEAD_BYTES;
    if (fits) this.readAheadBytes += stream.read()?.length ?? 0;
    if (fits && !this.streamEnded && stream instanceof Socket) return;
    if (stream.writable && stream.writableLength === 0) this.reader.probe?.();
  }

  /** Starts the client's time in this turn, or pauses if it has used that up. */
  private startSlice(): void {
    if (this.lastTurn === turns.turn) {
      this.pace();
      return;
    }
    this.lastTurn = turns.turn;
    this.sliceEndsAt = turns.startSlice();
  }

  private waitForTurn(): void {
    if (!this.paused) turns.wait(this.pause());
  }

  private addPause(): void {
    if (this.pauses++ > 0) return;
    this.stream.pause();
    this.reader.paused?.();
  }

  private removePause(): void {
    if (--this.pauses === 0 || this.stopped) this.stream.resume();
  }

  private drain(): void {
    if (this.paused) return;
    this.startSlice();
    if (this.paused) return;
    try {
      this.reader.read();
    } catch (error) {
      this.fail(error);
    }
    if (this.paused) return;
    if (this.streamEnded) {
      this.stop();
      this.reader.ended();
    } else {
      this.reader.caughtUp?.();
    }
  }

  private fail(error: unknown): void {
    if (this.stopped) return;
    this.stop();
    this.reader.failed(error);
  }
}
