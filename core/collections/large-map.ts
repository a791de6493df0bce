/** Rehashing a `Map` of this many entries takes about 10 ms. */
const MAX_PART_SIZE = 2 ** 17;

/**
 * A map for millions of entries. A `Map` rehashes all its entries at once as it grows or shrinks,
 * which holds up every client, so this is a list of maps of a bounded size. It may be changed while
 * it is iterated over. It keeps the order of insertion only until it outgrows its first part.
 */
export class LargeMap<Key, Value extends {}> implements ReadonlyMap<Key, Value> {
  private readonly part = new Map<Key, Value>();
  private rest: LargeMap<Key, Value> | undefined;

  get size(): number {
    return this.part.size + (this.rest?.size ?? 0);
  }

  get(key: Key): Value | undefined {
    return this.part.get(key) ?? this.rest?.get(key);
  }

  has(key: Key): boolean {
    return this.part.has(key) || this.rest?.has(key) === true;
  }

  set(key: Key, value: Value): this {
    const { part } = this;
    if (part.has(key) || (part.size < MAX_PART_SIZE && !this.rest?.has(key))) part.set(key, value);
    else {
      this.rest ??= new LargeMap();
      this.rest.set(key, value);
    }
    return this;
  }

  delete(key: Key): boolean {
    return this.part.delete(key) || this.rest?.delete(key) === true;
  }

  *keys(): MapIterator<Key> {
    for (const part of this.parts()) yield* part.keys();
  }

  *values(): MapIterator<Value> {
    for (const part of this.parts()) yield* part.values();
  }

  *entries(): MapIterator<[Key, Value]> {
    for (const part of this.parts()) yield* part;
  }

  [Symbol.iterator](): MapIterator<[Key, Value]> {
    return this.entries();
  }

  forEach(visit: (value: Value, key: Key, map: this) => void, thisArg?: unknown): void {
    for (const [key, value] of this) visit.call(thisArg, value, key, this);
  }

  private *parts(): Generator<Map<Key, Value>> {
    for (let map: LargeMap<Key, Value> | undefined = this; map; map = map.rest) yield map.part;
  }
}
