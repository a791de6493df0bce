import { isUtf8 } from 'node:buffer';
import { malformed } from './reasons.js';

/** Reads the fields of `data[at, end)` in place. */
export class Cursor {
  constructor(
    public data: Buffer,
    public at = 0,
    public end = data.length,
  ) {}

  /** Passes over `size` bytes, and returns where they start. */
  skip(size: number): number {
    if (this.at + size > this.end) throw malformed('the packet is cut short');
    this.at += size;
    return this.at - size;
  }

  byte(): number {
    return this.data[this.skip(1)]!;
  }

  uint16(): number {
    const at = this.skip(2);
    return (this.data[at]! << 8) | this.data[at + 1]!;
  }

  uint32(): number {
    return this.data.readUInt32BE(this.skip(4));
  }

  varint(): number {
    let value = 0;
    for (let shift = 0; shift < 28; shift += 7) {
      const byte = this.byte();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw malformed('a variable-length number has more than four bytes');
  }

  bytes(size = this.uint16()): Buffer {
    return this.data.subarray(this.skip(size), this.at);
  }

  text(): string {
    const start = this.skip(this.uint16());
    const text = this.data.toString('utf8', start, this.at);
    if (text.includes('\0')) throw malformed('a string contains the null character');
    // Decoding has replaced whatever is not UTF-8, so only such a string needs a second look.
    if (text.includes('\ufffd') && !isUtf8(this.data.subarray(start, this.at))) {
      throw malformed('a string is not valid UTF-8');
    }
    return text;
  }
}
