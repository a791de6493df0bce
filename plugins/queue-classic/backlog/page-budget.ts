/** What a `PageBudget` asks of a tail. */
interface Unloadable {
  /** It must release the tail. */
  unload(): void;
}

/** Bounds the memory of the pages that the queues of a node could load again from their ledgers. */
export class PageBudget {
  used = 0;
  /** The bytes of each tail's pages. The tail that made a page longest ago comes first. */
  private readonly tails = new Map<Unloadable, number>();

  constructor(private readonly limit: number) {}

  /** A tail has made a page, and has this many bytes in all. Others are unloaded to make room. */
  charge(tail: Unloadable, bytes: number): void {
    this.release(tail);
    for (const oldest of this.tails.keys()) {
      if (this.used + bytes <= this.limit) break;
      oldest.unload();
    }
    this.tails.set(tail, bytes);
    this.used += bytes;
  }

  release(tail: Unloadable): void {
    this.used -= this.tails.get(tail) ?? 0;
    this.tails.delete(tail);
  }
}
