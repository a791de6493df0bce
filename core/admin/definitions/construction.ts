import { forEachPaced } from '../../collections/paced.js';
import { createExchange, createQueue, withDefaultType } from '../../kernel/topology/creation.js';
import { assertSameExchange, assertSameQueue } from '../../kernel/topology/equivalence.js';
import type { LiveExchange } from '../../kernel/topology/exchange.js';
import type { LiveQueue } from '../../kernel/topology/queue.js';
import { Removal } from '../../kernel/topology/removal.js';
import type { Topology } from '../../kernel/topology/topology.js';
import type { LiveVhost } from '../../kernel/topology/vhost.js';
import { BrokerError, invalid } from '../../message/errors.js';
import type { RuleBook } from '../rule-book.js';
import type { Metadata } from '../vhost-rules.js';
import type { Entry } from './entries.js';
import { type ExchangeEntry, isSystemExchange } from './plan.js';

/**
 * Adds to the topology, and can take it all back: only by trying does one learn whether a plugin
 * accepts an exchange, a queue or a binding. As in RabbitMQ, what exists is left as it is.
 */
export class Construction {
  private readonly undoing: (() => Promise<unknown> | undefined)[] = [];

  constructor(
    private readonly topology: Topology,
    private readonly book: RuleBook,
  ) {}

  vhost(name: string, metadata: Partial<Metadata>): void {
    const { topology, book } = this;
    const existing = topology.get(name);
    const vhost = existing ?? topology.create(name);
    const before = book.of(vhost).metadata;
    void book.describe(vhost, { ...before, ...metadata });
    this.undoing.push(() =>
      existing
        ? book.describe(vhost, before)
        : Promise.all([topology.delete(name), book.forget(vhost)]),
    );
  }

  exchange({ vhost: place, auto_delete: autoDelete, ...entry }: ExchangeEntry): void {
    const vhost = this.book.vhost(place);
    const existing = vhost.exchanges.get(entry.name);
    if (existing) this.compare(() => assertSameExchange(existing, { ...entry, autoDelete }));
    else this.made(createExchange(vhost, { ...entry, autoDelete }));
  }

  queue({ vhost: place, auto_delete: autoDelete, type, ...entry }: Entry<'queues'>): void {
    const vhost = this.book.vhost(place);
    const declaration = withDefaultType(vhost, { ...entry, autoDelete });
    const existing = vhost.queues.get(entry.name);
    if (existing) {
      this.compare(() => assertSameQueue(existing, declaration));
      return;
    }
    // A queue that stood in for a stream would delete what its consumers expect to read again.
    if (type === 'stream' && !this.topology.registries.queueTypes.get(type)) {
      throw invalid(`unsupported queue type '${type}'`);
    }
    // As in RabbitMQ, `type` decides nothing: clients will declare the queue by its arguments.
    const queue = createQueue(vhost, declaration);
    this.made(queue);
    if (type && type !== queue.type) {
      const remedy = `for the type '${type}', give it the argument 'x-queue-type'`;
      this.topology.log.warn(`${queue.label} is imported as '${queue.type}'; ${remedy}`);
    }
  }

  binding(entry: Entry<'bindings'>): void {
    const { source, destination, destination_type: kind, routing_key: key } = entry;
    const vhost = this.book.vhost(entry.vhost);
    this.supply(vhost, source);
    if (kind === 'exchange') this.supply(vhost, destination);
    const binding = vhost.bindingOf({ source, destination, kind, key, arguments: entry.arguments });
    if (binding.source.outgoing.has(binding.identity)) return;
    void vhost.createBinding(binding);
    this.undoing.push(() => {
      if (binding.source.outgoing.get(binding.identity) !== binding) return undefined;
      return new Removal(this.topology).bindingAlone(binding).commit();
    });
  }

  async undo(): Promise<void> {
    const stored = new Set<Promise<unknown> | undefined>();
    await forEachPaced(this.undoing.reverse(), (step) => {
      const done = step();
      done?.catch((err) => this.topology.log.warn({ err }, 'a part of a failed import stays'));
      stored.add(done);
    });
    await Promise.allSettled(stored);
  }

  private supply(vhost: LiveVhost, name: string): void {
    if (!isSystemExchange(name) || vhost.exchanges.has(name)) return;
    this.made(createExchange(vhost, { name, type: 'topic', durable: true, internal: true }));
  }

  /** During a long import a client may start to use something new, and then it is kept. */
  private made(resource: LiveExchange | LiveQueue): void {
    const { vhost, name } = resource;
    this.undoing.push(() => {
      if (resource.deleted) return undefined;
      if (resource.kind === 'exchange') return vhost.deleteExchange(name, { ifUnused: true });
      return vhost.deleteQueue(name, { ifEmpty: true, ifUnused: true });
    });
  }

  private compare(assertEquivalent: () => void): void {
    try {
      assertEquivalent();
    } catch (error) {
      this.topology.log.warn(`the import keeps what exists: ${BrokerError.from(error).message}`);
    }
  }
}
