import { type Binding, HashTable, hashText } from 'warrenmq';

/** A `Map` is the quicker to search, and up to this size it regrows in no time. */
const MAX_MAPPED_KEYS = 16_384;

/** The bindings of a key that has several. */
class SharedKey extends Set<Binding> {
  constructor(readonly key: string) {
    super();
  }
}

/** Most keys have one binding, and then need no set. */
type Bound = Binding | SharedKey;

const hasKey = (bound: Bound, key: string): boolean => bound.key === key;

/** The bindings of one exchange, by key. */
export class BindingsByKey {
  private readonly map = new Map<string, Bound>();
  /** It takes the map's place once that is full. */
  private table: HashTable<Bound, string> | undefined = undefined;

  bind(binding: Binding): void {
    const bound = this.get(binding.key);
    if (bound instanceof SharedKey) bound.add(binding);
    else if (bound) {
      this.delete(bound);
      this.add(new SharedKey(binding.key).add(bound).add(binding));
    } else this.add(binding);
  }

  unbind(binding: Binding): void {
    const bound = this.get(binding.key);
    const wasLast =
      bound instanceof SharedKey ? bound.delete(binding) && bound.size === 0 : bound === binding;
    if (wasLast) this.delete(bound!);
  }

  match(key: string, to: (binding: Binding) => void): void {
    const bound = this.get(key);
    if (bound instanceof SharedKey) for (const binding of bound) to(binding);
    else if (bound) to(bound);
  }

  private get(key: string): Bound | undefined {
    return this.table === undefined ? this.map.get(key) : this.table.get(hashText(key), key);
  }

  private add(bound: Bound): void {
    if (this.map.size === MAX_MAPPED_KEYS) {
      this.table = new HashTable(hasKey);
      for (const [key, mapped] of this.map) this.table.add(hashText(key), mapped);
      this.map.clear();
    }
    if (this.table) this.table.add(hashText(bound.key), bound);
    else this.map.set(bound.key, bound);
  }

  private delete(bound: Bound): void {
    if (this.table) this.table.delete(hashText(bound.key), bound);
    else this.map.delete(bound.key);
  }
}
