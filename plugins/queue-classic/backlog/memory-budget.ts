import type { Message } from 'warrenmq';
import type { Entry, Pin } from './entry.js';

/** Roughly what an entry and its message take on the heap. */
const ENTRY_COST = 256;
/** What a buffer takes besides its bytes. */
const BUFFER_COST = 384;

/**
 * The memory that the waiting messages of a broker take. Messages share buffers, and one message
 * keeps a whole buffer alive, so it is the buffers that are counted.
 */
export class MemoryBudget {
  private used = 0;
  private readonly pins = new Map<ArrayBufferLike, Pin>();
  // Neighbours nearly always share a buffer, so caching the last one avoids a look-up.
  private lastData: Buffer | undefined;
  private lastPin: Pin | undefined;

  constructor(private readonly budget: number) {}

  get exhausted(): boolean {
    return this.used >= this.budget;
  }

  /** The second half of the budget is kept for the queues that are being consumed. */
  get belowHalf(): boolean {
    return this.used * 2 < this.budget;
  }

  /** The last quarter is kept for short backlogs, so that a few stuck queues slow no other. */
  get nearlyExhausted(): boolean {
    return this.used * 4 >= this.budget * 3;
  }

  /** Counts messages that are being read, until the returned function is called. */
  reserve(messages: number, bytes: number): () => void {
    const cost = messages * ENTRY_COST + bytes;
    this.used += cost;
    return () => {
      this.used -= cost;
    };
  }

  hold(entry: Entry, { data }: Message): void {
    if (data !== this.lastData) {
      this.lastPin = this.pinOf(data.buffer);
      this.lastData = data;
    }
    entry.pin = this.lastPin!;
    entry.pin.holders++;
    this.used += ENTRY_COST;
  }

  release(entry: Entry): void {
    const { pin } = entry;
    if (!pin) return;
    entry.pin = undefined;
    this.used -= ENTRY_COST;
    if (--pin.holders > 0) return;
    this.used -= pin.buffer.byteLength + BUFFER_COST;
    this.pins.delete(pin.buffer);
    if (pin === this.lastPin) this.lastPin = this.lastData = undefined;
  }

  private pinOf(buffer: ArrayBufferLike): Pin {
    let pin = this.pins.get(buffer);
    if (!pin) {
      pin = { buffer, holders: 0 };
      this.pins.set(buffer, pin);
      this.used += buffer.byteLength + BUFFER_COST;
    }
    return pin;
  }
}
