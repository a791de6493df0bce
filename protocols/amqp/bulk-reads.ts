import type { DirectReads, Memory } from 'warrenmq';

const BULK_BYTES = 256 * 1024;

/** Not yet given to anyone, so that a read which brings little allocates little. */
let spare: Buffer | undefined;
/** Whose bulk has unread frames. With one at most, paused clients hold no more than without bulks. */
let holder: BulkReads | undefined;

/**
 * Reads a busy publisher's small messages in larger pieces than the stream's 64 KiB. Each piece costs
 * a system call, a buffer to count and collect, and a copy of the message that straddles its end.
 */
export class BulkReads {
  constructor(
    private readonly direct: Pick<DirectReads, 'into'>,
    private readonly memory: Pick<Memory, 'used' | 'limit'>,
  ) {}

  /** What has reached the socket, if anything. Call `release` once its frames are read. */
  next(): Buffer | undefined {
    // One message can keep its whole piece in memory.
    if (holder || this.memory.used * 2 > this.memory.limit) return undefined;
    const buffer = spare ?? Buffer.allocUnsafeSlow(BULK_BYTES);
    const read = this.direct.into([buffer]);
    const mostlyFilled = read * 2 > BULK_BYTES;
    spare = mostlyFilled ? undefined : buffer;
    if (read === 0) return undefined;
    holder = this;
    return mostlyFilled ? buffer.subarray(0, read) : Buffer.from(buffer.subarray(0, read));
  }

  release(): void {
    if (holder === this) holder = undefined;
  }
}
