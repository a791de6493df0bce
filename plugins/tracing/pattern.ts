/**
 * A test for keys, as a topic exchange reads the pattern. After a mismatch only the last `#` takes
 * one more word, so no pattern needs more steps than its words times those of the key.
 */
export function matcherOf(pattern: string): (key: string) => boolean {
  const wanted = pattern.split('.');
  return (key) => {
    const words = key.split('.');
    let step = 0;
    let at = 0;
    let hashStep = -1;
    let hashEnd = 0;
    while (at < words.length) {
      if (wanted[step] === '#') {
        hashStep = step++;
        hashEnd = at;
      } else if (wanted[step] === '*' || wanted[step] === words[at]) {
        step++;
        at++;
      } else if (hashStep >= 0) {
        step = hashStep + 1;
        at = ++hashEnd;
      } else return false;
    }
    while (wanted[step] === '#') step++;
    return step === wanted.length;
  };
}
