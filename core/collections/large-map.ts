/** The most entries in the first map, which up to this size regrows in a few milliseconds. */
const FIRST = 65_536;
const SHARDS = 256;

function shardOf(key: string | number): number {
  if (typeof key === 'number') return key & (SHARDS - 1);
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  return hash & (SHARDS - 1);
}

/**
 * A map for millions of entries. A `Map` regrows all at once, and everybody waits for that, so this
 * one spreads what exceeds 65,536 entries over many small ones. Only up to there does it keep their
 * order. Iterating it yields the values.
 */
export class LargeMap<Key extends string | number, Value extends object> {
  private readonly first = new Map<Key, Value>();
  private shards: Map<Key, Value>[] | undefined;
  private sharded = 0;

  get size(): number {
    return this.first.size + this.sharded;
  }

  get(key: Key): Value | undefined {
    return this.first.get(key) ?? this.shards?.[shardOf(key)]?.get(key);
  }

  has(key: Key): boolean {
    return this.get(key) !== undefined;
  }

  set(key: Key, value: Value): void {
    const { first } = this;
    if ((!this.shards && first.size < FIRST) || first.has(key)) {
      first.set(key, value);
      return;
    }
    this.shards ??= Array.from({ length: SHARDS }, () => new Map());
    const shard = this.shards[shardOf(key)]!;
    if (!shard.has(key)) this.sharded++;
    shard.set(key, value);
  }

  delete(key: Key): void {
    if (this.first.delete(key) || !this.shards?.[shardOf(key)]?.delete(key)) return;
    if (--this.sharded === 0) this.shards = undefined;
  }

  clear(): void {
    this.first.clear();
    this.shards = undefined;
    this.sharded = 0;
  }

  [Symbol.iterator](): Iterator<Value> {
    return this.shards ? valuesOf([this.first, ...this.shards]) : this.first.values();
  }
}

function* valuesOf<Value>(maps: readonly Map<unknown, Value>[]): Generator<Value> {
  for (const map of maps) yield* map.values();
}
