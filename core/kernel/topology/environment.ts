import type { Cluster } from '../../contracts/cluster.js';
import type { Logger } from '../../contracts/services.js';
import type { HookTable } from '../registry/hook-table.js';
import type { Registries } from '../registry/registries.js';
import type { FlowControl } from '../runtime/flow-control.js';
import type { Tally } from '../runtime/statistics.js';
import type { Catalog } from '../store/catalog.js';
import type { Logs } from '../store/logs.js';
import type { Routing } from './routing.js';

/** What vhosts, exchanges and queues need from the kernel. */
export interface Environment {
  readonly catalog: Catalog;
  readonly logs: Logs;
  /** Absent on a lone node. */
  readonly cluster: Cluster | undefined;
  readonly hooks: HookTable;
  readonly registries: Registries;
  readonly routing: Routing;
  readonly flow: FlowControl;
  readonly tally: Tally;
  readonly log: Logger;
  /** While the broker stops, nothing is deleted for having lost its consumers. */
  readonly stopping: boolean;
}
