import { type Outbox, Ring } from 'warrenmq';

/** Each of these may bring a large message, whatever the client has left unread meanwhile. */
const MAX_RUNNING = 4;

/** Runs the `basic.get` requests of a connection only as fast as the client reads their answers. */
export class GetLimiter {
  private running = 0;
  private disconnected = false;
  private readonly waiting = new Ring<() => void>();

  constructor(private readonly outbox: Pick<Outbox, 'congested'>) {}

  async run(get: () => Promise<void>): Promise<void> {
    if (this.disconnected) return;
    if (this.hasRoom) this.running++;
    else await new Promise<void>((start) => this.waiting.push(start));
    try {
      if (!this.disconnected) await get();
    } finally {
      this.running--;
      this.startWaiting();
    }
  }

  /** Call it when the outbox has drained, and before consumers can fill that again. */
  startWaiting(): void {
    while (this.waiting.length > 0 && (this.hasRoom || this.disconnected)) {
      this.running++;
      this.waiting.shift()!();
    }
  }

  /** Nobody is left to read an answer, so no more messages are fetched. */
  disconnect(): void {
    this.disconnected = true;
    this.startWaiting();
  }

  private get hasRoom(): boolean {
    return this.running < MAX_RUNNING && !this.outbox.congested;
  }
}
