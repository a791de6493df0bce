import { copyBytes, type Message, type Outbox } from 'warrenmq';
import { FRAMING } from './frames.js';

/** Keeping the frames costs about as much as writing them, so it would not pay for two consumers. */
const KEPT_AT_REPEAT = 2;
const MAX_KEPT_BYTES = 8 * 1024;

/**
 * A fan-out delivers one message to many consumers in a row. This keeps the three frames of such a
 * delivery, so that each further one is a single copy, in which only the tags and channel change.
 */
export class RepeatedDelivery {
  private readonly space = Buffer.allocUnsafeSlow(MAX_KEPT_BYTES);
  private readonly memory = this.space.buffer;
  private message: Message | undefined = undefined;
  private repeats = 0;
  private frames = new Uint8Array(0);
  /** The encoded length of the consumer tag in `frames`, or 0 if they are not those of `message`. */
  private tagLength = 0;
  // Noted once, as reading them from each copy would wait for its bytes to reach the cache.
  private headerAt = 0;
  private bodyAt = 0;

  has(message: Message, tagLength: number): boolean {
    return message === this.message && tagLength === this.tagLength;
  }

  /** Notes that the frames of a delivery start at `outbox.buffer[at]`. */
  written(message: Message, tagLength: number, outbox: Outbox, at: number): void {
    if (message !== this.message) {
      this.message = message;
      this.repeats = this.tagLength = 0;
    } else if (++this.repeats === KEPT_AT_REPEAT) this.keep(tagLength, outbox, at);
  }

  /** Writes the kept frames, and returns where they start. */
  copy(channel: number, outbox: Outbox): number {
    const { frames } = this;
    const at = outbox.reserve(frames.length);
    const { buffer, view } = outbox;
    buffer.set(frames, at);
    view.setUint16(at + 1, channel);
    view.setUint16(at + this.headerAt + 1, channel);
    view.setUint16(at + this.bodyAt + 1, channel);
    return at;
  }

  private keep(tagLength: number, { buffer, view }: Outbox, at: number): void {
    this.headerAt = FRAMING + view.getInt32(at + 3);
    this.bodyAt = this.headerAt + FRAMING + view.getInt32(at + this.headerAt + 3);
    const size = this.bodyAt + FRAMING + view.getInt32(at + this.bodyAt + 3);
    if (size > MAX_KEPT_BYTES) return;
    copyBytes(buffer, at, at + size, this.space, 0);
    this.frames = new Uint8Array(this.memory, 0, size);
    this.tagLength = tagLength;
  }
}
