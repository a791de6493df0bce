import { Ring } from '../../collections/ring.js';
import type { TimeSlice } from '../../collections/time-slice.js';
import type { CatalogChange } from '../../contracts/index.js';
import type { StatisticsCollector } from '../runtime/statistics.js';
import { type Catalog, change } from '../store/catalog.js';
import type { Logs } from '../store/logs.js';
import type { KernelBinding, QueueOrExchange } from './binding.js';
import type { KernelExchange } from './exchange.js';
import type { KernelQueue } from './queue.js';
import { newId, UNFINISHED_REMOVALS } from './records.js';
import type { Origin, TopologyRecorder } from './topology-recorder.js';
import type { KernelVhost } from './vhost.js';

/** How many queues, exchanges and bindings are disposed of in the first step. */
const ITEMS_IN_FIRST_STEP = 256;
/** Later steps are short: while V8 marks a large heap, code that allocates runs far slower. */
const ITEMS_PER_STEP = 32;
/** After this many steps it waits for the catalog, so that no commit gets large. */
const STEPS_PER_COMMIT = 32;
/** How many exclusive queues of a closed connection are hidden at once. */
const HIDDEN_AT_ONCE = 8192;
/** Hiding this many of the rest counts as one item of a step. */
const HIDDEN_PER_ITEM = 32;

/** Yields after each item that it has disposed of. */
type Disposal = Generator<void>;

/**
 * A cascading deletion. A queue or exchange takes its bindings with it, and the last binding of an
 * auto-delete exchange takes that exchange.
 *
 * What is named to it is gone at once: for clients, for routing, and with the first commit. What
 * depends on that is disposed of in steps, which yield to other clients. Most removals need one step,
 * and so are one commit. A longer one keeps a row in `UNFINISHED_REMOVALS`, by which a start after a
 * crash knows to delete what is left.
 */
export class Removal {
  /** The ready messages of its queues, once it is committed. */
  discarded = 0;
  private changes: CatalogChange[] = [];
  /** A work list in place of recursion, since a chain of auto-delete exchanges can be long. */
  private readonly disposals = new Ring<Disposal>();
  private readonly discards: Promise<unknown>[] = [];
  private discardFailure: unknown;
  private stored: Promise<void> | undefined;
  private storing = true;
  /** It has deleted a queue that is pinned here, or a binding to one. */
  private shared = false;
  private autoDeletes = true;
  /** The auto-delete exchanges that have lost a binding, and had others. */
  private spared: Set<KernelExchange> | undefined;
  /** The key of its row in `UNFINISHED_REMOVALS`. */
  private id: string | undefined;

  constructor(
    private readonly catalog: Catalog,
    private readonly logs: Logs,
    private readonly recorder: TopologyRecorder,
    private readonly statistics: StatisticsCollector,
    private readonly slice: TimeSlice,
    /** The removals that take more than one step, until they end. */
    private readonly unfinished: Set<Promise<void>>,
    private readonly origin: Origin,
  ) {}

  /** Another node has begun this removal, and stores its later steps. */
  private get followed(): boolean {
    return this.origin === 'remote';
  }

  /** Takes no auto-delete exchange along, since another node decides which of them go. */
  keepingExchanges(): this {
    this.autoDeletes = false;
    return this;
  }

  binding(binding: KernelBinding): this {
    const { source } = binding;
    this.bindingOnly(binding);
    if (!source.autoDelete || !this.storing || !this.autoDeletes) return this;
    if (source.outgoing.size === 0) return this.exchange(source);
    this.spared ??= new Set();
    this.spared.add(source);
    return this;
  }

  /** Removes a binding, and keeps its source even if that is an auto-delete exchange. */
  bindingOnly(binding: KernelBinding): this {
    binding.unlink();
    binding.source.deactivateBinding(binding);
    this.deleteRow(binding);
    this.recorder.announce('deleted', binding, this.origin);
    return this;
  }

  exchange(exchange: KernelExchange): this {
    if (!hide(exchange)) return this;
    this.deleteRow(exchange);
    this.disposals.push(this.disposeOfExchange(exchange));
    return this;
  }

  queue(queue: KernelQueue): this {
    if (!hide(queue)) return this;
    this.deleteRow(queue);
    this.disposals.push(this.disposeOfQueue(queue));
    return this;
  }

  /**
   * No crash leaves an exclusive queue behind, so their rows need not be in the first commit. Of very
   * many, the rest stay locked for a few more steps, since even freeing a name takes time.
   */
  exclusiveQueues(queues: readonly KernelQueue[]): this {
    if (queues.length === 0) return this;
    const hidden = queues.slice(0, HIDDEN_AT_ONCE).filter(hide);
    this.disposals.push(this.disposeOfExclusive(hidden, queues.slice(HIDDEN_AT_ONCE)));
    return this;
  }

  /** The caller has taken the vhost out of the topology. */
  vhost(vhost: KernelVhost): this {
    this.changes.push(change('vhost', vhost.id));
    this.disposals.push(this.disposeOfVhost(vhost));
    return this;
  }

