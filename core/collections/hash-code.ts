// Hash codes have 30 bits, since V8 keeps so small an integer off the heap.
import { randomInt } from 'node:crypto';

/** The hash code of no text. It is unknown to clients, so none can choose texts that collide. */
export const EMPTY_HASH = randomInt(2 ** 30);

/** The hash code of a text with one more character or byte. */
export function extendHash(hash: number, code: number): number {
  const product = Math.imul(hash ^ code, 0x9e3779b1);
  return (product ^ (product >>> 15)) & 0x3fffffff;
}

export function hashText(text: string): number {
  let hash = EMPTY_HASH;
  for (let at = 0; at < text.length; at++) hash = extendHash(hash, text.charCodeAt(at));
  return hash;
}
