const SLOTS = 1024;
const LONGEST = 64;
const recent = new Array<string>(SLOTS).fill('');

/**
 * Decodes an exchange name or routing key. Most repeat, and finding the earlier string costs less
 * than making a new one and hashing it again in every map that it meets.
 */
export function readName(data: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length === 0) return '';
  if (length > LONGEST) return data.toString('utf8', start, end);
  let hash = length;
  let bits = 0;
  for (let at = start; at < end; at++) {
    hash = (Math.imul(hash, 31) + data[at]!) | 0;
    bits |= data[at]!;
  }
  if (bits > 127) return data.toString('utf8', start, end);

  const slot = hash & (SLOTS - 1);
  const known = recent[slot]!;
  if (known.length === length) {
    let same = 0;
    while (same < length && known.charCodeAt(same) === data[start + same]) same++;
    if (same === length) return known;
  }
  const name = data.toString('latin1', start, end);
  recent[slot] = name;
  return name;
}
