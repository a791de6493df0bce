import type { File } from '../files/disk.js';
import { RecordBuffer } from '../files/record-buffer.js';
import type { Segment } from './segment.js';

/** The part of a segment that is not durable yet. It stays in memory until it is. */
export class Tail {
  readonly buffer: RecordBuffer;
  /** The segment's final size, once it has been sealed. */
  sealedAt = Infinity;
  private file: File | undefined;
  private written: number;

  constructor(readonly segment: Segment) {
    this.buffer = new RecordBuffer(segment.name.salt, segment.synced);
    this.written = segment.synced;
  }

  /** Writes the segment up to this size. A sealed one is always synced, before the next exists. */
  async flush(size: number, sync: boolean): Promise<void> {
    const { segment, buffer } = this;
    const file = this.file ?? (await this.open());
    if (size > this.written) await file.write(buffer.slice(this.written, size), this.written);
    this.written = size;
    if (size === segment.synced || !(sync || size === this.sealedAt)) return;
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
    // If this fails, opening the file cuts it.
    await this.file?.truncate(this.written).catch(() => {});
    this.close();
  }

  close(): void {
    const { file } = this;
    this.file = undefined;
    file?.close();
  }

  private async open(): Promise<File> {
    const { folder, file: name, synced } = this.segment;
    this.file = folder.open(name, synced === 0 ? 'create' : 'update');
    await (synced === 0 ? folder.sync() : this.file.truncate(synced));
    return this.file;
  }
}
