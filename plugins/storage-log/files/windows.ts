import type { File } from './disk.js';

/** How much is read at a time. */
export const WINDOW_SIZE = 1024 * 1024;
/** A window may end within a record, so the next one starts this much earlier. */
const OVERLAP = 32 * 1024;

/**
 * Two buffers that are used in turn: one is filled while the other is processed. Fresh ones would
 * cost page faults and garbage collections.
 */
export class DoubleBuffer {
  private readonly buffers = [Buffer.alloc(0), Buffer.alloc(0)];
  private turn = 0;

  next(length: number): Buffer {
    const { buffers } = this;
    this.turn = 1 - this.turn;
    if (buffers[this.turn]!.length < length) {
      buffers[this.turn] = Buffer.allocUnsafeSlow(length + (length >>> 4));
    }
    return buffers[this.turn]!.subarray(0, length);
  }
}

/** Reads the first `size` bytes of a file a window at a time, with read-ahead. */
export class WindowReader {
  private readonly buffers = new DoubleBuffer();
  private ahead: { readonly start: number; readonly bytes: Promise<Buffer> } | undefined;

  constructor(
    private readonly file: File,
    private readonly size: number,
  ) {}

  /** About one window of bytes, and at least `minLength`. They are valid until the next call. */
  async from(offset: number, minLength: number): Promise<Buffer> {
    const { ahead } = this;
    const prefetched = await ahead?.bytes;
    let data =
      ahead && offset >= ahead.start ? prefetched?.subarray(offset - ahead.start) : undefined;
    if (!data || data.length < minLength)
      data = await this.read(offset, Math.max(WINDOW_SIZE, minLength));
    const end = offset + data.length;
    const start = end - OVERLAP;
    this.ahead = end < this.size ? { start, bytes: this.read(start, WINDOW_SIZE) } : undefined;
    // A failure is for the next call to report, if there is one.
    this.ahead?.bytes.catch(() => {});
    return data;
  }

  private async read(offset: number, length: number): Promise<Buffer> {
    const bytes = this.buffers.next(Math.min(length, this.size - offset));
    await this.file.read(bytes, offset);
    return bytes;
  }
}
