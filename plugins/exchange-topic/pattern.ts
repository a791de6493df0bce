// Keys are matched without being decoded. So a pattern is spelt with one character for each byte of
// its UTF-8, which for ASCII is the pattern itself.

// The build writes constants into the code only from a file that has no imports, as this one.
export const DOT = 0x2e;
export const STAR = 0x2a;
export const HASH = 0x23;

/** Whether a pattern is ASCII, and has no `#` before its end. One pass over a key matches it. */
export const isSimple = (pattern: string): boolean => !/[\x80-\uffff]|#./s.test(pattern);

/** An empty pattern has no words. `#.#` matches what `#` does. */
export function wordsOf(pattern: string): string[] {
  if (pattern === '') return [];
  if (isSimple(pattern)) return pattern.split('.');
  const words = Buffer.from(pattern).toString('latin1').split('.');
  return words.filter((word, index) => word !== '#' || words[index - 1] !== '#');
}
