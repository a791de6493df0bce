import { TimeSlice } from '../../collections/time-slice.js';
import type {
  Actor,
  BindingDeclaration,
  Connection,
  DeleteConditions,
  ExchangeDeclaration,
  Logger,
  NodeInfo,
  QueueDeclaration,
  QueueType,
} from '../../contracts/index.js';
import { BrokerError, DeclarationError, invalid, QueueLimitError } from '../../message/errors.js';
import { fieldType, shortString } from '../../message/field-encoding.js';
import { Registries } from '../registry/registries.js';
import { Clocks } from '../runtime/clocks.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import {
  CLUSTER,
  DEFAULT_QUEUE_TYPE,
  inject,
  LOGGER,
  NODE,
  perBroker,
} from '../runtime/injection.js';
import { StatisticsCollector } from '../runtime/statistics.js';
import { Catalog } from '../store/catalog.js';
import { Logs, MAIN_LOG } from '../store/logs.js';
import type { KernelBinding, QueueOrExchange } from './binding.js';
import { assertSameExchange, assertSameQueue } from './equivalence.js';
import {
  ALTERNATE,
  type ExchangeProperties,
  type ExchangeServices,
  KernelExchange,
} from './exchange.js';
import { KernelQueue, type Pinned } from './queue.js';
import {
  copyArguments,
  decodeArguments,
  encodeArguments,
  NO_ARGUMENTS,
  newId,
  type ResourceRecord,
} from './records.js';
import { Removal } from './removal.js';
import { ResourceActivator } from './resource-activator.js';
import { Routing } from './routing.js';
import { type Origin, pinnedOf, TopologyRecorder } from './topology-recorder.js';
import { assertNotDefault, type KernelVhost } from './vhost.js';

/** What another node asks of the node of a pinned queue. Without a binding, it only waits. */
export interface PinnedEdit {
  /** The queue's id. */
  readonly queue: string;
  readonly binding?: {
    readonly action: 'bind' | 'unbind';
    readonly source: string;
    readonly key: string;
    readonly arguments: string;
    readonly actor: Actor | undefined;
  };
}

/**
 * Declares and deletes exchanges, queues and bindings. A change applies in memory at once, and its
 * promise resolves when the catalog has committed it or, for a pinned queue, every node has heard of
 * it. The `create` methods only start that.
 */
@perBroker()
export class TopologyEditor {
  private readonly removalSlice = new TimeSlice();
  private readonly unfinishedRemovals = new Set<Promise<void>>();
  private readonly exchangeServices: ExchangeServices;

  constructor(
    @inject(ResourceActivator) private readonly activator: ResourceActivator,
    @inject(TopologyRecorder) private readonly recorder: TopologyRecorder,
    @inject(Routing) routing: Routing,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(Logs) private readonly logs: Logs,
    @inject(Registries) private readonly registries: Registries,
    @inject(StatisticsCollector) private readonly statistics: StatisticsCollector,
    @inject(CLUSTER) private readonly cluster: ClusterView,
    @inject(DEFAULT_QUEUE_TYPE) private readonly defaultQueueType: string,
    @inject(NODE) private readonly node: NodeInfo,
    @inject(LOGGER) log: Logger,
    @inject(Clocks) { monotonic: monotonicClock }: Clocks,
  ) {
    const { exchangeTypes } = registries;
    this.exchangeServices = {
      exchangeTypes,
      routing,
      cluster,
      logs,
      catalog,
      monotonicClock,
      node,
      log,
    };
  }

  // Exchanges

  async declareExchange(
    vhost: KernelVhost,
    declaration: ExchangeDeclaration,
    actor?: Actor,
  ): Promise<KernelExchange> {
    assertNotDefault(declaration.name);
    this.assertExchangeType(declaration);
    const former = vhost.exchanges.get(declaration.name);
    // A deletion that is under way would take it later, after the client has been told that it exists.
    if (former?.autoDelete && former.outgoing.size > 0 && !former.inUse) {
      await this.removal().exchange(former).commit();
    }
    const exchange =
      vhost.exchanges.get(declaration.name) ?? this.createExchange(vhost, declaration, actor);
    assertSameExchange(exchange, declaration);
    if (this.recorder.isInCatalog(exchange)) await this.catalog.flush();
    return exchange.superseded ? this.declareExchange(vhost, declaration, actor) : exchange;
  }

  createExchange(
    vhost: KernelVhost,
    declaration: ExchangeDeclaration,
    actor?: Actor,
  ): KernelExchange {
    const log = this.cluster.place(false);
    const exchange = this.newExchange(vhost, { ...checked(vhost, declaration), id: newId(), log });
    const { [ALTERNATE]: alternate = '' } = exchange.arguments;
    if (typeof alternate !== 'string') {
      const type = fieldType(exchange.arguments, ALTERNATE);
      throw new DeclarationError(
        `invalid type '${type}' for arg '${ALTERNATE}' in ${exchange.label}`,
      );
    }
    this.activator.activateNew(exchange);
    vhost.exchanges.set(exchange.name, exchange);
    void this.record(exchange, actor);
    return exchange;
  }

