import type { CatalogChange } from 'warrenmq';

/** About one row is sampled for this many characters. */
const SAMPLE_INTERVAL = 8192;
/** V8 keeps integers below this off the heap, and a `Map` finds them faster than fractions. */
const HASH_RANGE = 2 ** 30;

/** FNV-1a with a last mixing step, as an integer below `HASH_RANGE`. */
function hashOf(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return Math.imul(hash ^ (hash >>> 16), 0x9e3779b1) >>> 2;
}

/**
 * Estimates the size of the rows that are neither replaced nor deleted, without keeping every key.
 * A row is sampled with a chance in proportion to its size. The hash of its key decides, so a later
 * change to the row finds the sample.
 */
export class LiveSize {
  /** In characters. */
  estimate = 0;
  /** By the hash of its key, the size that a sampled row stands for. */
  private readonly samples = new Map<number, number>();

  apply(changes: Iterable<CatalogChange>): void {
    const { samples } = this;
    for (const [key, value] of changes) {
      const hash = hashOf(key);
      const size = value === null ? 0 : key.length + value.length;
      const sampled = (hash / HASH_RANGE) * SAMPLE_INTERVAL < size;
      const weight = sampled ? Math.max(size, SAMPLE_INTERVAL) : 0;
      const before = samples.get(hash) ?? 0;
      this.estimate += weight - before;
      if (sampled) samples.set(hash, weight);
      else if (before > 0) samples.delete(hash);
    }
  }
}
