import type { CatalogChange } from 'warrenmq';

/** About one row is sampled for this many characters. */
const SAMPLE_INTERVAL = 8192;

/** FNV-1a with a last mixing step, as a number in [0, 1). */
function hashFraction(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return (Math.imul(hash ^ (hash >>> 16), 0x9e3779b1) >>> 0) / 2 ** 32;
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
      const fraction = hashFraction(key);
      const size = value === null ? 0 : key.length + value.length;
      const weight = fraction * SAMPLE_INTERVAL < size ? Math.max(size, SAMPLE_INTERVAL) : 0;
      this.estimate += weight - (samples.get(fraction) ?? 0);
      if (weight > 0) samples.set(fraction, weight);
      else samples.delete(fraction);
    }
  }
}
