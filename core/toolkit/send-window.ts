import { Ring } from '../collections/ring.js';
import type { Memory } from '../contracts/index.js';

/**
 * Bounds the bytes that many sources together have on their way to queues, and counts them in the
 * node's budget. Sources take turns. Hold only bytes that leave by themselves, or the others starve.
 */
export class SendWindow {
  private bytes = 0;
  private readonly waiting = new Ring<{ readonly bytes: number; readonly granted: () => void }>();
  private granting = false;

  constructor(
    private readonly memory: Memory,
    private readonly maxBytes: number,
  ) {}

  get halfFull(): boolean {
    return this.bytes * 2 >= this.maxBytes;
  }

  /** Takes `bytes` and calls `granted`: at once, or in its turn if the window is full. */
  request(bytes: number, granted: () => void): void {
    this.waiting.push({ bytes, granted });
    this.grant();
  }

  /** Takes bytes without waiting, as for a message that turned out larger than was requested. */
  charge(bytes: number): void {
    this.bytes += bytes;
    this.memory.charge(bytes);
  }

  release(bytes: number): void {
    this.bytes -= bytes;
    this.memory.release(bytes);
    this.grant();
  }

  private grant(): void {
    // A source may release bytes when it is called, and thousands of them would overflow the stack.
    if (this.granting) return;
    this.granting = true;
    try {
      while (this.waiting.length > 0 && this.bytes < this.maxBytes) {
        const { bytes, granted } = this.waiting.shift()!;
        this.charge(bytes);
        granted();
      }
    } finally {
      this.granting = false;
    }
  }
}
