import { isWide, viewOf } from '../collections/bytes.js';

const SLOT_BITS = 10;
const MAX_LENGTH = 60;
/** A slot holds the name's length and then its bytes, four to a word. */
const SLOT_WORDS = 1 + MAX_LENGTH / 4;
const words = new Int32Array(SLOT_WORDS << SLOT_BITS);
const names = new Array<string>(1 << SLOT_BITS).fill('');

/**
 * Decodes an exchange name or routing key. Most repeat, and finding the earlier string costs less
 * than making a new one and hashing it again in every map that it meets.
 */
export function readName(data: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length === 0) return '';
  if (length > MAX_LENGTH || end < 4 || !isWide(data)) return data.toString('utf8', start, end);
  const view = viewOf(data);
  // The last word is read backwards from the end, less whatever lies before a very short name.
  const last = view.getInt32(end - 4, true) >>> (length < 4 ? 32 - 8 * length : 0);
  let hash = Math.imul(length ^ last, 0x9e3779b1);
  for (let at = start; at < end - 4; at += 4) {
    hash = Math.imul((hash >>> 15) ^ hash ^ view.getInt32(at, true), 0x9e3779b1);
  }

  const slot = hash >>> (32 - SLOT_BITS);
  let word = slot * SLOT_WORDS;
  let differences = replace(word++, length) | replace(word++, last);
  for (let at = start; at < end - 4; at += 4)
    differences |= replace(word++, view.getInt32(at, true));
  if (differences !== 0) names[slot] = data.toString('utf8', start, end);
  return names[slot]!;
}

/** Stores four bytes of a name, and returns the bits in which it differs from the one before. */
function replace(index: number, word: number): number {
  const difference = words[index]! ^ word;
  words[index] = word;
  return difference;
}
