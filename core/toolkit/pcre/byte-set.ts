/** For each of the 256 bytes, 1 if it is in the set. */
export type ByteSet = Readonly<Uint8Array>;

export const byteSet = (has: (byte: number) => unknown): ByteSet =>
  new Uint8Array(256).map((_, byte) => (has(byte) ? 1 : 0));

const matching = (expression: RegExp): ByteSet =>
  byteSet((byte) => expression.test(String.fromCharCode(byte)));

export const complement = (set: ByteSet): ByteSet => byteSet((byte) => !set[byte]);

// Erlang builds PCRE with the tables of Latin-1, so most bytes from 0xc0 up count as letters.
export const WORD = matching(/[\p{L}\d_]/u);
export const ANY = byteSet(() => true);
export const NOT_NEWLINE = matching(/[^\n]/);
const UPPER = matching(/\p{Lu}/u);
const DIGIT = matching(/\d/);
const SPACE = matching(/[\t-\r ]/);

export const POSIX_CLASSES: ReadonlyMap<string, ByteSet> = new Map([
  ['alnum', matching(/[\p{L}\d]/u)],
  ['alpha', matching(/\p{L}/u)],
  ['ascii', ANY],
  ['blank', matching(/[\t ]/)],
  ['cntrl', matching(/\p{Cc}/u)],
  ['digit', DIGIT],
  ['graph', matching(/[^\p{Cc} ]/u)],
  ['lower', matching(/[\p{Ll}\p{Lo}]/u)],
  ['print', matching(/\P{Cc}/u)],
  ['punct', matching(/[^\p{Cc}\p{L}\d ]/u)],
  ['space', SPACE],
  ['upper', UPPER],
  ['word', WORD],
  ['xdigit', matching(/[\dA-Fa-f]/)],
]);

/** By the letter of their escape. The capital letter stands for the complement. */
export const ESCAPED_CLASSES: ReadonlyMap<string, ByteSet> = new Map(
  Object.entries({
    d: DIGIT,
    h: matching(/[\t \xa0]/),
    s: SPACE,
    v: matching(/[\n-\r\x85]/),
    w: WORD,
  }).flatMap(([letter, set]): [string, ByteSet][] => [
    [letter, set],
    [letter.toUpperCase(), complement(set)],
  ]),
);

/** The bytes of a general category of Unicode, such as `Lu`, if there is one of that name. */
export function category(name: string): ByteSet | undefined {
  const known = /^(C[cfnos]?|L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|S[ckmo]?|Z[lps]?)$/.test(name);
  return known ? matching(new RegExp(`\\p{${name}}`, 'u')) : undefined;
}

/** The same letter in the other case, or else the byte itself. */
export function otherCase(byte: number): number {
  return UPPER[byte] || UPPER[byte ^ 0x20] ? byte ^ 0x20 : byte;
}
