import type { Duplex } from 'node:stream';

type Reason = 'handshake' | 'backlog' | 'unread';

/** Feeds a stream to a reader that can stop in the middle of a chunk. TCP does the rest. */
export class Intake {
  paused = false;
  /** Set by each chunk, for the heartbeat to clear. */
  active = false;
  private readonly reasons = new Set<Reason>();
  private rest: Buffer | undefined;
  private over = false;

  /** `read` returns how far it got. `ended` is called once all that the client sent has been read. */
  constructor(
    private readonly stream: Duplex,
    private readonly read: (chunk: Buffer) => number,
    private readonly ended: () => void,
  ) {
    stream.on('data', (chunk: Buffer) => {
      this.active = true;
      this.feed(this.rest ? Buffer.concat([this.rest, chunk]) : chunk);
    });
    stream.once('close', () => {
      this.over = true;
      if (!this.rest) ended();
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

  private feed(chunk: Buffer): void {
    const reached = this.read(chunk);
    this.rest = reached < chunk.length ? chunk.subarray(reached) : undefined;
    if (this.over && !this.rest) this.ended();
  }
}
