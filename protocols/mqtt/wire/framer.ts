import { Cursor } from './cursor.js';
import { Header, TYPE } from './header.js';
import { MqttError, malformed, Reason } from './reasons.js';

/**
 * The limit on all packets except PUBLISH. Once decoded they take many times their size. It has
 * room for each string of a CONNECT at its longest.
 */
export const MAX_CONTROL_PACKET_SIZE = 512 * 1024;
const EMPTY = Buffer.alloc(0);

/** Cuts a stream into packets. After `next`, it is a cursor over the body of one, until `push`. */
export class Framer extends Cursor {
  /** The first byte of the packet. */
  header = 0;
  /** The size of the packet, which is known as soon as its length has arrived. */
  packetSize = 0;
  /** `data[unread, filled)` has arrived, and has not been framed yet. */
  private unread = 0;
  private filled = 0;

  constructor(public limit: number) {
    super(EMPTY);
  }

  /** The number of bytes that have arrived, and have not been framed. */
  get pending(): number {
    return this.filled - this.unread;
  }

  /** Once `next` has returned false: the size of the PUBLISH that has begun, or else 0. */
  get arrivingSize(): number {
    const isPublish = this.pending > 0 && (this.data[this.unread]! & TYPE) === Header.publish;
    return isPublish ? this.packetSize : 0;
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
      // Doubling keeps the copying linear, and a client cannot reserve memory by claiming a length.
      const needed = pending + chunk.length;
      const grown = Buffer.allocUnsafe(Math.max(needed, Math.min(2 * needed, this.packetSize)));
      this.filled = this.data.copy(grown, 0, this.unread, this.filled);
      this.unread = 0;
      this.data = grown;
    }
    this.filled += chunk.copy(this.data, this.filled);
  }

  /** Moves to the next packet, if the whole of it has arrived. */
  next(): boolean {
    const { data, unread, filled } = this;
    if (unread === filled) this.data = EMPTY;
    let at = unread + 1;
    let length = 0;
    for (let shift = 0, more = true; more; shift += 7) {
      if (shift === 28) throw malformed('the length of a packet has more than four bytes');
      if (at >= filled) {
        this.packetSize = 0;
        return false;
      }
      const byte = data[at++]!;
      length |= (byte & 0x7f) << shift;
      more = byte >= 0x80;
    }
    this.packetSize = at + length - unread;
    const isPublish = (data[unread]! & TYPE) === Header.publish;
    const limit = isPublish ? this.limit : Math.min(this.limit, MAX_CONTROL_PACKET_SIZE);
    if (this.packetSize > limit) {
      const sizes = `${this.packetSize} bytes, and the limit is ${limit}`;
      throw new MqttError(Reason.packetTooLarge, `a packet has ${sizes}`);
    }
    if (at + length > filled) return false;
    this.header = data[unread]!;
    this.at = at;
    this.end = this.unread = at + length;
    return true;
  }
}
