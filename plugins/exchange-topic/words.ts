// Keys are matched without being decoded. So a pattern is spelt with one character for each byte of
// its UTF-8, which for ASCII is the pattern itself.
import { EMPTY_HASH, extendHash } from 'warrenmq';

const DOT = 0x2e;
const STAR = 0x2a;
const HASH = 0x23;

/** Whether a pattern is ASCII, and has no `#` before its end. One pass over a key matches it. */
export const isSimple = (pattern: string): boolean => !/[\x80-\uffff]|#./s.test(pattern);

/** An empty pattern has no words. `#.#` matches what `#` does. */
export function wordsOf(pattern: string): string[] {
  if (pattern === '') return [];
  if (isSimple(pattern)) return pattern.split('.');
  const words = Buffer.from(pattern).toString('latin1').split('.');
  return words.filter((word, index) => word !== '#' || words[index - 1] !== '#');
}

const endsWord = (text: string, at: number): boolean =>
  at === text.length || (at < text.length && text.charCodeAt(at) === DOT);

/** The words of a routing key. One instance serves key after key, so that a match allocates nothing. */
export class KeyWords {
  count = 0;
  ascii = true;
  /** The hash code of each word. It is called a digest here, since `hash` is the name of `#`. */
  digests = new Int32Array(128);
  /** Where each word starts in `data`, and then where a further one would. */
  private starts = new Int32Array(128);

  /** Takes the key `data[from, to)`. The bytes are not kept, as that would pin their buffer. */
  split(data: Buffer, from: number, to: number): void {
    if (this.starts.length < to - from + 2) {
      this.starts = new Int32Array(2 * (to - from));
      this.digests = new Int32Array(2 * (to - from));
    }
    const { starts, digests } = this;
    let count = 0;
    let digest = EMPTY_HASH;
    let allBits = 0;
    starts[0] = from;
    for (let at = from; at < to; at++) {
      const byte = data[at]!;
      allBits |= byte;
      if (byte === DOT) {
        digests[count++] = digest;
        starts[count] = at + 1;
        digest = EMPTY_HASH;
      } else digest = extendHash(digest, byte);
    }
    digests[count] = digest;
    starts[count + 1] = to + 1;
    this.count = from === to ? 0 : count + 1;
    this.ascii = allBits < 0x80;
  }

  /** Whether the word at `index` equals the one that starts at `text[at]`. */
  equals(data: Buffer, index: number, text: string, at: number): boolean {
    const start = this.starts[index]!;
    const length = this.starts[index + 1]! - start - 1;
    if (!endsWord(text, at + length)) return false;
    let same = 0;
    while (same < length && text.charCodeAt(at + same) === data[start + same]) same++;
    return same === length;
  }

  /** Whether the words from `first` on match a simple pattern from `offset` on. */
  matchRest(data: Buffer, first: number, pattern: string, offset: number): boolean {
    const { starts, count } = this;
    let index = first;
    for (let at = offset; at <= pattern.length; index++) {
      const symbol = endsWord(pattern, at + 1) ? pattern.charCodeAt(at) : DOT;
      if (symbol === HASH) return true;
      if (index === count) return false;
      if (symbol === STAR) at += 2;
      else if (this.equals(data, index, pattern, at)) at += starts[index + 1]! - starts[index]!;
      else return false;
    }
    return index === count;
  }
}
