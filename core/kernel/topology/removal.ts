import type { CatalogChange } from '../../contracts/index.js';
import type { StatisticsCollector } from '../runtime/statistics.js';
import type { Catalog } from '../store/catalog.js';
import type { Logs } from '../store/logs.js';
import type { KernelBinding, QueueOrExchange } from './binding.js';
import type { KernelExchange } from './exchange.js';
import type { KernelQueue } from './queue.js';
import type { TopologyRecorder } from './topology-recorder.js';

/**
 * A cascading deletion, which is stored as one commit. A queue or exchange takes its bindings with
 * it, and the last binding of an auto-delete exchange takes that exchange.
 */
export class Removal {
  private readonly changes: CatalogChange[] = [];
  /** A work list in place of recursion, since a chain of auto-delete exchanges can be long. */
  private readonly exchanges: KernelExchange[] = [];

  constructor(
    private readonly catalog: Catalog,
    private readonly logs: Logs,
    private readonly recorder: TopologyRecorder,
    private readonly statistics: StatisticsCollector,
  ) {}

  binding(binding: KernelBinding): this {
    const { source } = binding;
    this.bindingOnly(binding);
    if (source.autoDelete && source.outgoing.size === 0) this.exchange(source);
    return this;
  }

  /** Removes a binding, and keeps its source even if that is an auto-delete exchange. */
  bindingOnly(binding: KernelBinding): this {
    binding.unlink();
    binding.source.deactivateBinding(binding);
    this.record(binding);
    return this;
  }

  exchange(exchange: KernelExchange): this {
    if (!exchange.deleted) this.exchanges.push(exchange);
    exchange.deleted = true;
    return this;
  }

  /** The caller must also `discard` the queue's messages. */
  queue(queue: KernelQueue): this {
    queue.deleted = true;
    queue.vhost.queues.delete(queue.name);
    if (queue.owner) queue.vhost.connections.get(queue.owner)?.delete(queue);
    for (const binding of queue.incoming) this.binding(binding);
    queue.gates?.close();
    this.logs.removeResource(queue);
    this.statistics.churn.queuesDeleted++;
    this.record(queue);
    return this;
  }

  /** Completes the removal in memory at once, and resolves when it is durable. */
  commit(...further: CatalogChange[]): Promise<void> {
    for (const exchange of this.exchanges) {
      exchange.vhost.exchanges.delete(exchange.name);
      for (const binding of exchange.outgoing.values()) this.binding(binding);
      for (const binding of exchange.incoming) this.binding(binding);
      exchange.closeRouter();
      this.logs.removeResource(exchange);
      this.record(exchange);
    }
    return this.catalog.commit(this.changes.concat(further));
  }

  private record(subject: QueueOrExchange | KernelBinding): void {
    this.changes.push(...this.recorder.changesOf('deleted', subject));
    this.recorder.announce('deleted', subject);
  }
}
