export const VERSIONS = ['1.0', '1.1', '1.2'] as const;
export type Version = (typeof VERSIONS)[number];

/** A frame from a client. Its body is `data[bodyStart, bodyEnd)`, in the bytes that were read. */
export interface Frame {
  readonly command: string;
  /** Of a repeated header, the first. */
  readonly headers: ReadonlyMap<string, string>;
  readonly data: Buffer;
  readonly bodyStart: number;
  readonly bodyEnd: number;
}

export type Headers = Frame['headers'];
/** The headers of a frame to a client. Those without a value are left out. */
export type ReplyHeaders = Readonly<Record<string, string | undefined>>;

export const LF = 0x0a;
export const CR = 0x0d;
const COLON = 0x3a;
const BACKSLASH = 0x5c;

/** 1.0 has no escapes, but a line feed would end the header. 1.1 has none for a carriage return. */
function escapeOf(code: number, version: Version): string | undefined {
  if (code === LF) return '\\n';
  // No version can carry a NUL, which clients would take for the end of the frame.
  if (code === 0) return '\ufffd';
  if (version === '1.0') return undefined;
  if (code === COLON) return '\\c';
  if (code === BACKSLASH) return '\\\\';
  return code === CR && version === '1.2' ? '\\r' : undefined;
}

/** A header's name or value as it goes on the wire. */
export function escapeText(text: string, version: Version): string {
  let escaped = '';
  let from = 0;
  for (let at = 0; at < text.length; at++) {
    const replacement = escapeOf(text.charCodeAt(at), version);
    if (replacement === undefined) continue;
    escaped += text.slice(from, at) + replacement;
    from = at + 1;
  }
  return from === 0 ? text : escaped + text.slice(from);
}

export function headerLine(name: string, value: string, version: Version): string {
  // In 1.0 too, or a name such as `content-length:1` would pass for another header.
  return `${escapeText(name, version === '1.0' ? '1.1' : version)}:${escapeText(value, version)}\n`;
}

/** A frame with a text body, and the line feed that RabbitMQ's clients are used to after it. */
export function encodeFrame(
  command: string,
  headers: ReplyHeaders,
  version: Version,
  body = '',
): string {
  let head = `${command}\n`;
  for (const name in headers) {
    const value = headers[name];
    if (value !== undefined) head += headerLine(name, value, version);
  }
  if (body) head += `content-length:${Buffer.byteLength(body)}\n`;
  return `${head}\n${body}\0\n`;
}

/** The value of a run of digits, or `undefined` if the text is anything else. */
export function wholeNumber(text: string): number | undefined {
  if (text.length === 0) return undefined;
  let value = 0;
  for (let at = 0; at < text.length; at++) {
    const digit = text.charCodeAt(at) - 0x30;
    if (digit < 0 || digit > 9) return undefined;
    value = value * 10 + digit;
  }
  return Number.isSafeInteger(value) ? value : undefined;
}

const HEAD_END = Buffer.from('\n\n');
const LENGTH_HEADER = 'content-length:';

/**
 * The size of the frame or heart-beat that this plugin has written at `start`. It writes a head
 * in one piece, with `content-length` last, and ends a frame with a NUL and a line feed.
 */
export function sentFrameSize(bytes: Buffer, start: number): number {
  if (bytes[start] === LF) return 1;
  const headEnd = bytes.indexOf(HEAD_END, start);
  const lastLine = bytes.toString('latin1', bytes.lastIndexOf(LF, headEnd - 1) + 1, headEnd);
  const bodySize = lastLine.startsWith(LENGTH_HEADER) ? lastLine.slice(LENGTH_HEADER.length) : 0;
  return headEnd - start + HEAD_END.length + Number(bodySize) + 2;
}
