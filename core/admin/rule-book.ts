import { forEachPaced } from '../collections/paced.js';
import type { CatalogChange } from '../contracts/storage.js';
import { type ChangedRows, change } from '../kernel/store/catalog.js';
import type { Topology } from '../kernel/topology/topology.js';
import type { LiveVhost } from '../kernel/topology/vhost.js';
import { BrokerError } from '../message/errors.js';
import { policyRecord, readPolicy } from './stored-policy.js';
import { isPolicy, type Metadata, type Parameter, VhostRules } from './vhost-rules.js';

// The catalog's tables. They go by the vhost's id, so a new vhost of the same name starts afresh.
const METADATA = 'vhost-metadata-v1';
const PARAMETERS = 'vhost-parameter-v1';

const parameterChange = (
  id: string,
  component: string,
  name: string,
  value?: unknown,
): CatalogChange => change(PARAMETERS, JSON.stringify([id, component, name]), value);

/** Keeps the rules of every vhost: in the catalog, and in force. */
export class RuleBook {
  constructor(private readonly topology: Topology) {}

  /** Loads what is stored, and drops what belonged to a vhost that has gone. */
  async restore(): Promise<void> {
    const { catalog } = this.topology;
    const vhosts = new Map([...this.topology].map((vhost) => [vhost.id, vhost]));
    const stale: CatalogChange[] = [];
    for (const [id, metadata] of catalog.take<Metadata>(METADATA)) {
      const vhost = vhosts.get(id);
      if (vhost) this.of(vhost).metadata = metadata;
      else stale.push(change(METADATA, id));
    }
    for (const [key, value] of catalog.take(PARAMETERS)) {
      const [id, component, name] = JSON.parse(key) as [string, string, string];
      const vhost = vhosts.get(id);
      if (vhost) this.of(vhost).set(await this.read({ component, name, value }));
      else stale.push(change(PARAMETERS, key));
    }
    void catalog.commit(stale);
    catalog.follow((rows) => this.follow(rows));
  }

  /** The vhost of this name. It throws `not-found` if there is none. */
  vhost(name: string): LiveVhost {
    const vhost = this.topology.get(name);
    if (!vhost) throw new BrokerError('not-found', `Virtual host '${name}' does not exist`);
    return vhost;
  }

  /** The named vhost, or else all. */
  vhosts(name?: string): LiveVhost[] {
    return name === undefined ? [...this.topology] : [this.vhost(name)];
  }

  of(vhost: LiveVhost): VhostRules {
    const { registries, log } = this.topology;
    if (!(vhost.rules instanceof VhostRules))
      vhost.rules = new VhostRules(registries.queueTypes, log);
    return vhost.rules as VhostRules;
  }

  describe(vhost: LiveVhost, metadata: Metadata): Promise<void> {
    this.of(vhost).metadata = metadata;
    return this.topology.catalog.commit([change(METADATA, vhost.id, metadata)]);
  }

  set(vhost: LiveVhost, given: readonly Parameter[]): Promise<void> {
    const parameters = given.map((one) => this.of(vhost).withLegacyMark(one));
    for (const parameter of parameters) this.of(vhost).set(parameter);
    const changes = parameters.map((one) =>
      parameterChange(
        vhost.id,
        one.component,
        one.name,
        isPolicy(one.component) ? policyRecord(one) : one.value,
      ),
    );
    return this.enact(vhost, parameters, changes);
  }

  delete(vhost: LiveVhost, parameter: Parameter): Promise<void> {
    const { component, name } = parameter;
    this.of(vhost).delete(component, name);
    return this.enact(vhost, [parameter], [parameterChange(vhost.id, component, name)]);
  }

  /** Removes what is stored of a deleted vhost, as a parameter may hold a password. */
  forget(vhost: LiveVhost): Promise<void> {
    const { parameters } = this.of(vhost);
    const changes = parameters.map(({ component, name }) =>
      parameterChange(vhost.id, component, name),
    );
    return this.topology.catalog.commit([...changes, change(METADATA, vhost.id)]);
  }

  private async read(stored: Parameter): Promise<Parameter> {
    return isPolicy(stored.component) ? readPolicy(stored, this.topology.log) : stored;
  }

  /** Puts in force what another node has changed. */
  private async follow(rows: ChangedRows): Promise<void> {
    const withId = (id: string): LiveVhost | undefined =>
      [...this.topology].find((vhost) => vhost.id === id);
    for (const [id, metadata] of rows<Metadata>(METADATA)) {
      const vhost = withId(id);
      if (vhost && metadata) this.of(vhost).metadata = metadata;
    }
    const governed = new Set<LiveVhost>();
    for (const [key, value] of rows(PARAMETERS)) {
      const [id, component, name] = JSON.parse(key) as [string, string, string];
      const vhost = withId(id);
      if (!vhost) continue;
      if (value === undefined) this.of(vhost).delete(component, name);
      else this.of(vhost).set(await this.read({ component, name, value }));
      if (isPolicy(component)) governed.add(vhost);
    }
    for (const vhost of governed) await applyPolicies(vhost);
  }

  private async enact(
    vhost: LiveVhost,
    parameters: readonly Parameter[],
    changes: readonly CatalogChange[],
  ): Promise<void> {
    const stored = this.topology.catalog.commit(changes);
    if (parameters.some(({ component }) => isPolicy(component))) await applyPolicies(vhost);
    await stored;
  }
}

async function applyPolicies(vhost: LiveVhost): Promise<void> {
  await forEachPaced(vhost.exchanges.values(), (exchange) => exchange.applyPolicy());
  await forEachPaced(vhost.queues.values(), (queue) => queue.applyPolicy());
}
