import { type File, isOutOfSpace } from '../files/disk.js';
import { RecordBuffer } from '../files/record-buffer.js';
import type { Segment } from './segment.js';

const MOST_ZEROS = 256 * 1024;
/** A batch is small if at least this many of its size fit in the zeros that are laid ahead. */
const SMALL_BATCHES = 8;

/** The part of a segment that is not durable yet. It stays in memory until it is. */
export class Tail {
  readonly buffer: RecordBuffer;
  /** The segment's final size, once it has been sealed or its log closed. */
  sealedAt = Infinity;
  private file: File | undefined;
  private written: number;
  /** The file's length, with the zeros that lie past what is written. */
  private length: number;
  private readonly zeros: number;

  constructor(
    readonly segment: Segment,
    segmentSize: number,
  ) {
    this.buffer = new RecordBuffer(segment.name.salt, segment.synced);
    this.written = segment.synced;
    this.length = segment.synced;
    this.zeros = Math.min(MOST_ZEROS, segmentSize >>> 2);
  }

  /** Writes the segment up to this size. A sealed one is always synced, before the next exists. */
  async flush(size: number, sync: boolean): Promise<void> {
    const { segment, buffer } = this;
    const file = this.file ?? (await this.open());
    if (size > this.written) await file.write(buffer.slice(this.written, size), this.written);
    this.written = size;
    if (size === segment.synced || !(sync || size === this.sealedAt)) return;
    if (size === this.sealedAt) await file.truncate(size);
    else if (size > this.length && size - segment.synced <= this.zeros / SMALL_BATCHES) {
      await this.layZeros(file);
    }
    await file.sync();
    segment.synced = size;
    buffer.release(size);
  }

  /**
   * Forgets what was written but not synced. After a failed sync the kernel may have dropped those
   * pages, and a second sync would succeed without them, so the next flush writes them again.
   */
  async rewind(): Promise<void> {
    this.written = this.segment.synced;
    this.length = this.written;
    // If this fails, opening the file cuts it.
    await this.file?.truncate(this.written).catch(() => {});
    this.close();
  }

  close(): void {
    const { file } = this;
    this.file = undefined;
    try {
      file?.close();
    } catch {
      // The descriptor is freed all the same, and only a sync says what is stored.
    }
  }

  /** A sync that need not also record a longer file takes a third less time, so grow it in steps. */
  private async layZeros(file: File): Promise<void> {
    this.length = this.written + this.zeros;
    await file.write([Buffer.alloc(this.zeros)], this.written).catch((error) => {
      if (!isOutOfSpace(error)) throw error;
    });
  }

  private async open(): Promise<File> {
    const { folder, file: name, synced } = this.segment;
    this.file = folder.open(name, synced === 0 ? 'create' : 'update');
    await (synced === 0 ? folder.sync() : this.file.truncate(synced));
    return this.file;
  }
}
