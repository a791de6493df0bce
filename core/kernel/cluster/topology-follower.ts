import type { CatalogChange } from '../../contracts/storage.js';
import { type ChangedRows, change } from '../store/catalog.js';
import { LiveBinding } from '../topology/binding.js';
import type { LiveExchange } from '../topology/exchange.js';
import type { LiveQueue } from '../topology/queue.js';
import {
  type BindingRecord,
  type ExchangeRecord,
  ID_LENGTH,
  loadArguments,
  type QueueRecord,
  type VhostRecord,
} from '../topology/records.js';
import { Removal } from '../topology/removal.js';
import { restoreResource } from '../topology/restore.js';
import type { Topology } from '../topology/topology.js';
import { LiveVhost } from '../topology/vhost.js';

type Resource = LiveExchange | LiveQueue;

/**
 * Makes the changes of other nodes to the topology here. What they clash with has not been stored
 * yet, or they would have seen it: it is overruled, and its declaration starts over.
 */
export class Follower {
  /** By id. */
  readonly resources = new Map<string, Resource>();
  private readonly vhosts = new Map<string, LiveVhost>();

  constructor(private readonly topology: Topology) {}

  /** Call it once the stored topology is there. */
  start(): void {
    const { topology, resources, vhosts } = this;
    for (const vhost of topology) {
      vhosts.set(vhost.id, vhost);
      for (const one of [...vhost.exchanges.values(), ...vhost.queues.values()]) {
        if (one.name !== '' || one.kind === 'queue') resources.set(one.id, one);
      }
    }
    topology.hooks.tap('topology', 'core', ({ action, kind, subject }) => {
      if (kind === 'binding') return;
      const index: Map<string, unknown> = kind === 'vhost' ? vhosts : resources;
      if (action === 'created') index.set(subject.id, subject);
      else index.delete(subject.id);
    });
    topology.catalog.follow((rows) => this.follow(rows));
  }

  /** Deletes a resource without asking the node that has its messages. */
  remove(resource: Resource): Promise<void> {
    const removal = new Removal(this.topology);
    if (resource.kind === 'exchange') return removal.exchange(resource).commit();
    const stored = removal.queue(resource).commit();
    this.background(resource.discard());
    return stored;
  }

  private follow(rows: ChangedRows): void {
    this.followDeletions(rows);
    // What belongs to something that this node is deleting must go with it.
    const strays: CatalogChange[] = [];
    for (const [id, record] of rows<VhostRecord>('vhost')) if (record) this.addVhost(id, record);
    for (const kind of ['exchange', 'queue'] as const) {
      for (const [id, record] of rows<ExchangeRecord | QueueRecord>(kind)) {
        if (record && !this.addResource(kind, id, record)) strays.push(change(kind, id));
      }
    }
    for (const [key, record] of rows<BindingRecord>('binding')) {
      if (record && !this.addBinding(record)) strays.push(change('binding', key));
    }
    this.background(this.topology.catalog.commit(strays));
  }

  private followDeletions(rows: ChangedRows): void {
    const deleted = (table: string): string[] =>
      [...rows(table)].filter(([, row]) => !row).map(([key]) => key);
    for (const id of deleted('vhost')) {
      const vhost = this.vhosts.get(id);
      if (vhost) this.background(this.topology.remove(vhost, true));
    }
    // Bindings go first and alone, as the other node has said which exchanges fall with them.
    const removal = new Removal(this.topology);
    for (const key of deleted('binding')) {
      const source = this.resources.get(key.slice(0, ID_LENGTH)) as LiveExchange | undefined;
      const binding = source?.outgoing.get(key.slice(ID_LENGTH));
      if (binding) removal.bindingAlone(binding);
    }
    this.background(removal.commit());
    for (const id of [...deleted('queue'), ...deleted('exchange')]) {
      const resource = this.resources.get(id);
      if (resource) this.background(this.remove(resource));
    }
  }

  private addVhost(id: string, { name }: VhostRecord): void {
    const { topology } = this;
    if (this.vhosts.has(id)) return;
    const rival = topology.get(name);
    if (rival) this.background(topology.remove(rival, true));
    topology.add(new LiveVhost(topology, id, name));
  }

  private addResource(kind: Resource['kind'], id: string, record: QueueRecord): boolean {
    const { topology } = this;
    const vhost = this.vhosts.get(record.vhost);
    if (!vhost || this.resources.has(id)) return vhost !== undefined;
    const rival = (kind === 'queue' ? vhost.queues : vhost.exchanges).get(record.name);
    if (rival) {
      rival.overruled = true;
      this.background(this.remove(rival));
    }
    const subject = restoreResource(vhost, kind, id, record);
    topology.matchType(subject);
    if (subject.kind === 'queue') {
      topology.hooks.topology?.call({ action: 'created', kind: 'queue', subject });
    } else topology.hooks.topology?.call({ action: 'created', kind: 'exchange', subject });
    return true;
  }

  private addBinding(record: BindingRecord): boolean {
    const source = this.resources.get(record.source);
    const destination = this.resources.get(record.destination);
    if (source?.kind !== 'exchange' || !destination) return false;
    const subject = new LiveBinding(
      source,
      destination,
      record.key,
      loadArguments(record.arguments),
    );
    if (source.outgoing.has(subject.identity)) return true;
    subject.link();
    if (source.router) source.offer(subject);
    this.topology.hooks.topology?.call({ action: 'created', kind: 'binding', subject });
    return true;
  }

  /** The catalog logs a commit that fails, and repeats it. */
  private background(work: Promise<unknown>): void {
    work.catch(() => {});
  }
}
