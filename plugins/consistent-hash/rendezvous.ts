import type { Binding } from 'warrenmq';
import { hashText, mix } from './hashing.js';

/** The destinations of one weight. */
interface Tier {
  readonly weight: number;
  readonly bindings: Binding[];
  readonly seeds: number[];
}

function weightOf(key: string): number {
  if (!/^[+-]?\d+$/.test(key)) throw new Error(`The binding key must be an integer: "${key}"`);
  const weight = Number(key);
  if (weight < 1) throw new Error('The binding key must be greater than 0');
  return weight;
}

const identify = ({ destination }: Binding): string => `${destination.kind} ${destination.name}`;

/**
 * Weighted rendezvous hashing: each destination gets a score for the key, and the highest wins. The
 * outcome depends only on names and weights, so there is no ring to store, and adding or removing a
 * destination moves only the keys that it wins.
 */
export class Rendezvous {
  private readonly weights = new Map<Binding, number>();
  /** Made when a message needs them, so that a run of bindings costs one rebuild. */
  private tiers: Tier[] | undefined;

  /** Throws unless the binding's key is a weight. */
  add(binding: Binding): void {
    this.weights.set(binding, weightOf(binding.key));
    this.tiers = undefined;
  }

  remove(binding: Binding): void {
    this.weights.delete(binding);
    this.tiers = undefined;
  }

  pick(hash: number): Binding | undefined {
    this.tiers ??= this.buildTiers();
    let winner: Binding | undefined;
    let bestScore = 0;
    for (const { weight, bindings, seeds } of this.tiers) {
      // Among equal weights the highest draw wins, so one logarithm for each tier is enough.
      let highest = -1;
      let highestIndex = 0;
      for (let index = 0; index < seeds.length; index++) {
        const draw = mix(hash ^ seeds[index]!) >>> 2;
        if (draw <= highest) continue;
        highest = draw;
        highestIndex = index;
      }
      const score = weight / -Math.log((highest + 0.5) / 2 ** 30);
      if (score <= bestScore) continue;
      bestScore = score;
      winner = bindings[highestIndex];
    }
    return winner;
  }

  /** The order of binding must not matter, as a restart may replay the bindings in another. */
  private buildTiers(): Tier[] {
    const entries = [...this.weights].map(([binding, weight]) => ({
      binding,
      weight,
      name: identify(binding),
    }));
    entries.sort((a, b) => a.weight - b.weight || (a.name < b.name ? -1 : 1));

    const tiers: Tier[] = [];
    const seeds = new Set<number>();
    const names = new Set<string>();
    for (const { binding, weight, name } of entries) {
      if (names.has(name)) continue;
      names.add(name);
      // Of two destinations with one seed, the second would never win.
      let seed = hashText(name);
      while (seeds.has(seed)) seed = (seed + 1) | 0;
      seeds.add(seed);
      if (tiers.at(-1)?.weight !== weight) tiers.push({ weight, bindings: [], seeds: [] });
      const tier = tiers.at(-1)!;
      tier.bindings.push(binding);
      tier.seeds.push(seed);
    }
    return tiers;
  }
}
