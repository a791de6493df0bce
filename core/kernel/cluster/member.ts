import { forEachPaced, startEachPaced } from '../../collections/paced.js';
import type { CatalogChange, Member, QueueBackend } from '../../contracts/index.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import { HookTable } from '../registry/hook-table.js';
import { FlowControl } from '../runtime/flow-control.js';
import { inject, perBroker } from '../runtime/injection.js';
import { Catalog } from '../store/catalog.js';
import { Logs, MAIN_LOG } from '../store/logs.js';
import type { QueueOrExchange } from '../topology/binding.js';
import type { KernelQueue } from '../topology/queue.js';
import { ResourceActivator } from '../topology/resource-activator.js';
import { Routing } from '../topology/routing.js';
import { Topology } from '../topology/topology.js';
import { type PinnedEdit, TopologyEditor } from '../topology/topology-editor.js';
import { pinnedOf } from '../topology/topology-recorder.js';
import type { KernelVhost } from '../topology/vhost.js';
import { Jobs } from './jobs.js';
import { PartitionTable } from './partition-table.js';
import { KernelPeers } from './peers.js';
import { PinnedFollower } from './pinned-follower.js';
import { TopologyFollower } from './topology-follower.js';

/** What a cluster plugin can ask of the kernel. */
@perBroker()
export class ClusterMember implements Member {
  readonly mainLog = MAIN_LOG;

  constructor(
    @inject(TopologyFollower) private readonly follower: TopologyFollower,
    @inject(PinnedFollower) private readonly pinnedFollower: PinnedFollower,
    @inject(TopologyEditor) private readonly editor: TopologyEditor,
    @inject(KernelPeers) private readonly peers: KernelPeers,
    @inject(Topology) private readonly topology: Topology,
    @inject(ResourceActivator) private readonly activator: ResourceActivator,
    @inject(Routing) private readonly routing: Routing,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(Logs) private readonly logs: Logs,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(FlowControl) private readonly flow: FlowControl,
    @inject(Jobs) private readonly jobs: Jobs,
    @inject(PartitionTable) private readonly partitions: PartitionTable,
  ) {}

  get strain(): Promise<void> | undefined {
    return this.flow.pausedLocally ? this.flow.nextChange().promise : undefined;
  }

  apply(changes: readonly CatalogChange[]): Promise<void> {
    return this.catalog.apply(changes);
  }

  applyPinned(changes: readonly CatalogChange[], takeOver = false): Promise<unknown> {
    return this.pinnedFollower.apply(changes, takeOver);
  }

  editPinned(request: PinnedEdit): Promise<void> {
    return this.editor.editPinned(this.resource(request.queue), request);
  }

  async openLog(name: string): Promise<void> {
    const queues: KernelQueue[] = [];
    await this.logs.openLog(name, () => {
      // Messages pass through exchanges all the time, but reach the queues only once this resolves.
      for (const resource of this.resourcesOf(name)) {
        if (resource.kind === 'queue') queues.push(resource);
        else this.reopen(resource);
      }
      this.partitions.logOpened(name);
    });
    await forEachPaced(queues, (queue) => this.reopen(queue));
    await this.logs.restore(name);
    for (const { log, gates } of [...this.follower.resources.values()]) {
      if (log === name && gates) await gates.ready();
    }
    this.jobs.logOpened(name);
  }

  async stopJobs(log: string): Promise<void> {
    await Promise.all([this.jobs.logLeaving(log), this.partitions.logLeaving(log)]);
  }

  leaseChanged(valid: boolean): void {
    this.jobs.leaseChanged(valid);
  }

  closeLog(name: string): Promise<void> {
    void this.stopJobs(name);
    return this.logs.closeLog(name, () => {
      this.partitions.logClosed(name);
      const queues: KernelQueue[] = [];
      // The cluster plugin keeps messages and consumers from the queues, but not from streams.
      for (const resource of this.resourcesOf(name)) {
        if (resource.kind === 'queue' && !resource.usesStream) queues.push(resource);
        else this.reopen(resource);
      }
      return forEachPaced(queues, (queue) => this.reopen(queue));
    });
  }

  abandon(log: string): Promise<void> {
    return this.deleteIf((resource) => resource.log === log);
  }

  abandonAll(): Promise<void> {
    return this.deleteIf((resource) => !resource.stored);
  }

  resource(id: string): QueueOrExchange | undefined {
    return this.follower.resources.get(id);
  }

  declared(resource: QueueOrExchange): Promise<void> | undefined {
    if (resource.kind === 'exchange') return this.catalog.flush();
    return resource.uncommitted ? resource.committed() : undefined;
  }

  backend(queue: KernelQueue): QueueBackend | undefined {
    return queue.local;
  }

  receive(resource: QueueOrExchange, message: Message, receipt: Receipt | undefined): void {
    if (resource.kind === 'queue') {
      resource.enqueueLocally(message, receipt);
      return;
    }
    this.routing.publish(resource, message, receipt, {});
    // The node that it was published to has counted it.
    resource.traffic.published--;
  }

  holdPublishers(alarm?: string): () => void {
    return this.flow.pause({ alarm, remote: true });
  }

  applyBackPressure(until: Promise<void>, message: Message): void {
    this.flow.applyBackPressure(until, message);
  }

  backPressureOf(work: () => void): Promise<void> | undefined {
    this.flow.backPressure = undefined;
    work();
    return this.flow.backPressure;
  }

  answer(question: string, input: unknown): Promise<unknown> {
    return this.peers.answerLocally(question, input);
  }

  private async deleteIf(test: (resource: QueueOrExchange) => boolean): Promise<void> {
    const chosen = [...this.follower.resources.values()].filter(
      (one) => !pinnedOf(one) && test(one),
    );
    await startEachPaced(chosen, (one) => this.follower.delete(one));
  }

  private resourcesOf(log: string): (QueueOrExchange | KernelVhost)[] {
    return [...this.follower.resources.values(), ...this.topology].filter((one) => one.log === log);
  }

  /** A log has come to this node or left it, so all that has a ledger in it must start again. */
  private reopen(resource: QueueOrExchange | KernelVhost): void {
    const { logs, activator } = this;
    if (resource.kind !== 'vhost') {
      resource.gates?.close();
      if (resource.kind === 'queue' || logs.hasLedgers(resource)) activator.deactivate(resource);
    }
    logs.closeLedgers(resource);
    if (resource.deleted) return;
    this.hooks.moved?.call(resource);
    if (resource.kind !== 'vhost') activator.activate(resource);
  }
}
