import type { Cluster } from '../../contracts/cluster.js';
import type { Logger } from '../../contracts/services.js';
import type { Vhosts } from '../../contracts/topology.js';
import { BrokerError } from '../../message/errors.js';
import { shortString } from '../../message/field-encoding.js';
import { HookTable } from '../registry/hook-table.js';
import { Registries } from '../registry/registries.js';
import { FlowControl } from '../runtime/flow-control.js';
import { inject, LOGGER, perBroker } from '../runtime/injection.js';
import { Tally } from '../runtime/statistics.js';
import { Catalog, change } from '../store/catalog.js';
import { Logs } from '../store/logs.js';
import { createExchange } from './creation.js';
import type { Environment } from './environment.js';
import type { LiveExchange } from './exchange.js';
import { fitGates } from './gates.js';
import type { LiveQueue } from './queue.js';
import { newId, type VhostRecord } from './records.js';
import { Removal } from './removal.js';
import { restoreVhosts } from './restore.js';
import { Routing } from './routing.js';
import { LiveVhost } from './vhost.js';

/** The vhosts. It keeps their exchanges and queues in step with the types that plugins offer. */
@perBroker()
export class Topology implements Vhosts, Environment {
  stopping = false;
  cluster: Cluster | undefined;
  private readonly vhosts = new Map<string, LiveVhost>();

  constructor(
    @inject(Catalog) readonly catalog: Catalog,
    @inject(Logs) readonly logs: Logs,
    @inject(HookTable) readonly hooks: HookTable,
    @inject(Registries) readonly registries: Registries,
    @inject(Routing) readonly routing: Routing,
    @inject(FlowControl) readonly flow: FlowControl,
    @inject(Tally) readonly tally: Tally,
    @inject(LOGGER) readonly log: Logger,
  ) {}

  [Symbol.iterator](): Iterator<LiveVhost> {
    return this.vhosts.values();
  }

  get(name: string): LiveVhost | undefined {
    return this.vhosts.get(name);
  }

  async declare(name: string): Promise<LiveVhost> {
    const vhost = this.vhosts.get(name) ?? this.create(name);
    await this.catalog.flush();
    // Another node may have stored one of this name first.
    return this.vhosts.get(name) ?? vhost;
  }

  async delete(name: string): Promise<void> {
    const vhost = this.vhosts.get(name);
    if (!vhost) throw new BrokerError('not-found', `vhost ${name} not found`);
    await this.remove(vhost, false);
  }

  async remove(vhost: LiveVhost, remote: boolean): Promise<void> {
    const { name } = vhost;
    this.vhosts.delete(name);
    vhost.deleted = true;
    this.tally.vhostDeleted(vhost);
    const reason = new BrokerError('connection-forced', `vhost '${name}' was deleted`);
    const closed = [...vhost.connections.keys()].map((connection) => connection.close(reason));

    const removal = new Removal(this);
    const queues = [...vhost.queues.values()];
    for (const queue of queues) removal.queue(queue);
    for (const exchange of vhost.exchanges.values()) if (exchange.name) removal.exchange(exchange);
    const stored = removal.commit(change('vhost', vhost.id));
    this.logs.removeResource(vhost);
    this.hooks.topology?.call({ action: 'deleted', kind: 'vhost', subject: vhost, remote });
    await Promise.all([stored, ...closed, ...queues.map((queue) => queue.discard())]);
  }

  /** Loads what is stored. A new node gets the vhost `/`. */
  async restore(): Promise<void> {
    for (const vhost of await restoreVhosts(this)) this.vhosts.set(vhost.name, vhost);
    if (this.catalog.take('node').has('created')) return;
    void this.catalog.commit([change('node', 'created', true)]);
    if (!this.vhosts.has('/')) this.create('/');
  }

  /** Puts in service whatever has its type now, and adds the types' standard exchanges. */
  matchTypes(): void {
    for (const vhost of this.vhosts.values()) {
      for (const resource of vhost.resources()) this.matchType(resource);
      this.addStandardExchanges(vhost);
    }
  }

  matchType(resource: LiveExchange | LiveQueue): void {
    const { exchangeTypes, queueTypes } = this.registries;
    if (resource.kind === 'queue') {
      const type = queueTypes.get(resource.type);
      if (type && !resource.active) this.attempt(resource.label, () => resource.activate(type));
    } else if (resource.name !== '' && !resource.router && exchangeTypes.get(resource.type)) {
      this.attempt(resource.label, () => resource.activate());
    }
    fitGates(resource, 'started');
  }

  /** Takes out of service whatever has lost its type. Its bindings and messages stay. */
  dropMissingTypes(): void {
    for (const vhost of this.vhosts.values()) {
      for (const resource of vhost.resources()) {
        if (resource.outdated) resource.deactivate();
        resource.gates?.review();
      }
    }
  }

  closeQueues(): void {
    for (const { queues } of this.vhosts.values()) {
      for (const queue of queues.values()) queue.deactivate();
    }
  }

  /** Adds a vhost that does not exist yet, and starts to store it. */
  create(name: string): LiveVhost {
    if (name === '') throw new BrokerError('precondition-failed', 'a vhost needs a name');
    shortString(name, 'the name of the vhost');
    const vhost = new LiveVhost(this, newId(), name);
    void this.catalog.commit([change('vhost', vhost.id, { name } satisfies VhostRecord)]);
    this.add(vhost);
    this.addStandardExchanges(vhost);
    return vhost;
  }

  add(vhost: LiveVhost): void {
    this.vhosts.set(vhost.name, vhost);
    this.logs.addResource(vhost);
    this.hooks.topology?.call({ action: 'created', kind: 'vhost', subject: vhost });
  }

  private addStandardExchanges(vhost: LiveVhost): void {
    const { exchangeTypes } = this.registries;
    for (const type of exchangeTypes.names()) {
      for (const standard of exchangeTypes.get(type)?.standard ?? []) {
        if (vhost.exchanges.has(standard.name)) continue;
        const declaration = { ...standard, type, durable: true };
        this.attempt(`exchange '${standard.name}'`, () => createExchange(vhost, declaration));
      }
    }
  }

  private attempt(label: string, activate: () => void): void {
    try {
      activate();
    } catch (error) {
      this.log.warn(`${label} stays out of service: ${BrokerError.from(error).message}`);
    }
  }
}
