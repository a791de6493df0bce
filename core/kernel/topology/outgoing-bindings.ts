import { hashText } from '../../collections/hash-code.js';
import { HashTable } from '../../collections/hash-table.js';
import { OrderedSet } from '../../collections/ordered-set.js';
import type { KernelBinding } from './binding.js';

const hasIdentity = (binding: KernelBinding, identity: string): boolean =>
  binding.identity === identity;

/** The bindings that lead from an exchange, in order and by identity. No identity is kept. */
export class OutgoingBindings {
  private readonly ordered = new OrderedSet<KernelBinding>();
  /** Many exchanges never have a binding. */
  private byIdentity: HashTable<KernelBinding, string> | undefined;

  get size(): number {
    return this.ordered.size;
  }

  values(): Iterable<KernelBinding> {
    return this.ordered;
  }

  get(identity: string): KernelBinding | undefined {
    return this.byIdentity?.get(hashText(identity), identity);
  }

  has(identity: string): boolean {
    return this.get(identity) !== undefined;
  }

  /** The caller has checked that no binding has this identity. */
  add(binding: KernelBinding): void {
    this.ordered.add(binding);
    this.byIdentity ??= new HashTable(hasIdentity);
    this.byIdentity.add(hashText(binding.identity), binding);
  }

  delete(binding: KernelBinding): void {
    if (this.ordered.delete(binding)) this.byIdentity!.delete(hashText(binding.identity), binding);
  }
}
