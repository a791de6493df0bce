import type { Binding } from '../../contracts/index.js';
import type { Table } from '../../message/field-table.js';
import type { KernelExchange } from './exchange.js';
import type { KernelQueue } from './queue.js';
import { argumentsIdentity } from './records.js';

export type QueueOrExchange = KernelQueue | KernelExchange;

const ACTIVE = -1;

let nextSerial = 0;

/**
 * A binding. It takes part in the topology from `link` until `unlink`. There may be millions, so it
 * has no field for what can be computed.
 */
export class KernelBinding implements Binding {
  readonly arguments: Table;
  readonly serial = nextSerial++;
  /** `ACTIVE`, or its source's count of `removals` when it was removed, or else 0. */
  private state = 0;

  constructor(
    readonly source: KernelExchange,
    readonly destination: QueueOrExchange,
    readonly key: string,
    args: Table,
  ) {
    this.arguments = args;
  }

  /** Whether the source's router has accepted it. */
  get active(): boolean {
    return this.state === ACTIVE;
  }

  set active(active: boolean) {
    if (active !== this.active) this.state = active ? ACTIVE : 0;
  }

  /** Unique among the bindings of its source. */
  get identity(): string {
    return this.destination.id + argumentsIdentity(this.arguments) + this.key;
  }

  /** Whether it was taken out of force after its source had counted this many `removals`. */
  removedAfter(removals: number): boolean {
    return this.state > removals;
  }

  markRemoved(): void {
    if (this.active) this.state = ++this.source.removals;
  }

  link(): void {
    // Or a replay that is under way would take it for a stored one.
    this.source.finishReplay();
    this.source.outgoing.add(this);
    this.destination.incoming.add(this);
  }

  unlink(): void {
    this.source.outgoing.delete(this);
    this.destination.incoming.delete(this);
  }
}
