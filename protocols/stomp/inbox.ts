import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Frame } from './frame.js';
import { FrameParser, HEAD_LIMIT } from './frame-parser.js';

/** The milliseconds of work for one client after which the others get a turn. */
const SLICE = 5;

export interface InboxEvents {
  /** The next frame waits for the promise, if there is one. */
  frame(frame: Frame): undefined | Promise<void>;
  /** A frame could not be parsed, or its handling has failed. */
  failed(error: unknown, frame?: Frame): void;
  /** Every whole frame so far has been handled. No more is read until the promise, if any. */
  caughtUp(): undefined | Promise<void>;
  /** The client has stopped sending, and all that it sent has been handled. */
  ended(): void;
}

/** Hands over a stream's frames one at a time, and stops reading while one of them waits. */
export class Inbox {
  readonly parser = new FrameParser(HEAD_LIMIT);
  private waiting = false;
  private exhausted = false;
  private stopped = false;

  constructor(
    private readonly stream: Duplex,
    private readonly events: InboxEvents,
  ) {
    // A client may send its frames and close its side at once, and still gets its receipts.
    stream.allowHalfOpen = true;
    const exhaust = (): void => {
      this.exhausted = true;
      this.drain();
    };
    stream.on('end', exhaust).on('close', exhaust);
    stream.on('data', (chunk: Buffer) => {
      if (this.stopped) return;
      this.parser.push(chunk);
      this.drain();
    });
  }

  /** Ignores whatever else comes. */
  stop(): void {
    this.stopped = true;
  }

  private drain(): void {
    const restAt = performance.now() + SLICE;
    while (!this.waiting && !this.stopped) {
      let frame: Frame | undefined;
      try {
        frame = this.parser.next();
        if (!frame) break;
        this.waitIf(this.events.frame(frame), frame);
      } catch (error) {
        this.events.failed(error, frame);
      }
      if (!this.waiting && performance.now() > restAt) this.waitIf(nextTurn());
    }
    if (this.waiting || this.stopped) return;
    if (this.exhausted) this.events.ended();
    else this.waitIf(this.events.caughtUp());
  }

  private waitIf(pending: Promise<void> | undefined, frame?: Frame): void {
    if (!pending) return;
    this.waiting = true;
    this.stream.pause();
    void pending
      .catch((error) => this.stopped || this.events.failed(error, frame))
      .then(() => {
        this.waiting = false;
        this.stream.resume();
        this.drain();
      });
  }
}
