import type { Duplex } from 'node:stream';

type Reason = 'handshake' | 'backlog' | 'unread' | 'turn';

/** The size of Node's reads. One that is full suggests that more is waiting. */
const FULL_CHUNK = 64 * 1024;
/** After this many frames that were pulled, other clients get a turn. */
const PULLS_PER_TURN = 8;

interface Reader {
  /** Returns how far it got. */
  read(chunk: Buffer): number;
  /** May fetch the rest of a frame by itself, and then returns the bytes that follow it. */
  pull(): Buffer | undefined;
  /** All that the client sent has been read. */
  ended(): void;
}

/** Feeds a stream to a reader that can stop in the middle of a chunk. TCP does the rest. */
export class Intake {
  paused = false;
  /** Set by each chunk, for the heartbeat to clear. */
  active = false;
  private readonly reasons = new Set<Reason>();
  private rest: Buffer | undefined;
  private over = false;
  private pulls = 0;

  constructor(
    private readonly stream: Duplex,
    private readonly reader: Reader,
  ) {
    stream.on('data', (chunk: Buffer) => {
      this.active = true;
      this.feed(this.rest ? Buffer.concat([this.rest, chunk]) : chunk);
      if (chunk.length === FULL_CHUNK) this.pull();
    });
    stream.once('close', () => {
      this.over = true;
      if (!this.rest) reader.ended();
    });
  }

  hold(reason: Reason, held: boolean): void {
    if (held) this.reasons.add(reason);
    else this.reasons.delete(reason);
    if (this.paused === this.reasons.size > 0) return;
    this.paused = !this.paused;
    if (this.paused) this.stream.pause();
    else {
      this.stream.resume();
      queueMicrotask(() => this.rest && this.feed(this.rest));
    }
  }

  private pull(): void {
    while (!this.paused && !this.rest) {
      const next = this.reader.pull();
      if (!next) return;
      this.feed(next);
      if (++this.pulls % PULLS_PER_TURN !== 0) continue;
      this.hold('turn', true);
      setImmediate(() => this.hold('turn', false));
    }
  }

  private feed(chunk: Buffer): void {
    const reached = this.reader.read(chunk);
    this.rest = reached < chunk.length ? chunk.subarray(reached) : undefined;
    if (this.over && !this.rest) this.reader.ended();
  }
}
