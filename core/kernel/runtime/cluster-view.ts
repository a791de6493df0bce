import type { Cluster, Exchange, Queue, QueueBackend } from '../../contracts/index.js';

/** All that the kernel knows of other nodes. The implementations are in `kernel/cluster`. */
export interface ClusterView extends Omit<Cluster, 'reference'> {
  /**
   * Whether there can be other nodes. If so, the catalog has transient resources too, logs move
   * between nodes, and no atomic step spans two logs.
   */
  readonly clustered: boolean;
  /** A backend that reaches the resource on any node. A lone node needs none. */
  reference(resource: Exchange | Queue, log: string): QueueBackend | undefined;
}
