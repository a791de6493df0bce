import { FatalError, malformed } from './errors.js';
import { CR, type Frame, LF, type Version } from './frame.js';
import { integerOf } from './header-values.js';

/** The limit on a frame's command and headers. As AMQP properties, they still fit in one frame. */
export const HEAD_LIMIT = 64 * 1024;

const EMPTY = Buffer.alloc(0);
const UNESCAPED: Readonly<Record<string, string>> = { n: '\n', r: '\r', c: ':', '\\': '\\' };

interface Head {
  readonly command: string;
  readonly headers: Map<string, string>;
  readonly size: number;
  readonly contentLength: number | undefined;
}

const tooLarge = (what: string, limit: number): FatalError =>
  new FatalError('Frame too large', `${what} is larger than the limit of ${limit} bytes`);

/** Cuts a stream of bytes into frames. However they arrive, each byte is searched once. */
export class FrameParser {
  /** Decides how headers are read. There is none until the client has logged in. */
  version: Version | undefined;
  private data: Buffer = EMPTY;
  /** The bytes that belong to no frame yet are `data[start, end)`. */
  private start = 0;
  private end = 0;
  /** How many of them have already been searched for the end of the head or the body. */
  private searched = 0;
  private head: Head | undefined;

  constructor(public bodyLimit: number) {}

  /** Once `next` has returned nothing: whether a frame has begun. */
  get midFrame(): boolean {
    return this.end > this.start;
  }

  /** Once `next` has returned nothing: the size of the SEND that has begun, as far as is known. */
  get arrivingSize(): number {
    if (this.head?.command !== 'SEND') return 0;
    const { contentLength } = this.head;
    if (contentLength !== undefined) return contentLength;
    return this.end - this.start > 2 * HEAD_LIMIT ? this.bodyLimit : 0;
  }

  push(chunk: Buffer): void {
    const held = this.end - this.start;
    if (held === 0) {
      this.adopt(chunk, chunk.length);
      return;
    }
    if (this.end + chunk.length > this.data.length) {
      const grown = Buffer.allocUnsafe(2 * held + chunk.length);
      this.adopt(grown, this.data.copy(grown, 0, this.start, this.end));
    }
    this.end += chunk.copy(this.data, this.end);
  }

  /** The next whole frame, if there is one. After it has thrown, nothing more can be parsed. */
  next(): Frame | undefined {
    this.head ??= this.readHead();
    if (!this.head) return undefined;
    const bodyStart = this.start + this.head.size;
    const bodyEnd = this.findBodyEnd(bodyStart, this.head.contentLength);
    if (bodyEnd < 0) return undefined;
    const { command, headers } = this.head;
    this.head = undefined;
    this.start = bodyEnd + 1;
    this.searched = 0;
    return { command, headers, data: this.data, bodyStart, bodyEnd };
  }

  private adopt(data: Buffer, end: number): void {
    this.data = data;
    this.start = 0;
    this.end = end;
  }

  private readHead(): Head | undefined {
    const { data, end } = this;
    let { start } = this;
    // Heart-beats, and the NUL that some clients send twice.
    while (start < end && (data[start] === LF || data[start] === CR || data[start] === 0)) start++;
    this.start = start;
    const stop = Math.min(end, start + HEAD_LIMIT);
    for (let at = start + this.searched; at < stop; at++) {
      const byte = data[at]!;
      if (byte > LF) continue;
      if (byte === 0) throw malformed('The frame ends before the blank line after its headers');
      const blank = data[at - 1] === LF || (data[at - 1] === CR && data[at - 2] === LF);
      if (byte !== LF || !blank) continue;
      this.searched = at + 1 - start;
      const blankAt = data[at - 1] === CR ? at - 1 : at;
      return this.parseHead(data.toString('utf8', start, blankAt), this.searched);
    }
    if (stop < end) throw tooLarge('The head of the frame', HEAD_LIMIT);
    this.searched = end - start;
    if (start === end) this.adopt(EMPTY, 0);
    return undefined;
  }

  private parseHead(text: string, size: number): Head {
    const headers = new Map<string, string>();
    const { version } = this;
    const escaped = version !== '1.0' && text.includes('\\');
    let end = text.indexOf('\n');
    const command = restOfLine(text, 0, end);
    for (let at = end + 1; at < text.length; at = end + 1) {
      end = text.indexOf('\n', at);
      const colon = text.indexOf(':', at);
      if (colon < 0 || colon > end) throw malformed('A header has no colon');
      let name = text.slice(at, colon);
      let value = restOfLine(text, colon + 1, end);
      if (version === '1.0') value = value.trimStart();
      if (escaped) {
        name = this.unescape(name);
        value = this.unescape(value);
      }
      if (!headers.has(name)) headers.set(name, value);
    }
    // Only SEND has a body. Some clients copy a MESSAGE's headers, length included, into its ACK.
    const contentLength = command === 'SEND' ? this.contentLength(headers) : undefined;
    return { command, headers, size, contentLength };
  }

  private unescape(text: string): string {
    let plain = '';
    let from = 0;
    for (let at = text.indexOf('\\'); at >= 0; at = text.indexOf('\\', from)) {
      const sequence = text.slice(at, at + 2);
      const character = UNESCAPED[text.charAt(at + 1)];
      // Some clients escape the headers of CONNECT and some do not, so accept both.
      if (!character && this.version) throw malformed(`'${sequence}' is not an escape sequence`);
      plain += text.slice(from, at) + (character ?? sequence);
      from = at + 2;
    }
    return plain + text.slice(from);
  }

  private contentLength(headers: Map<string, string>): number | undefined {
    const text = headers.get('content-length');
    if (text === undefined) return undefined;
    const length = integerOf(text) ?? -1;
    if (length < 0) throw malformed(`The content-length '${text}' is not a size`);
    if (length > this.bodyLimit) throw tooLarge(`A body of ${length} bytes`, this.bodyLimit);
    return length;
  }

  private findBodyEnd(bodyStart: number, length: number | undefined): number {
    const { data, start, end } = this;
    if (length !== undefined) {
      if (bodyStart + length >= end) return -1;
      if (data[bodyStart + length] === 0) return bodyStart + length;
      throw malformed(`The body does not end after its content-length of ${length} bytes`);
    }
    // A NUL in the spare room stops the search there, whatever that memory held before.
    if (end < data.length) data[end] = 0;
    const found = data.indexOf(0, start + this.searched);
    const bodyEnd = found < 0 ? end : found;
    if (bodyEnd - bodyStart > this.bodyLimit) throw tooLarge('The body', this.bodyLimit);
    this.searched = bodyEnd - start;
    return bodyEnd < end ? bodyEnd : -1;
  }
}

function restOfLine(text: string, from: number, lineFeed: number): string {
  return text.slice(from, text.charCodeAt(lineFeed - 1) === CR ? lineFeed - 1 : lineFeed);
}
