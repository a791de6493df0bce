import type { Cluster } from '../contracts/cluster.js';
import type { Logger } from '../contracts/services.js';
import type { Catalog } from '../kernel/catalog.js';
import type { Flow } from '../kernel/flow.js';
import type { HookTable } from '../kernel/hook-table.js';
import type { Logs } from '../kernel/logs.js';
import type { Registries } from '../kernel/registries.js';
import type { Tally } from '../kernel/tally.js';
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
  readonly flow: Flow;
  readonly tally: Tally;
  readonly log: Logger;
  /** While the broker stops, nothing is deleted for having lost its consumers. */
  readonly stopping: boolean;
}
