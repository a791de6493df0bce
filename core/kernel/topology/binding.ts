import type { CatalogChange } from '../../contracts/storage.js';
import type { Binding } from '../../contracts/topology.js';
import { fieldIdentity } from '../../message/field-encoding.js';
import type { Table } from '../../message/field-table.js';
import { change } from '../store/catalog.js';
import type { LiveExchange } from './exchange.js';
import type { LiveQueue } from './queue.js';
import { type BindingRecord, storeArguments } from './records.js';

export class LiveBinding implements Binding {
  readonly arguments: Table;
  /** What tells it from the other bindings of its source. */
  readonly identity: string;
  /** Whether the source's router has accepted it. */
  active = false;

  constructor(
    readonly source: LiveExchange,
    readonly destination: LiveQueue | LiveExchange,
    readonly key: string,
    args: Table,
  ) {
    this.arguments = args;
    this.identity = [destination.id, fieldIdentity(args), key].join('');
  }

  get catalogued(): boolean {
    return this.source.catalogued && this.destination.catalogued;
  }

  link(): void {
    this.source.outgoing.set(this.identity, this);
    this.destination.incoming.add(this);
  }

  unlink(): void {
    this.source.outgoing.delete(this.identity);
    this.destination.incoming.delete(this);
  }

  /** The catalog changes that store it or, if not `present`, delete it. */
  changes(present: boolean): CatalogChange[] {
    if (!this.catalogued) return [];
    return [change('binding', this.source.id + this.identity, present ? this.record() : undefined)];
  }

  private record(): BindingRecord {
    const { source, destination, key } = this;
    const args = storeArguments(this.arguments);
    return { source: source.id, destination: destination.id, key, arguments: args };
  }
}