  async deleteExchange(
    vhost: KernelVhost,
    name: string,
    { ifUnused }: DeleteConditions,
    actor?: Actor,
  ): Promise<void> {
    assertNotDefault(name);
    const exchange = vhost.exchanges.get(name);
    if (!exchange) return this.catalog.flush();
    if (ifUnused && exchange.inUse) throw invalid(`${exchange.label} in use`);
    return this.removal(actor).exchange(exchange).commit();
  }

  assertExchangeType({ type }: ExchangeDeclaration): void {
    this.registries.exchangeTypes.require(type);
  }

  addDefaultExchange(vhost: KernelVhost): void {
    const properties = { name: '', type: 'direct', durable: true, arguments: NO_ARGUMENTS };
    vhost.exchanges.set(
      '',
      this.newExchange(vhost, { ...properties, id: vhost.id, log: MAIN_LOG }),
    );
  }

  // Queues

  async declareQueue(
    vhost: KernelVhost,
    declaration: QueueDeclaration,
    connection?: Connection,
    actor?: Actor,
  ): Promise<KernelQueue> {
    this.statistics.churn.queuesDeclared++;
    let queue = vhost.queues.get(declaration.name);
    // Its node may be deleting it, or still be waiting for a third node to hear of it.
    while (queue?.pinned === 'elsewhere') {
      await this.forward(queue);
      if (!queue.deleted) break;
      queue = vhost.queues.get(declaration.name);
    }
    if (queue) {
      queue.assertAccessible(connection, declaration.exclusive ?? false);
      this.assertSameQueue(queue, declaration);
      queue.backend.touch?.();
    } else queue = this.createQueue(vhost, declaration, connection, actor);
    // The node that has made the queue may still be waiting for a third node to hear of it.
    if (this.cluster.clustered && !queue.pinned) await this.catalog.flush();
    else if (queue.pinned && queue.uncommitted) {
      await this.recorder.settled(queue);
      queue.uncommitted = false;
    }
    if (queue.superseded) return this.declareQueue(vhost, declaration, connection, actor);
    await queue.committed();
    return queue;
  }

  createQueue(
    vhost: KernelVhost,
    given: QueueDeclaration,
    connection?: Connection,
    actor?: Actor,
  ): KernelQueue {
    const declaration = this.withType(vhost, given);
    const owner = declaration.exclusive ? connection : undefined;
    const ownersQueues = owner && vhost.connections.get(owner);
    if (declaration.exclusive && !ownersQueues) {
      throw invalid('an exclusive queue needs a connection');
    }
    const transient = !declaration.durable || owner !== undefined;
    const log = this.cluster.place(transient, given.preferLocal);
    const pinned: Pinned | undefined = transient && this.catalog.pinned ? 'here' : undefined;
    const ownerName = owner?.name;
    const properties = {
      ...checked(vhost, declaration),
      id: newId(),
      log,
      owner,
      ownerName,
      pinned,
    };
    const queue = new KernelQueue(vhost, properties, this.catalog, this.cluster);
    if (!this.requireQueueType(queue, given.type !== undefined).hidden) assertRoomFor(queue);
    this.activator.activateNew(queue);
    queue.uncommitted = pinned !== undefined || this.recorder.isInCatalog(queue);
    vhost.queues.set(queue.name, queue);
    ownersQueues?.add(queue);
    this.statistics.churn.queuesCreated++;
    void this.record(queue, actor);
    return queue;
  }

  async deleteQueue(
    vhost: KernelVhost,
    name: string,
    conditions: DeleteConditions,
    actor?: Actor,
  ): Promise<number> {
    const queue = vhost.queues.get(name);
    if (!queue) return this.flush().then(() => 0);
    // The node that has the queue deletes it, and so must learn who has asked.
    const request = { ...conditions, actor };
    if (!this.logs.has(queue.log)) return queue.activeBackend.delete(request);
    // If another node has taken the log over, the queue may be in use there.
    const ownershipChecked = this.cluster.doubt(queue.log);
    if (ownershipChecked) {
      await ownershipChecked;
      return queue.deleted ? 0 : this.deleteQueue(vhost, name, conditions, actor);
    }
    // Only the backend can check a condition. Without one, the queue is gone before any wait.
    const conditional = conditions.ifEmpty || conditions.ifUnused;
    const deleted = conditional ? await queue.localBackend.delete(conditions) : 0;
    if (queue.deleted) return deleted;
    const removal = this.removal(actor).queue(queue);
    await removal.commit();
    return deleted + removal.discarded;
  }