  /** Resolves when all of it is done, and durable. */
  commit(): Promise<void> {
    const firstStep = (): void => this.step(ITEMS_IN_FIRST_STEP);
    const waiting = this.disposals.length > 0 ? this.slice.run(firstStep) : undefined;
    this.store();
    if (this.disposals.length === 0) return this.finish();
    this.storing = !this.followed;
    const finished = this.takeLaterSteps(waiting).finally(() => this.unfinished.delete(finished));
    this.unfinished.add(finished);
    return finished;
  }

  private step(items: number): void {
    const { disposals } = this;
    for (let left = items; left > 0 && disposals.length > 0; left--) {
      if (disposals.at(0)!.next().done) disposals.shift();
    }
    this.store();
  }

  private async takeLaterSteps(first: Promise<void> | undefined): Promise<void> {
    // A catalog that fails repeats its commit by itself, and memory is freed all the same.
    let failing = false;
    await first;
    for (let steps = 1; this.disposals.length > 0; steps++) {
      if (steps % STEPS_PER_COMMIT === 0) {
        await Promise.all(this.discards.splice(0));
        if (!failing) await this.stored?.catch(() => (failing = true));
      }
      await this.slice.run(() => this.step(ITEMS_PER_STEP));
    }
    await this.finish();
  }

  private async finish(): Promise<void> {
    const shared = this.shared && this.catalog.pinned?.settled();
    await Promise.all([this.stored, shared, ...this.discards]);
    if (this.discardFailure) throw this.discardFailure;
    if (!this.spared || this.followed) return;
    // Another node may have removed the other bindings meanwhile, and have seen this node's.
    const unbound = [...this.spared].filter((one) => !one.deleted && one.outgoing.size === 0);
    this.spared = undefined;
    for (const exchange of unbound) this.exchange(exchange);
    if (unbound.length > 0) await this.commit();
  }

  private store(): void {
    const { changes } = this;
    if (this.disposals.length === 0) {
      if (this.id) changes.push(change(UNFINISHED_REMOVALS, this.id));
      this.id = undefined;
    } else if (changes.length > 0 && !this.id && !this.followed) {
      this.id = newId();
      changes.push(change(UNFINISHED_REMOVALS, this.id, true));
    }
    if (changes.length === 0) return;
    this.changes = [];
    this.stored = this.catalog.commit(changes);
  }

  private *disposeOfVhost(vhost: KernelVhost): Disposal {
    for (const queue of vhost.queues.values()) {
      hide(queue);
      yield* this.disposeOfQueues([queue]);
    }
    for (const exchange of vhost.exchanges.values()) {
      if (exchange.name) this.exchange(exchange);
      yield;
    }
  }

  private *disposeOfExclusive(hidden: KernelQueue[], rest: readonly KernelQueue[]): Disposal {
    for (const queue of rest) {
      if (hide(queue)) hidden.push(queue);
      if (hidden.length % HIDDEN_PER_ITEM === 0) yield;
    }
    yield* this.disposeOfQueues(hidden);
  }

  private *disposeOfQueues(queues: readonly KernelQueue[]): Disposal {
    for (const queue of queues) {
      this.deleteRow(queue);
      yield* this.disposeOfQueue(queue);
      yield;
    }
  }

  private *disposeOfQueue(queue: KernelQueue): Disposal {
    if (queue.owner) queue.vhost.connections.get(queue.owner)?.delete(queue);
    queue.gates?.close();
    this.logs.removeResource(queue);
    this.discards.push(this.discard(queue));
    yield* this.disposeOfBindings(queue.incoming);
    this.statistics.churn.queuesDeleted++;
    this.recorder.announce('deleted', queue, this.origin);
  }

  private *disposeOfExchange(exchange: KernelExchange): Disposal {
    yield* this.disposeOfBindings(exchange.outgoing.values());
    yield* this.disposeOfBindings(exchange.incoming);
    exchange.closeRouter();
    this.logs.removeResource(exchange);
    this.recorder.announce('deleted', exchange, this.origin);
  }

  private *disposeOfBindings(bindings: Iterable<KernelBinding>): Disposal {
    for (const binding of bindings) {
      this.binding(binding);
      yield;
    }
  }

  private async discard(queue: KernelQueue): Promise<void> {
    try {
      const ready = await queue.discard();
      this.discarded += ready;
    } catch (error) {
      this.discardFailure ??= error;
    }
  }

  private deleteRow(subject: QueueOrExchange | KernelBinding): void {
    if (this.recorder.share('deleted', subject)) this.shared = true;
    else if (this.storing) this.changes.push(...this.recorder.changesOf('deleted', subject));
  }
}

/** Takes a resource from its vhost, which frees its name. Returns false if it is deleted already. */
function hide(resource: QueueOrExchange): boolean {
  if (resource.deleted) return false;
  const { vhost, kind, name } = resource;
  const byName = kind === 'queue' ? vhost.queues : vhost.exchanges;
  resource.deleted = true;
  if (byName.get(name) === resource) byName.delete(name);
  return true;
}
