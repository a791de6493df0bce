import type { CatalogChange, TopologyChange } from '../../contracts/index.js';
import { HookTable } from '../registry/hook-table.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import { CLUSTER, inject, perBroker } from '../runtime/injection.js';
import type { KernelBinding, QueueOrExchange } from './binding.js';
import { changeOf } from './records.js';

type Subject = QueueOrExchange | KernelBinding;
type Action = TopologyChange['action'];

/** Turns a change to a queue, exchange or binding into catalog changes and a call of the hook. */
@perBroker()
export class TopologyRecorder {
  constructor(
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(CLUSTER) private readonly cluster: ClusterView,
  ) {}

  /** The catalog of a cluster has what is transient too, so that the other nodes know of it. */
  isInCatalog(subject: Subject): boolean {
    if (this.cluster.clustered) return true;
    return 'kind' in subject ? subject.stored : subject.source.stored && subject.destination.stored;
  }

  changesOf(action: Action, subject: Subject): CatalogChange[] {
    return this.isInCatalog(subject) ? [changeOf(action, subject)] : [];
  }

  announce(action: Action, subject: Subject): void {
    const kind = 'kind' in subject ? subject.kind : 'binding';
    this.hooks.topology?.call({ action, kind, subject } as TopologyChange);
  }
}
