import { Ring } from '../../collections/ring.js';

/** After this long a body is overdue, so that a client which never sends it stops no other. */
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
  /** The bytes of overdue bodies. They may all still come at once, and take no memory until then. */
  private overdue = 0;
  private readonly waiting = new Ring<{ readonly size: number; start(): void }>();

  /** One body that is not overdue always has room, however large it is. */
  hasRoomFor(size: number): boolean {
    const room = (this.headroom - this.overdue) * SHARE_OF_HEADROOM;
    return this.reserved === 0 || this.reserved + size <= room;
  }

  /** Counts a body, until the returned function is called. */
  reserve(size: number): () => void {
    let countedIn: 'reserved' | 'overdue' | undefined = 'reserved';
    const moveTo = (count: typeof countedIn): void => {
      clearTimeout(timer);
      if (countedIn) this[countedIn] -= size;
      if (count) this[count] += size;
      countedIn = count;
      this.startWaiting();
    };
    const timer = setTimeout(moveTo, RESERVATION_MS, 'overdue').unref();
    this.reserved += size;
    return () => moveTo(undefined);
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
