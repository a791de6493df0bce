import { hash, randomUUID } from 'node:crypto';
import type { CatalogChange } from 'warrenmq';

/** Many small tables, since a large one would stop all clients each time that it regrows. */
const SHARDS = 256;
/** A slot has three words of a key's digest, and then the number of that key's last change. */
const SLOT = 4;
const CHANGE = 3;
const MAX_LOAD = 0.75;

const wordAt = (digest: string, at: number): number =>
  digest.charCodeAt(at) |
  (digest.charCodeAt(at + 1) << 8) |
  (digest.charCodeAt(at + 2) << 16) |
  (digest.charCodeAt(at + 3) << 24);

/** A hash table with linear probing, from the digest of a key to a number above zero. */
class Shard {
  private slots = new Int32Array(4 * SLOT);
  private size = 0;

  /** Returns the number that the digest had before, or 0. */
  set(a: number, b: number, c: number, change: number): number {
    const { slots } = this;
    const mask = slots.length - SLOT;
    let at = a & mask;
    while (slots[at + CHANGE] && (slots[at] !== a || slots[at + 1] !== b || slots[at + 2] !== c)) {
      at = (at + SLOT) & mask;
    }
    const previous = slots[at + CHANGE]!;
    slots[at] = a;
    slots[at + 1] = b;
    slots[at + 2] = c;
    slots[at + CHANGE] = change;
    if (previous === 0 && ++this.size * SLOT > slots.length * MAX_LOAD) this.grow();
    return previous;
  }

  private grow(): void {
    const old = this.slots;
    this.slots = new Int32Array(2 * old.length);
    this.size = 0;
    for (let at = 0; at < old.length; at += SLOT) {
      if (old[at + CHANGE]) this.set(old[at]!, old[at + 1]!, old[at + 2]!, old[at + CHANGE]!);
    }
  }
}

/**
 * Finds the changes that hold the catalog's rows: those that set a key, and are its last. It keeps
 * no text. A key is known by 104 bits of its salted SHA-256, so the chance that any two of a billion
 * keys are confused is below 10^-13.
 */
export class LastChanges {
  /** The changes are numbered from 1. */
  count = 0;
  /** By the number of a change, 1 if it holds a row. */
  holdsRow = new Uint8Array(1024);
  private readonly salt = randomUUID();
  private readonly shards = new Array<Shard | undefined>(SHARDS);

  add([key, value]: CatalogChange): void {
    if (++this.count === this.holdsRow.length) {
      const longer = new Uint8Array(2 * this.count);
      longer.set(this.holdsRow);
      this.holdsRow = longer;
    }
    // As JSON, keys that differ in a lone surrogate also differ in UTF-8.
    const digest = hash('sha256', this.salt + JSON.stringify(key), 'binary');
    const index = digest.charCodeAt(12);
    this.shards[index] ??= new Shard();
    const shard = this.shards[index];
    const previous = shard.set(wordAt(digest, 0), wordAt(digest, 4), wordAt(digest, 8), this.count);
    this.holdsRow[previous] = 0;
    if (value !== null) this.holdsRow[this.count] = 1;
  }
}
