const SLAB_SIZE = 32 * 1024;

/** Allocates space for messages as offsets into shared buffers, to avoid a `Buffer` for each. */
export class Slab {
  private shared = Buffer.alloc(0);
  private used = 0;
  /** The buffer that holds the space most recently taken. */
  buffer = this.shared;

  /** Takes `size` bytes of `buffer`, which the caller must fill, and returns their offset. */
  take(size: number): number {
    if (size > SLAB_SIZE / 4) {
      this.buffer = Buffer.allocUnsafeSlow(size);
      return 0;
    }
    if (this.used + size > this.shared.length) {
      this.shared = Buffer.allocUnsafeSlow(SLAB_SIZE);
      this.used = 0;
    }
    this.buffer = this.shared;
    this.used += size;
    return this.used - size;
  }
}