  async purgeQueue(queue: KernelQueue, actor: Actor | undefined): Promise<number> {
    const purged = await queue.backend.purge();
    this.recorder.announcePurge(queue, purged, actor);
    return purged;
  }

  assertSameQueue(queue: KernelQueue, declaration: QueueDeclaration): void {
    const { significantArguments = [] } = this.registries.queueTypes.get(queue.type) ?? {};
    assertSameQueue(queue, this.withType(queue.vhost, declaration), significantArguments);
  }

  /** The exchange that a new queue would publish to, such as its dead-letter exchange. */
  forwardingTargetOf(vhost: KernelVhost, declaration: QueueDeclaration): string | undefined {
    const type = this.registries.queueTypes.get(this.withType(vhost, declaration).type);
    return type?.forwardsTo?.(declaration.arguments ?? NO_ARGUMENTS);
  }

  // Bindings

  async bind(vhost: KernelVhost, declaration: BindingDeclaration, actor?: Actor): Promise<void> {
    const wanted = vhost.newBinding(declaration);
    const { source, destination } = wanted;
    if (source.replayed) return source.replayed.then(() => this.bind(vhost, declaration, actor));
    const existing = source.outgoing.get(wanted.identity);
    if (existing?.active === false) await this.reactivate(existing);
    if (!existing || pinnedOf(wanted) === 'elsewhere') await this.createBinding(wanted, actor);
    else await this.recorder.settled(existing);
    // Another node may have deleted an end, as an unused auto-delete exchange, before it heard of this.
    const overtaken = pinnedOf(wanted) && (source.deleted || destination.deleted);
    if (overtaken || source.superseded || destination.superseded) {
      await this.bind(vhost, declaration, actor);
    }
  }

  /** If the router refuses the binding, this throws at once, unless the router is async. */
  createBinding(binding: KernelBinding, actor?: Actor): Promise<void> {
    if (pinnedOf(binding) === 'elsewhere') return this.forwardBinding('bind', binding, actor);
    const { source, destination } = binding;
    const accepted = source.offerBinding(binding);
    if (!accepted) return this.addBinding(binding, actor);
    return accepted.then(() => {
      const gone = [source, destination].find(({ deleted }) => deleted);
      if (!gone && !source.outgoing.has(binding.identity)) return this.addBinding(binding, actor);
      source.deactivateBinding(binding);
      return gone ? gone.vhost.missing(gone.kind, gone.name) : this.recorder.settled(binding);
    });
  }

  private addBinding(binding: KernelBinding, actor?: Actor): Promise<void> {
    binding.link();
    const served = binding.source.activateBinding(binding);
    const stored = this.record(binding, actor);
    return served ? Promise.all([served, stored]).then(() => {}) : stored;
  }

  /** Offers the router a stored binding that it has refused before. */
  private async reactivate(binding: KernelBinding): Promise<void> {
    const { source } = binding;
    const accepted = source.offerBinding(binding);
    if (accepted) await accepted;
    if (source.outgoing.get(binding.identity) === binding) await source.activateBinding(binding);
  }

  async unbind(vhost: KernelVhost, declaration: BindingDeclaration, actor?: Actor): Promise<void> {
    const { kind, source, destination } = declaration;
    const queue = kind === 'exchange' ? undefined : vhost.queues.get(destination);
    if (queue?.pinned === 'elsewhere' && vhost.exchanges.has(source)) {
      return this.forwardBinding('unbind', vhost.newBinding(declaration), actor);
    }
    const binding = vhost.findBinding(declaration);
    if (binding) return this.removal(actor).binding(binding).commit();
    return queue?.pinned ? this.recorder.settled(queue) : this.flush();
  }

  // Queues that are pinned to another node

  /** Runs another node's request. `queue` is absent if it has been deleted. */
  async editPinned(queue: QueueOrExchange | undefined, { binding }: PinnedEdit): Promise<void> {
    if (!queue || queue.deleted || !binding) return this.catalog.pinned?.settled();
    const { action, source, key, actor } = binding;
    const args = decodeArguments(binding.arguments);
    await queue.vhost[action]({ source, destination: queue.name, key, arguments: args }, actor);
  }

  private async forwardBinding(
    action: 'bind' | 'unbind',
    { source, destination, key, arguments: args }: KernelBinding,
    actor: Actor | undefined,
  ): Promise<void> {
    // The exchange may be so new that the other node does not have it.
    await this.catalog.flush();
    const binding = { action, source: source.name, key, arguments: encodeArguments(args), actor };
    await this.forward(destination as KernelQueue, binding);
  }

  private async forward(queue: KernelQueue, binding?: PinnedEdit['binding']): Promise<void> {
    const { pinned } = this.catalog;
    if (!pinned) throw new BrokerError('unavailable', 'the node has stopped');
    await pinned.forward(queue, queue.log, { queue: queue.id, binding } satisfies PinnedEdit);
  }

