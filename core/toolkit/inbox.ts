import type { Duplex } from 'node:stream';
import { Deferred } from '../collections/deferred.js';

/** How long one client's frames may keep the event loop from the other clients. */
const SLICE_MS = 5;
/** Reading the time costs as much as a small frame, so it is read once in this many bytes. */
const BYTES_PER_TIME_CHECK = 2048;

// Reading is synchronous, so all inboxes can share these.
let sliceEndsAt = 0;
let uncheckedBytes = 0;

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
      this.drain();
    });
  }

  /** Whether the reader must leave its next frame for later. It stays true after `stop`. */
  get paused(): boolean {
    return this.pauses > 0;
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
    if (!this.paused && performance.now() > sliceEndsAt) setImmediate(this.pause());
  }

  /** Discards whatever else arrives. The reader is not called again. */
  stop(): void {
    this.stopped = true;
    this.pauses++;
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
    sliceEndsAt = performance.now() + SLICE_MS;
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
