import type { File } from './disk.js';

/** How much is read, and worked through, before other work gets a turn. */
export const WINDOW = 1024 * 1024;
/** A window ends within a record, so the one that is read ahead starts this much earlier. */
const OVERLAP = 32 * 1024;

/**
 * Lends two buffers in turn, one to read into while the other is worked through. Fresh ones would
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

/** Goes through the first `size` bytes of a file, and reads on while its caller is at work. */
export class Windows {
  private readonly space = new DoubleBuffer();
  private ahead: { readonly start: number; readonly bytes: Promise<Buffer> } | undefined;

  constructor(
    private readonly file: File,
    private readonly size: number,
  ) {}

  /** The bytes from this offset on: about a window of them, and `least` at least. They are lent. */
  async from(offset: number, least: number): Promise<Buffer> {
    const { ahead } = this;
    const guessed = await ahead?.bytes;
    let data = ahead && offset >= ahead.start ? guessed?.subarray(offset - ahead.start) : undefined;
    if (!data || data.length < least) data = await this.read(offset, Math.max(WINDOW, least));
    const end = offset + data.length;
    const start = end - OVERLAP;
    this.ahead = end < this.size ? { start, bytes: this.read(start, WINDOW) } : undefined;
    // A failure is for the next call to report, if there is one.
    this.ahead?.bytes.catch(() => {});
    return data;
  }

  private async read(offset: number, length: number): Promise<Buffer> {
    const bytes = this.space.next(Math.min(length, this.size - offset));
    await this.file.read(bytes, offset);
    return bytes;
  }
}
