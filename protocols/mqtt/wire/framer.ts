import { Cursor } from './cursor.js';
import { Header, TYPE } from './header.js';
import { malformed, Reason, Refusal } from './reasons.js';

/**
 * The limit on any packet but a PUBLISH, which take many times their size once decoded. It has
 * room for each string of a CONNECT at its longest.
 */
export const LARGEST_CONTROL = 512 * 1024;
const NOTHING = Buffer.alloc(0);

/** Cuts a stream into packets. After `next`, it is a cursor over the body of one, until `push`. */
export class Framer extends Cursor {
  /** The first byte of the packet. */
  header = 0;
  /** `data[unread, filled)` has arrived, and is no part of a packet yet. */
  private unread = 0;
  private filled = 0;
  /** The size of the packet that is awaited, once its length has arrived. */
  private awaited = 0;

  constructor(public limit: number) {
    super(NOTHING);
  }

  /** The number of bytes that have arrived, and have not been framed. */
  get pending(): number {
    return this.filled - this.unread;
  }

  push(chunk: Buffer): void {
    const { pending } = this;
    if (pending === 0) {
      this.data = chunk;
      this.unread = 0;
      this.filled = chunk.length;
      return;
    }
    if (this.filled + chunk.length > this.data.length) {
      // Doubling keeps the copying linear, and a length that is only claimed reserves no memory.
      const needed = pending + chunk.length;
      const grown = Buffer.allocUnsafe(Math.max(needed, Math.min(2 * needed, this.awaited)));
      this.filled = this.data.copy(grown, 0, this.unread, this.filled);
      this.unread = 0;
      this.data = grown;
    }
    this.filled += chunk.copy(this.data, this.filled);
  }

  /** Moves to the next packet, if the whole of it has arrived. */
  next(): boolean {
    const { data, unread, filled } = this;
    if (unread === filled) this.data = NOTHING;
    let at = unread + 1;
    let length = 0;
    for (let shift = 0, more = true; more; shift += 7) {
      if (shift === 28) throw malformed('the length of a packet has more than four bytes');
      if (at >= filled) return false;
      const byte = data[at++]!;
      length |= (byte & 0x7f) << shift;
      more = byte >= 0x80;
    }
    this.awaited = at + length - unread;
    const isPublish = (data[unread]! & TYPE) === Header.publish;
    const limit = isPublish ? this.limit : Math.min(this.limit, LARGEST_CONTROL);
    if (this.awaited > limit) {
      const sizes = `${this.awaited} bytes, and the limit is ${limit}`;
      throw new Refusal(Reason.packetTooLarge, `a packet has ${sizes}`);
    }
    if (at + length > filled) return false;
    this.header = data[unread]!;
    this.at = at;
    this.end = this.unread = at + length;
    return true;
  }
}
