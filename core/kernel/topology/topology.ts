import { forEachPaced, startEachPaced } from '../../collections/paced.js';
import type { Actor, CatalogChange, Logger, NodeInfo, Vhosts } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { shortString } from '../../message/field-encoding.js';
import { HookTable } from '../registry/hook-table.js';
import { Registries } from '../registry/registries.js';
import { inject, LOGGER, NODE, perBroker } from '../runtime/injection.js';
import { Startup } from '../runtime/startup.js';
import { StatisticsCollector } from '../runtime/statistics.js';
import { Catalog, change } from '../store/catalog.js';
import { Logs } from '../store/logs.js';
import { KernelBinding, type QueueOrExchange } from './binding.js';
import type { KernelExchange } from './exchange.js';
import {
  decodeArguments,
  keyOfBinding,
  newId,
  type ResourceRecord,
  UNFINISHED_REMOVALS,
  type VhostRecord,
} from './records.js';
import { ResourceActivator } from './resource-activator.js';
import { Routing } from './routing.js';
import { TopologyEditor } from './topology-editor.js';
import { type Origin, TopologyRecorder } from './topology-recorder.js';
import { KernelVhost } from './vhost.js';

/** The vhosts of the broker, and so all of its exchanges, queues and bindings. */
@perBroker()
export class Topology implements Vhosts {
  private readonly vhosts = new Map<string, KernelVhost>();
  /** The vhosts that the hook `newVhost` has yet to hear of, each with who created it. */
  private readonly unprepared = new Map<KernelVhost, Actor | undefined>();
  private exchangeTypeCount = 0;

  constructor(
    @inject(TopologyEditor) private readonly editor: TopologyEditor,
    @inject(ResourceActivator) private readonly activator: ResourceActivator,
    @inject(Routing) private readonly routing: Routing,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(Logs) private readonly logs: Logs,
    @inject(TopologyRecorder) private readonly recorder: TopologyRecorder,
    @inject(Registries) private readonly registries: Registries,
    @inject(StatisticsCollector) private readonly statistics: StatisticsCollector,
    @inject(Startup) private readonly startup: Startup,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(NODE) private readonly node: NodeInfo,
    @inject(LOGGER) private readonly log: Logger,
  ) {}

  [Symbol.iterator](): Iterator<KernelVhost> {
    return this.vhosts.values();
  }

  get(name: string): KernelVhost | undefined {
    return this.vhosts.get(name);
  }

  *resources(): Iterable<QueueOrExchange> {
    for (const vhost of this) yield* vhost.resources();
  }

  async declare(name: string, actor?: Actor): Promise<KernelVhost> {
    const vhost = this.vhosts.get(name) ?? this.create(name, actor);
    if (!this.startup.beforeReplay) await this.prepare(vhost);
    await this.catalog.flush();
    // Another node may have stored one of this name first.
    return this.vhosts.get(name) ?? vhost;
  }

  /** Lets plugins fill a vhost, if it is new. If one fails, they are asked again the next time. */
  async prepare(vhost: KernelVhost): Promise<void> {
    const actor = this.unprepared.get(vhost);
    if (!this.unprepared.delete(vhost)) return;
    await this.hooks.newVhost?.promise(vhost, actor).catch((error) => {
      if (!vhost.deleted) this.unprepared.set(vhost, actor);
      throw error;
    });
  }

  /** Adds a vhost that does not exist yet, and starts to store it. Call `prepare` afterwards. */
  create(name: string, actor?: Actor): KernelVhost {
    if (name === '') throw new BrokerError('precondition-failed', 'a vhost needs a name');
    shortString(name, 'the name of the vhost');
    const id = newId();
    void this.catalog.commit([change('vhost', id, { name } satisfies VhostRecord)]);
    const vhost = this.add(id, name, actor);
    this.addStandardExchanges(vhost, actor);
    this.unprepared.set(vhost, actor);
    return vhost;
  }

  /** Adds a vhost in memory only. */
  add(id: string, name: string, origin: Origin): KernelVhost {
    const vhost = this.newVhost(id, name);
    this.vhosts.set(name, vhost);
    this.logs.addResource(vhost);
    this.recorder.announce('created', vhost, origin);
    return vhost;
  }

  /**
   * Deletes a vhost with all that is in it. It is `superseded` if another node has stored one of the
   * same name first.
   */
  async delete(vhost: KernelVhost, cause?: Origin | 'superseded'): Promise<void> {
    this.vhosts.delete(vhost.name);
    this.unprepared.delete(vhost);
    vhost.deleted = true;
    this.statistics.vhostDeleted(vhost);
    const reason = new BrokerError('connection-forced', `vhost '${vhost.name}' was deleted`);
    const actor = typeof cause === 'object' ? cause : undefined;
    const closed = startEachPaced([...vhost.connections.keys()], (one) => one.close(reason, actor));
    const removal = this.editor.removal(cause === 'superseded' ? undefined : cause);
    const removed = removal.vhost(vhost).commit();
    this.logs.removeResource(vhost);
    this.recorder.announce('deleted', vhost, cause === 'superseded' ? 'remote' : cause);
    await Promise.all([removed, closed]);
  }

