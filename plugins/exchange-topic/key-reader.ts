import { EMPTY_HASH, extendHash } from 'warrenmq';
import { DOT, HASH, STAR } from './pattern.js';

/**
 * Reads the words of a routing key where its bytes lie, since splitting or decoding a key would cost
 * as much as matching it. A word is named by its offset. An offset past `end` means that none is left.
 * The buffer is not kept, as that would pin it in memory.
 */
export class KeyReader {
  end = 0;
  /** The bytes that it has passed in looking for the ends of words. */
  scanned = 0;

  /** The offset of the word after this one. */
  skip(data: Buffer, word: number): number {
    const { end } = this;
    let at = word;
    while (at < end && data[at] !== DOT) at++;
    this.scanned += at - word;
    return at + 1;
  }

  /** What `hashText` gives for the word. It is called a digest, since `hash` is the name of `#`. */
  digest(data: Buffer, word: number): number {
    const { end } = this;
    let digest = EMPTY_HASH;
    let at = word;
    while (at < end && data[at] !== DOT) digest = extendHash(digest, data[at++]!);
    this.scanned += at - word;
    return digest;
  }

  equals(data: Buffer, word: number, text: string): boolean {
    const after = word + text.length;
    if (after > this.end || (after < this.end && data[after] !== DOT)) return false;
    let at = word;
    while (at < after && text.charCodeAt(at - word) === data[at]) at++;
    return at === after;
  }

  /** Whether the key from this word on matches a simple pattern from `offset` on. */
  matchesRest(data: Buffer, word: number, pattern: string, offset: number): boolean {
    const { end } = this;
    const { length } = pattern;
    let at = word;
    let previous = DOT;
    // Both are read as if they ended in a dot.
    for (let index = offset; index <= length; index++) {
      const code = index < length ? pattern.charCodeAt(index) : DOT;
      const isWildcard =
        (code === STAR || code === HASH) &&
        previous === DOT &&
        (index + 1 === length || pattern.charCodeAt(index + 1) === DOT);
      if (isWildcard && code === HASH) return true;
      if (at > end) return false;
      if (isWildcard) {
        at = this.skip(data, at);
        index++;
      } else if (code === (at < end ? data[at] : DOT)) {
        at++;
        previous = code;
      } else return false;
    }
    return at > end;
  }
}
