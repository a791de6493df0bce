import { LargeMap } from '../../collections/large-map.js';
import type { CatalogChange } from '../../contracts/index.js';
import { HookTable } from '../registry/hook-table.js';
import { inject, perBroker } from '../runtime/injection.js';
import { Catalog, type ChangedRows, change } from '../store/catalog.js';
import { KernelBinding, type QueueOrExchange } from '../topology/binding.js';
import type { KernelExchange } from '../topology/exchange.js';
import type { Pinned } from '../topology/queue.js';
import {
  type BindingRecord,
  decodeArguments,
  ID_LENGTH,
  type ResourceRecord,
  type VhostRecord,
} from '../topology/records.js';
import { ResourceActivator } from '../topology/resource-activator.js';
import { Topology } from '../topology/topology.js';
import { TopologyEditor } from '../topology/topology-editor.js';
import { type Origin, TopologyRecorder } from '../topology/topology-recorder.js';
import type { KernelVhost } from '../topology/vhost.js';

/** Vhosts or resources, by id. */
interface Index {
  set(id: string, subject: object): unknown;
  delete(id: string): boolean;
}

/** The catalog logs a commit that fails and repeats it, so nobody has to wait for one here. */
export const inBackground = (work: Promise<unknown>): void => void work.catch(() => {});

/**
 * Applies the changes of other nodes to this node's topology. A local resource that conflicts with
 * them has not been stored yet, or the other node would have seen it. So it is superseded: it is
 * deleted, and its declaration starts again.
 */
@perBroker()
export class TopologyFollower {
  /** By id. */
  readonly resources = new LargeMap<string, QueueOrExchange>();
  readonly vhosts = new Map<string, KernelVhost>();

  constructor(
    @inject(Topology) private readonly topology: Topology,
    @inject(TopologyEditor) private readonly editor: TopologyEditor,
    @inject(TopologyRecorder) private readonly recorder: TopologyRecorder,
    @inject(ResourceActivator) private readonly activator: ResourceActivator,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(HookTable) private readonly hooks: HookTable,
  ) {}

  /** Call it once the stored topology is loaded. */
  start(): void {
    const { topology, resources, vhosts } = this;
    for (const vhost of topology) vhosts.set(vhost.id, vhost);
    for (const resource of topology.resources()) resources.set(resource.id, resource);
    this.hooks.tap('topology', 'core', ({ action, kind, subject }) => {
      if (kind === 'binding') return;
      const index: Index = kind === 'vhost' ? vhosts : resources;
      if (action === 'created') index.set(subject.id, subject);
      else index.delete(subject.id);
    });
    this.catalog.follow((rows) => this.follow(rows));
  }

  /** Deletes a resource without asking the node that has its messages. */
  delete(resource: QueueOrExchange, origin?: Origin): Promise<void> {
    const removal = this.editor.removal(origin);
    if (resource.kind === 'exchange') return removal.exchange(resource).commit();
    return removal.queue(resource).commit();
  }

  /** The binding that has this key in the catalog. */
  binding(key: string): KernelBinding | undefined {
    const source = this.resources.get(key.slice(0, ID_LENGTH)) as KernelExchange | undefined;
    return source?.outgoing.get(key.slice(ID_LENGTH));
  }

  private follow(rows: ChangedRows): void {
    this.followDeletions(rows);
    // A new row may belong to something that this node is deleting. Then it must go too.
    const orphans: CatalogChange[] = [];
    for (const [id, record] of rows<VhostRecord>('vhost')) if (record) this.addVhost(id, record);
    for (const kind of ['exchange', 'queue'] as const) {
      for (const [id, record] of rows<ResourceRecord>(kind)) {
        if (record && !this.addResource(kind, id, record)) orphans.push(change(kind, id));
      }
    }
    for (const [key, record] of rows<BindingRecord>('binding')) {
      if (record && !this.addBinding(record)) orphans.push(change('binding', key));
    }
    inBackground(this.catalog.commit(orphans));
  }

  private followDeletions(rows: ChangedRows): void {
    const deleted = (table: string): string[] =>
      [...rows(table)].filter(([, row]) => !row).map(([key]) => key);
    for (const id of deleted('vhost')) {
      const vhost = this.vhosts.get(id);
      if (vhost) inBackground(this.topology.delete(vhost, 'remote'));
    }
    // These delete no auto-delete exchange: the other node has listed the exchanges that go.
    const removal = this.editor.removal('remote');
    for (const key of deleted('binding')) {
      const binding = this.binding(key);
      if (binding) removal.bindingOnly(binding);
    }
    inBackground(removal.commit());
    for (const id of [...deleted('queue'), ...deleted('exchange')]) {
      const resource = this.resources.get(id);
      if (resource) inBackground(this.delete(resource, 'remote'));
    }
  }

  private addVhost(id: string, { name }: VhostRecord): void {
    if (this.vhosts.has(id)) return;
    const conflicting = this.topology.get(name);
    if (conflicting) inBackground(this.topology.delete(conflicting, 'superseded'));
    this.topology.add(id, name, 'remote');
  }

  /** Returns false if its vhost is missing. */
  addResource(
    kind: QueueOrExchange['kind'],
    id: string,
    record: ResourceRecord,
    pinned?: Pinned,
  ): boolean {
    const vhost = this.vhosts.get(record.vhost);
    if (!vhost || this.resources.has(id)) return vhost !== undefined;
    const conflicting = (kind === 'queue' ? vhost.queues : vhost.exchanges).get(record.name);
    if (conflicting) {
      conflicting.superseded = true;
      inBackground(this.delete(conflicting));
    }
    const resource = this.editor.restore(vhost, kind, id, record, pinned);
    this.activator.activate(resource);
    this.recorder.announce('created', resource, 'remote');
    return true;
  }

  /** Returns false if one of its ends is missing. */
  addBinding(record: BindingRecord): boolean {
    const source = this.resources.get(record.source);
    const destination = this.resources.get(record.destination);
    if (source?.kind !== 'exchange' || !destination) return false;
    if (source.deleted || destination.deleted) return false;
    const args = decodeArguments(record.arguments);
    const binding = new KernelBinding(source, destination, record.key, args);
    if (source.outgoing.has(binding.identity)) return true;
    binding.link();
    if (source.router) source.replayBinding(binding, true);
    this.recorder.announce('created', binding, 'remote');
    return true;
  }
}
