import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Framer, LARGEST_CONTROL } from '../wire/framer.js';

/** The milliseconds of work for one client after which the others get a turn. */
const SLICE = 5;
/** Reading the time costs as much as a small packet, so it is done after this many bytes. */
const STRIDE = 2048;

export interface InboxEvents {
  /** Once it is false, whatever else comes is ignored. */
  readonly open: boolean;
  /** The next packet waits for the promise, if there is one. */
  packet(packet: Framer): Promise<unknown> | undefined;
  /** Every whole packet so far has been handled. No more is read until the promise, if any. */
  caughtUp(): Promise<unknown> | undefined;
  /** Reading has stopped until a promise settles. */
  paused(): void;
  fail(error: unknown): void;
  /** The client has stopped sending, and all that it sent has been handled. */
  close(): void;
}

/** Hands over a stream's packets one at a time, and stops reading while one of them waits. */
export class Inbox {
  readonly framer = new Framer(LARGEST_CONTROL);
  private waiting = false;
  private exhausted = false;

  constructor(
    private readonly stream: Duplex,
    private readonly events: InboxEvents,
  ) {
    stream.on('data', (chunk: Buffer) => {
      if (!events.open) return;
      this.framer.push(chunk);
      this.drain();
    });
  }

  /** No more is to come. */
  exhaust(): void {
    this.exhausted = true;
    this.drain();
  }

  private drain(): void {
    const { framer, events } = this;
    const restAt = performance.now() + SLICE;
    let checkAt = framer.pending - STRIDE;
    try {
      while (events.open && !this.waiting && framer.next()) {
        this.waitIf(events.packet(framer));
        if (this.waiting || framer.pending > checkAt) continue;
        checkAt = framer.pending - STRIDE;
        if (performance.now() > restAt) this.waitIf(nextTurn());
      }
    } catch (error) {
      events.fail(error);
    }
    if (!events.open || this.waiting) return;
    if (this.exhausted) events.close();
    else this.waitIf(events.caughtUp());
  }

  private waitIf(work: Promise<unknown> | undefined): void {
    if (!work) return;
    this.waiting = true;
    this.stream.pause();
    this.events.paused();
    const proceed = (): void => {
      this.waiting = false;
      this.stream.resume();
      this.drain();
    };
    work.then(proceed, (error) => this.events.fail(error));
  }
}
