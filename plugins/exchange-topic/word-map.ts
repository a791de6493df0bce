import { randomInt } from 'node:crypto';

/** Unknown to clients, so that none can bind words that are sure to collide. */
const SEED = randomInt(2 ** 30);

interface Slot<Value> {
  readonly word: string;
  readonly value: Value;
  next: Slot<Value> | undefined;
}

/** The hash of `text[start, end)`. It is a small integer, which V8 keeps off the heap. */
export function hashOf(text: string, start = 0, end = text.length): number {
  let hash = SEED;
  for (let at = start; at < end; at++) {
    hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash & 0x3fffffff;
}

function equalsRange(word: string, text: string, start: number, end: number): boolean {
  if (word.length !== end - start) return false;
  let at = start;
  while (at < end && word.charCodeAt(at - start) === text.charCodeAt(at)) at++;
  return at === end;
}

/** A map that looks a word up by its range in a key, which avoids making a substring. */
export class WordMap<Value> {
  private readonly slots = new Map<number, Slot<Value>>();

  get empty(): boolean {
    return this.slots.size === 0;
  }

  find(hash: number, text: string, start: number, end: number): Value | undefined {
    for (let slot = this.slots.get(hash); slot; slot = slot.next) {
      if (equalsRange(slot.word, text, start, end)) return slot.value;
    }
    return undefined;
  }

  get(word: string): Value | undefined {
    return this.find(hashOf(word), word, 0, word.length);
  }

  add(word: string, value: Value): void {
    const hash = hashOf(word);
    this.slots.set(hash, { word, value, next: this.slots.get(hash) });
  }

  delete(word: string): void {
    const hash = hashOf(word);
    const first = this.slots.get(hash);
    this.slots.delete(hash);
    for (let slot = first; slot; slot = slot.next) {
      if (slot.word !== word) this.add(slot.word, slot.value);
    }
  }
}
