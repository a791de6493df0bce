import { Ring } from '../../collections/ring.js';

/** A body counts for this long at most, so that a client which never sends it stops no other. */
const RESERVATION_MS = 500;
/** A body is copied on its way to the storage, and memory is freed only some time later. */
const SHARE_OF_HEADROOM = 1 / 4;

/**
 * The large bodies that clients have been allowed to send. A body that has begun passes a memory
 * alarm, so no more may begin at once than there is memory for.
 */
export class ArrivingBodies {
  /** The bytes that were left below the memory alarm's mark, when it was last checked. */
  headroom = Infinity;
  private reserved = 0;
  private readonly waiting = new Ring<{ readonly size: number; start(): void }>();

  /** One body always has room, however large it is. */
  hasRoomFor(size: number): boolean {
    return this.reserved === 0 || this.reserved + size <= this.headroom * SHARE_OF_HEADROOM;
  }

  /** Counts a body, until the returned function is called. */
  reserve(size: number): () => void {
    let counted = size;
    const release = (): void => {
      clearTimeout(timer);
      this.reserved -= counted;
      counted = 0;
      this.startWaiting();
    };
    const timer = setTimeout(release, RESERVATION_MS).unref();
    this.reserved += size;
    return release;
  }

  /** Like `reserve`, but it first waits for room, in order of arrival. */
  reserveInTurn(size: number): Promise<() => void> {
    return new Promise((resolve) => {
      this.waiting.push({ size, start: () => resolve(this.reserve(size)) });
      this.startWaiting();
    });
  }

  private startWaiting(): void {
    const { waiting } = this;
    while (waiting.length > 0 && this.hasRoomFor(waiting.at(0)!.size)) waiting.shift()!.start();
  }
}
