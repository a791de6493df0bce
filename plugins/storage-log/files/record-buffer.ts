import { frame, frameParts, HEADER } from './framing.js';

const CHUNK_SIZE = 256 * 1024;
const MAX_SPARE_CHUNKS = 16;
/** Chunks are reused, as fresh ones would cost page faults and garbage collections. */
const spare: Buffer[] = [];
const EMPTY = Buffer.alloc(0);

/** Bytes that belong at `offset` in the file. */
interface Part {
  readonly bytes: Buffer;
  readonly offset: number;
  /** The chunk whose last part this is. */
  readonly chunk?: Buffer;
}

/** The start of a record, and the bytes that have been attached to it. */
interface Attachment {
  readonly head: Buffer;
  readonly bytes: Buffer;
}

/** The end of a file, in memory: records are built here, and stay until they are released. */
export class RecordBuffer {
  /** The chunk that is being filled. A payload is written to `data[at]`, after `reserve`. */
  data: Buffer = EMPTY;
  at = 0;
  private readonly parts: Part[] = [];
  /** Where the bytes of `data` start that are in no part yet. */
  private partStart = 0;
  /** Where the open record starts in `data`, or goes on after its attachment; or -1. */
  private recordStart = -1;
  private attachment: Attachment | undefined;
  private kind = 0;

  constructor(
    private readonly salt: number,
    /** `data[at]` belongs in the file at this offset plus `at`. */
    private offset = 0,
  ) {}

  /** The size of the file, once all of this is written. */
  get size(): number {
    return this.offset + this.at;
  }

  /** The bytes before this offset of the file are whole records that will not change. */
  get settledSize(): number {
    const { attachment, recordStart } = this;
    const earlier = attachment ? attachment.head.length + attachment.bytes.length : 0;
    return this.offset + (recordStart < 0 ? this.at : recordStart) - earlier;
  }

  /** Ends the open record, and opens one with room for this much payload. */
  begin(kind: number, room: number): void {
    this.end();
    this.reserve(HEADER + room);
    this.kind = kind;
    this.recordStart = this.at;
    this.at += HEADER;
  }

  /** Makes room for more payload. The open record may move, as it must stay within one chunk. */
  reserve(room: number): void {
    const { data, at } = this;
    if (at + room <= data.length) return;
    const length = this.recordStart < 0 ? at : this.recordStart;
    const needed = at - length + room;
    this.endPart(length, data);
    this.data =
      needed <= CHUNK_SIZE
        ? (spare.pop() ?? Buffer.allocUnsafeSlow(CHUNK_SIZE))
        : Buffer.allocUnsafeSlow(needed + (needed >>> 3));
    this.at = data.copy(this.data, 0, length, at);
    this.offset += length;
    this.partStart = 0;
    if (this.recordStart >= 0) this.recordStart = 0;
  }

  /** Adds bytes to the payload without copying them, once for each record. They must not change. */
  attach(bytes: Buffer): void {
    this.attachment = { head: this.data.subarray(this.recordStart, this.at), bytes };
    this.endPart(this.at);
    this.parts.push({ bytes, offset: this.size });
    this.offset += bytes.length;
    this.recordStart = this.at;
  }

  end(): void {
    const { attachment, data, recordStart, at, kind, salt } = this;
    if (recordStart < 0) return;
    if (attachment) {
      frameParts(attachment.head, [attachment.bytes, data.subarray(recordStart, at)], kind, salt);
    } else frame(data, recordStart, at, kind, salt);
    this.attachment = undefined;
    this.recordStart = -1;
  }

  /** Views of the file's bytes `[start, end)`. They are valid until those bytes are released. */
  slice(start: number, end = this.size): Buffer[] {
    const views: Buffer[] = [];
    for (const { bytes, offset } of [...this.parts, this.partUpTo(this.at)]) {
      const from = Math.max(start - offset, 0);
      const to = Math.min(end - offset, bytes.length);
      if (from < to) views.push(bytes.subarray(from, to));
    }
    return views;
  }

  /** Frees the bytes before this offset of the file. */
  release(upTo: number): void {
    const { parts } = this;
    const kept = parts.findIndex(({ offset, bytes }) => offset + bytes.length > upTo);
    for (const { chunk } of parts.splice(0, kept < 0 ? parts.length : kept)) recycle(chunk);
    if (upTo < this.size) return;
    recycle(this.data);
    this.data = EMPTY;
    this.offset = upTo;
    this.at = this.partStart = 0;
  }

  private partUpTo(end: number, chunk?: Buffer): Part {
    const { data, offset, partStart } = this;
    return { bytes: data.subarray(partStart, end), offset: offset + partStart, chunk };
  }

  private endPart(end: number, chunk?: Buffer): void {
    if (end > this.partStart) this.parts.push(this.partUpTo(end, chunk));
    this.partStart = end;
  }
}

function recycle(chunk: Buffer | undefined): void {
  if (chunk?.length === CHUNK_SIZE && spare.length < MAX_SPARE_CHUNKS) spare.push(chunk);
}
