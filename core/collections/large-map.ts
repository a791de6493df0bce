/** The most entries in a single map. This many are moved to shards in a few milliseconds. */
const MOST_UNSHARDED = 16_384;
const SHARDS = 256;

function shardOf(key: string | number): number {
  if (typeof key === 'number') return key & (SHARDS - 1);
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  return hash & (SHARDS - 1);
}

/**
 * A map for millions of entries. A `Map` regrows all at once, and everybody waits for that, so past
 * 16,384 entries this one splits into many small ones, and no longer keeps their order. Iterating
 * it yields the values.
 */
export class LargeMap<Key extends string | number, Value> {
  private whole = new Map<Key, Value>();
  private shards: Map<Key, Value>[] | undefined;
  private count = 0;

  get size(): number {
    return this.count;
  }

  get(key: Key): Value | undefined {
    return this.mapOf(key).get(key);
  }

  has(key: Key): boolean {
    return this.mapOf(key).has(key);
  }

  set(key: Key, value: Value): void {
    if (this.whole.size === MOST_UNSHARDED) this.split();
    const map = this.mapOf(key);
    const before = map.size;
    this.count += map.set(key, value).size - before;
  }

  delete(key: Key): void {
    if (this.mapOf(key).delete(key) && --this.count === 0) this.shards = undefined;
  }

  clear(): void {
    this.whole.clear();
    this.shards = undefined;
    this.count = 0;
  }

  [Symbol.iterator](): Iterator<Value> {
    return this.shards ? valuesOf(this.shards) : this.whole.values();
  }

  private mapOf(key: Key): Map<Key, Value> {
    return this.shards ? this.shards[shardOf(key)]! : this.whole;
  }

  private split(): void {
    this.shards = Array.from({ length: SHARDS }, () => new Map());
    for (const [key, value] of this.whole) this.mapOf(key).set(key, value);
    // It is not cleared, so that an iteration under way can finish.
    this.whole = new Map();
  }
}

function* valuesOf<Value>(maps: readonly Map<unknown, Value>[]): Generator<Value> {
  for (const map of maps) yield* map.values();
}
