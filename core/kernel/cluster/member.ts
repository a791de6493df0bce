import type { Member } from '../../contracts/cluster.js';
import type { QueueBackend } from '../../contracts/queue-type.js';
import type { CatalogChange } from '../../contracts/storage.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { Kernel } from '../lifecycle/kernel.js';
import { MAIN_LOG } from '../store/logs.js';
import type { LiveExchange } from '../topology/exchange.js';
import type { LiveQueue } from '../topology/queue.js';
import { answer } from './peers.js';
import { Follower } from './topology-follower.js';

type Resource = LiveExchange | LiveQueue;

/** The kernel as its cluster sees it. A lone node has none. */
export class LiveMember implements Member {
  readonly mainLog = MAIN_LOG;
  readonly follower: Follower;

  constructor(private readonly kernel: Kernel) {
    this.follower = new Follower(kernel.topology);
  }

  get strain(): Promise<void> | undefined {
    const { flow } = this.kernel;
    return flow.pausedLocally ? flow.nextChange().promise : undefined;
  }

  apply(changes: readonly CatalogChange[]): Promise<void> {
    return this.kernel.catalog.apply(changes);
  }

  async openLog(name: string): Promise<void> {
    const { logs } = this.kernel;
    await logs.openLog(name, () => this.reopen(name));
    await logs.restore(name);
    for (const { log, gates } of [...this.follower.resources.values()]) {
      if (log === name && gates) await gates.ready();
    }
  }

  closeLog(name: string): Promise<void> {
    return this.kernel.logs.closeLog(name, () => this.reopen(name));
  }

  abandon(log: string): Promise<void> {
    return this.remove((resource) => resource.log === log);
  }

  abandonAll(): Promise<void> {
    return this.remove((resource) => !resource.stored);
  }

  resource(id: string): Resource | undefined {
    return this.follower.resources.get(id);
  }

  declared(resource: Resource): Promise<void> | undefined {
    if (resource.kind === 'exchange') return this.kernel.catalog.flush();
    return resource.uncommitted ? resource.committed() : undefined;
  }

  backend(queue: LiveQueue): QueueBackend | undefined {
    return queue.local;
  }

  receive(resource: Resource, message: Message, receipt: Receipt | undefined): void {
    if (resource.kind === 'queue') {
      resource.receive(message, receipt);
      return;
    }
    this.kernel.topology.routing.publish(resource, message, receipt, {});
    // The node that it was published to has counted it.
    resource.traffic.published--;
  }

  holdPublishers(alarm?: string): () => void {
    return this.kernel.flow.pause({ alarm, remote: true });
  }

  applyBackPressure(until: Promise<void>): void {
    this.kernel.flow.backPressure = until;
  }

  backPressureOf(work: () => void): Promise<void> | undefined {
    const { flow } = this.kernel;
    flow.backPressure = undefined;
    work();
    return flow.backPressure;
  }

  answer(question: string, input: unknown): Promise<unknown> {
    return answer(this.kernel.registries, question, input);
  }

  private async remove(test: (resource: Resource) => boolean): Promise<void> {
    const { follower } = this;
    const doomed = [...follower.resources.values()].filter(test);
    await Promise.all(doomed.map((one) => !one.deleted && follower.remove(one)));
  }

  /** A log has come or gone, so all that has a ledger in it starts afresh. */
  private reopen(log: string): void {
    const { topology, logs, hooks } = this.kernel;
    const all = [...this.follower.resources.values(), ...topology];
    for (const resource of all.filter((one) => one.log === log)) {
      if (resource.kind !== 'vhost') resource.gates?.close();
      if (resource.kind === 'queue') resource.deactivate();
      else if (resource.kind === 'exchange' && logs.hasLedgers(resource)) resource.deactivate();
      logs.closeLedgers(resource);
      hooks.moved?.call(resource);
      if (resource.kind !== 'vhost') topology.matchType(resource);
    }
  }
}