  // Any resource

  /** Resolves once every change so far is in force on every node. */
  async flush(): Promise<void> {
    await Promise.all([this.catalog.flush(), this.catalog.pinned?.settled()]);
  }

  removal(origin?: Origin): Removal {
    const { catalog, logs, recorder, statistics, removalSlice, unfinishedRemovals } = this;
    return new Removal(
      catalog,
      logs,
      recorder,
      statistics,
      removalSlice,
      unfinishedRemovals,
      origin,
    );
  }

  /** Resolves once all that has been deleted so far is closed. */
  async removalsFinished(): Promise<void> {
    await Promise.allSettled(this.unfinishedRemovals);
  }

  /** Adds a stored exchange or queue to its vhost. It is not in service yet. */
  restore(
    vhost: KernelVhost,
    kind: QueueOrExchange['kind'],
    id: string,
    record: ResourceRecord,
    pinned?: Pinned,
  ): QueueOrExchange {
    const { log, name, type, autoDelete, internal, owner: ownerName } = record;
    const durable = !record.transient;
    const args = decodeArguments(record.arguments);
    const properties = {
      id,
      log,
      name,
      type,
      durable,
      autoDelete,
      internal,
      ownerName,
      pinned,
      arguments: args,
    };
    const resource =
      kind === 'exchange'
        ? this.newExchange(vhost, properties)
        : new KernelQueue(vhost, properties, this.catalog, this.cluster);
    if (resource.kind === 'exchange') vhost.exchanges.set(resource.name, resource);
    else vhost.queues.set(resource.name, resource);
    this.logs.addResource(resource);
    return resource;
  }

  private record(
    subject: QueueOrExchange | KernelBinding,
    actor: Actor | undefined,
  ): Promise<void> {
    const { catalog, recorder } = this;
    const shared = recorder.share('created', subject) && catalog.pinned?.settled();
    const stored = shared || catalog.commit(recorder.changesOf('created', subject));
    this.recorder.announce('created', subject, actor);
    return stored;
  }

  private newExchange(vhost: KernelVhost, properties: ExchangeProperties): KernelExchange {
    return new KernelExchange(vhost, properties, this.exchangeServices);
  }

  /** The declaration with its type filled in. A vhost's default also becomes an argument. */
  private withType(
    vhost: KernelVhost,
    declaration: QueueDeclaration,
  ): QueueDeclaration & { type: string } {
    const { name, durable, exclusive, autoDelete, arguments: args } = declaration;
    const { defaultQueueType: type = this.node.defaultQueueType } = vhost.rules;
    // The vhost's default is for lasting queues only, and not for one that was declared before it.
    const takesVhostDefault =
      type !== this.defaultQueueType &&
      !(declaration.type ?? args?.['x-queue-type']) &&
      durable &&
      !exclusive &&
      !autoDelete &&
      !name.startsWith('amq.gen-') &&
      (vhost.queues.get(name)?.type ?? type) === type;
    if (takesVhostDefault) {
      return { ...declaration, type, arguments: { ...args, 'x-queue-type': type } };
    }
    const named = declaration.type ?? String(args?.['x-queue-type']);
    // RabbitMQ has exported definitions that spell out "undefined", and it imports them again.
    return { ...declaration, type: named === 'undefined' ? this.defaultQueueType : named };
  }

  private requireQueueType(queue: KernelQueue, mayBeHidden: boolean): QueueType {
    const type = this.registries.queueTypes.get(queue.type);
    if (type && (mayBeHidden || !type.hidden)) return type;
    const given = fieldType(queue.arguments, 'x-queue-type');
    const reason =
      given === 'longstr' || mayBeHidden
        ? `"unsupported queue type '${queue.type}'"`
        : `{unacceptable_type,${given}}`;
    throw invalid(`invalid arg 'x-queue-type' for ${queue.label}: ${reason}`);
  }
}

function checked<Declaration extends ExchangeDeclaration | QueueDeclaration>(
  vhost: KernelVhost,
  declaration: Declaration,
): Declaration & Pick<ExchangeProperties, 'arguments'> {
  if (vhost.deleted) throw new BrokerError('not-found', `vhost ${vhost.name} not found`);
  shortString(declaration.name, 'the name');
  return { ...declaration, arguments: copyArguments(declaration.arguments) };
}

function assertRoomFor({ vhost, name }: KernelQueue): void {
  const { maxQueues } = vhost.rules;
  if (vhost.queues.size < maxQueues) return;
  const limit = `queue limit in vhost "${vhost.name}" (${maxQueues}) is reached`;
  throw new QueueLimitError(`cannot declare queue "${name}": ${limit}`);
}