  /** Loads the stored topology. Nothing is in service until `activateAll`. */
  restore(withTransient: boolean): void {
    const { catalog } = this;
    const vhosts = new Map<string, KernelVhost>();
    const resources = new Map<string, QueueOrExchange>();
    const interrupted = [...catalog.take(UNFINISHED_REMOVALS).keys()];
    const leftOver: CatalogChange[] = [];
    const unbound = new Set<KernelExchange>();
    const skip = (kind: string, key: string, name: string): void => {
      if (interrupted.length > 0) leftOver.push(change(kind, key));
      else
        this.log.warn(`the stored ${kind} '${name}' is left out, as what it belongs to is missing`);
    };

    for (const [id, { name }] of catalog.take<VhostRecord>('vhost')) {
      const vhost = this.newVhost(id, name);
      vhosts.set(id, vhost);
      this.vhosts.set(name, vhost);
      this.logs.addResource(vhost);
    }
    for (const kind of ['exchange', 'queue'] as const) {
      for (const [id, record] of catalog.take<ResourceRecord>(kind)) {
        const vhost = vhosts.get(record.vhost);
        if (!vhost) skip(kind, id, record.name);
        else if (withTransient || !(record.transient || 'owner' in record)) {
          resources.set(id, this.editor.restore(vhost, kind, id, record));
        }
      }
    }
    for (const record of catalog.takeBindings()) {
      const source = resources.get(record.source);
      const destination = resources.get(record.destination);
      if (source?.kind === 'exchange' && destination) {
        const args = decodeArguments(record.arguments);
        new KernelBinding(source, destination, record.key, args).link();
        continue;
      }
      skip('binding', keyOfBinding(record), record.key);
      if (source?.kind === 'exchange' && source.autoDelete) unbound.add(source);
    }
    if (interrupted.length > 0) this.finishRemovals(interrupted, leftOver, unbound);
  }

  /** Completes the deletions that a crash has cut short. The catalog repeats a commit that fails. */
  private finishRemovals(
    ids: readonly string[],
    leftOver: readonly CatalogChange[],
    unbound: Iterable<KernelExchange>,
  ): void {
    const removal = this.editor.removal();
    for (const exchange of unbound) if (!exchange.inUse) removal.exchange(exchange);
    removal.commit().catch(() => {});
    void this.catalog.commit([...leftOver, ...ids.map((id) => change(UNFINISHED_REMOVALS, id))]);
  }

  /** Gives a new broker the vhost `/`. If an operator deletes that later, it stays deleted. */
  seed(): void {
    if (this.catalog.take('node').has('created')) return;
    void this.catalog.commit([change('node', 'created', true)]);
    if (!this.vhosts.has('/')) this.create('/');
  }

  /** Puts in service whatever has its type now, and adds the standard exchanges of the types. */
  async activateAll(): Promise<void> {
    await forEachPaced(this.resources(), (resource) => {
      this.activator.activate(resource);
      return resource.kind === 'exchange' && resource.replayed;
    });
    await forEachPaced(this, (vhost) => this.addStandardExchanges(vhost));
  }

  /** At a start, so that the next plugin's `setup` finds them as it would on a running broker. */
  async addStandardExchangesOfNewTypes(): Promise<void> {
    const { length } = this.registries.exchangeTypes.names();
    if (length === this.exchangeTypeCount) return;
    this.exchangeTypeCount = length;
    await forEachPaced(this, (vhost) => this.addStandardExchanges(vhost));
  }

  private newVhost(id: string, name: string): KernelVhost {
    const { editor, routing, startup, node, log } = this;
    return new KernelVhost(id, name, editor, routing, startup, node.limits, log);
  }

  private addStandardExchanges(vhost: KernelVhost, actor?: Actor): void {
    const { exchangeTypes } = this.registries;
    for (const type of exchangeTypes.names()) {
      for (const standard of exchangeTypes.get(type)?.standard ?? []) {
        if (vhost.exchanges.has(standard.name)) continue;
        try {
          this.editor.createExchange(vhost, { ...standard, type, durable: true }, actor);
        } catch (error) {
          const { message } = BrokerError.from(error);
          this.log.warn(`exchange '${standard.name}' stays out of service: ${message}`);
        }
      }
    }
  }
}
