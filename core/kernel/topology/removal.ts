import type { CatalogChange } from '../../contracts/storage.js';
import type { LiveBinding } from './binding.js';
import type { Environment } from './environment.js';
import type { LiveExchange } from './exchange.js';
import type { LiveQueue } from './queue.js';
import { changesOf } from './records.js';

/**
 * Takes things out of the topology, with all that falls with them: the bindings of a resource,
 * and an auto-delete exchange that has lost its last binding. It is stored as one commit.
 */
export class Removal {
  private readonly changes: CatalogChange[] = [];
  /** A list rather than recursion, since a chain of auto-delete exchanges can be long. */
  private readonly doomed: LiveExchange[] = [];

  constructor(private readonly env: Environment) {}

  binding(binding: LiveBinding): this {
    const { source } = binding;
    this.bindingAlone(binding);
    if (source.autoDelete && source.outgoing.size === 0) this.exchange(source);
    return this;
  }

  /** Spares an auto-delete source, as when the binding is taken back unused. */
  bindingAlone(binding: LiveBinding): this {
    binding.unlink();
    binding.source.release(binding);
    this.changes.push(...binding.changes(false));
    this.env.hooks.topology?.call({ action: 'deleted', kind: 'binding', subject: binding });
    return this;
  }

  exchange(exchange: LiveExchange): this {
    if (!exchange.deleted) this.doomed.push(exchange);
    exchange.deleted = true;
    return this;
  }

  queue(queue: LiveQueue): this {
    queue.deleted = true;
    queue.vhost.queues.delete(queue.name);
    if (queue.owner) queue.vhost.connections.get(queue.owner)?.delete(queue);
    for (const binding of queue.incoming) this.binding(binding);
    queue.gates?.close();
    this.env.logs.removeResource(queue);
    this.changes.push(...changesOf(queue, false));
    this.env.tally.churn.queuesDeleted++;
    this.env.hooks.topology?.call({ action: 'deleted', kind: 'queue', subject: queue });
    return this;
  }

  /** Completes the removal in memory at once, and resolves when it is durable. */
  commit(...further: CatalogChange[]): Promise<void> {
    for (const exchange of this.doomed) {
      exchange.vhost.exchanges.delete(exchange.name);
      for (const binding of exchange.outgoing.values()) this.binding(binding);
      for (const binding of exchange.incoming) this.binding(binding);
      exchange.deactivate();
      this.env.logs.removeResource(exchange);
      this.changes.push(...changesOf(exchange, false));
      this.env.hooks.topology?.call({ action: 'deleted', kind: 'exchange', subject: exchange });
    }
    return this.env.catalog.commit(this.changes.concat(further));
  }
}
