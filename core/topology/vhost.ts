import type { QueueType } from '../contracts/queue-type.js';
import type { Connection } from '../contracts/session.js';
import type {
  Admit,
  BindingDeclaration,
  DeleteConditions,
  ExchangeDeclaration,
  QueueDeclaration,
  Vhost,
} from '../contracts/topology.js';
import { MAIN_LOG } from '../kernel/logs.js';
import type { RegisteredExchangeType } from '../kernel/registries.js';
import { BrokerError, invalid } from '../model/errors.js';
import { fieldType, shortString } from '../model/field-encoding.js';
import type { Message } from '../model/message.js';
import type { Receipt } from '../model/receipt.js';
import { LiveBinding } from './binding.js';
import type { Environment } from './environment.js';
import { ALTERNATE, LiveExchange } from './exchange.js';
import { fitGates } from './gates.js';
import { LiveQueue } from './queue.js';
import { newId, ownArguments } from './records.js';
import { Removal } from './removal.js';
import { NO_RULES, type Rules } from './rules.js';

export function assertNotDefault(exchange: string): void {
  if (exchange !== '') return;
  throw new BrokerError('access-refused', 'operation not permitted on the default exchange');
}

export class LiveVhost implements Vhost {
  readonly kind = 'vhost';
  readonly durable = true;
  readonly log = MAIN_LOG;
  readonly exchanges = new Map<string, LiveExchange>();
  readonly queues = new Map<string, LiveQueue>();
  /** The open connections, each with its exclusive queues. */
  readonly connections = new Map<Connection, Set<LiveQueue>>();
  deleted = false;
  rules: Rules = NO_RULES;

  constructor(
    readonly env: Environment,
    readonly id: string,
    readonly name: string,
  ) {
    const declaration = { name: '', type: 'direct', durable: true };
    this.exchanges.set('', new LiveExchange(this, id, MAIN_LOG, declaration));
  }

  get label(): string {
    return `vhost '${this.name}'`;
  }

  exchange(name: string): LiveExchange {
    return this.exchanges.get(name) ?? this.missing('exchange', name);
  }

  queue(name: string): LiveQueue {
    return this.queues.get(name) ?? this.missing('queue', name);
  }

  resources(): (LiveExchange | LiveQueue)[] {
    return [...this.exchanges.values(), ...this.queues.values()];
  }

  exchangeType(name: string): RegisteredExchangeType {
    const type = this.env.registries.exchangeTypes.get(name);
    if (!type) throw invalid(`unknown exchange type '${name}'`);
    return type;
  }

  publish(message: Message, receipt?: Receipt, admit?: Admit): boolean {
    const exchange = this.exchange(message.exchange);
    return this.env.routing.publish(exchange, message, receipt, undefined, admit);
  }

  async declareExchange(declaration: ExchangeDeclaration): Promise<LiveExchange> {
    assertNotDefault(declaration.name);
    this.exchangeType(declaration.type);
    const exchange = this.exchanges.get(declaration.name) ?? this.createExchange(declaration);
    exchange.assertEquivalent(declaration);
    if (exchange.catalogued) await this.env.catalog.flush();
    return exchange.overruled ? this.declareExchange(declaration) : exchange;
  }

  async deleteExchange(name: string, { ifUnused }: DeleteConditions = {}): Promise<void> {
    assertNotDefault(name);
    const exchange = this.exchanges.get(name);
    if (!exchange) return this.env.catalog.flush();
    if (ifUnused && exchange.outgoing.size > 0) throw invalid(`${exchange.label} in use`);
    return new Removal(this.env).exchange(exchange).commit();
  }

  async declareQueue(asked: QueueDeclaration, connection?: Connection): Promise<LiveQueue> {
    const declaration = this.withDefaultType(asked);
    this.env.tally.churn.queuesDeclared++;
    let queue = this.queues.get(declaration.name);
    if (queue) {
      queue.assertAccessible(connection, declaration.exclusive ?? false);
      queue.assertEquivalent(declaration);
      queue.backend.touch?.();
    } else queue = this.createQueue(declaration, connection);
    // The node that has made the queue may still be waiting for a third to hear of it.
    if (this.env.cluster) await this.env.catalog.flush();
    if (queue.overruled) return this.declareQueue(asked, connection);
    await queue.committed();
    return queue;
  }

  async deleteQueue(name: string, conditions: DeleteConditions = {}): Promise<number> {
    const queue = this.queues.get(name);
    if (!queue) return this.env.catalog.flush().then(() => 0);
    if (!this.env.logs.has(queue.log)) return queue.backend.delete(conditions);
    // Only the backend can judge a condition. Without one, the queue is gone before any wait.
    const conditional = conditions.ifEmpty || conditions.ifUnused;
    const judged = conditional ? await queue.here.delete(conditions) : 0;
    if (queue.deleted) return judged;
    const stored = new Removal(this.env).queue(queue).commit();
    const [dropped] = await Promise.all([queue.discard(), stored]);
    return judged + dropped;
  }

  async bind(declaration: BindingDeclaration): Promise<void> {
    const wanted = this.bindingOf(declaration);
    const existing = wanted.source.outgoing.get(wanted.identity);
    if (existing?.active === false) existing.source.accept(existing);
    if (!existing) await this.createBinding(wanted);
    else if (existing.catalogued) await this.env.catalog.flush();
    if (wanted.source.overruled || wanted.destination.overruled) await this.bind(declaration);
  }

  /** Adds a binding that does not exist yet. A refusal is thrown at once. */
  createBinding(wanted: LiveBinding): Promise<void> {
    wanted.source.accept(wanted);
    wanted.link();
    const stored = this.env.catalog.commit(wanted.changes(true));
    this.env.hooks.topology?.call({ action: 'created', kind: 'binding', subject: wanted });
    return stored;
  }

  async unbind(declaration: BindingDeclaration): Promise<void> {
    const binding = this.findBinding(declaration);
    return binding ? new Removal(this.env).binding(binding).commit() : this.env.catalog.flush();
  }

  findBinding(declaration: BindingDeclaration): LiveBinding | undefined {
    const { source, destination, kind } = declaration;
    const destinations = kind === 'exchange' ? this.exchanges : this.queues;
    const bothExist = this.exchanges.has(source) && destinations.has(destination);
    const wanted = bothExist ? this.bindingOf(declaration) : undefined;
    return wanted?.source.outgoing.get(wanted.identity);
  }

  /** Adds an exchange that does not exist yet, and starts to store it. */
  createExchange(declaration: ExchangeDeclaration): LiveExchange {
    const { env } = this;
    const log = env.cluster?.place(false) ?? MAIN_LOG;
    const exchange = new LiveExchange(this, newId(), log, this.admit(declaration));
    const { [ALTERNATE]: alternate = '' } = exchange.arguments;
    if (typeof alternate !== 'string') {
      const type = fieldType(exchange.arguments, ALTERNATE);
      throw invalid(`invalid type '${type}' for arg '${ALTERNATE}' in ${exchange.label}`);
    }
    this.install(exchange, () => exchange.activate());
    this.exchanges.set(exchange.name, exchange);
    env.hooks.topology?.call({ action: 'created', kind: 'exchange', subject: exchange });
    return exchange;
  }

  /** The default type is for lasting queues only, and does not bind those that came before it. */
  withDefaultType(declaration: QueueDeclaration): QueueDeclaration {
    const { name, durable, exclusive, autoDelete, arguments: args } = declaration;
    const type = this.rules.defaultQueueType;
    const lasting = durable && !exclusive && !autoDelete && !name.startsWith('amq.gen-');
    if (type === 'classic' || !lasting || (declaration.type ?? args?.['x-queue-type'])) {
      return declaration;
    }
    if ((this.queues.get(name)?.type ?? type) !== type) return declaration;
    return { ...declaration, arguments: { ...args, 'x-queue-type': type } };
  }

  private assertRoomFor({ name }: LiveQueue): void {
    const { maxQueues } = this.rules;
    if (this.queues.size < maxQueues) return;
    const limit = `queue limit in vhost "${this.name}" (${maxQueues}) is reached`;
    throw invalid(`cannot declare queue "${name}": ${limit}`);
  }

  /** Adds a queue that does not exist yet, and starts to store it. */
  createQueue(declaration: QueueDeclaration, connection?: Connection): LiveQueue {
    const owner = declaration.exclusive ? connection : undefined;
    const owned = owner && this.connections.get(owner);
    if (declaration.exclusive && !owned) throw invalid('an exclusive queue needs a connection');
    const log = this.env.cluster?.place(!declaration.durable || owner !== undefined) ?? MAIN_LOG;
    const queue = new LiveQueue(this, newId(), log, this.admit(declaration), owner);
    const type = this.queueType(queue, declaration.type !== undefined);
    if (!type.hidden) this.assertRoomFor(queue);
    this.install(queue, () => {
      type.validate?.(queue);
      queue.activate(type);
    });
    queue.uncommitted = queue.catalogued;
    this.queues.set(queue.name, queue);
    owned?.add(queue);
    this.env.tally.churn.queuesCreated++;
    this.env.hooks.topology?.call({ action: 'created', kind: 'queue', subject: queue });
    return queue;
  }

  private queueType(queue: LiveQueue, mayBeHidden: boolean): QueueType {
    const type = this.env.registries.queueTypes.get(queue.type);
    if (type && (mayBeHidden || !type.hidden)) return type;
    const given = fieldType(queue.arguments, 'x-queue-type');
    const reason =
      given === 'longstr' || mayBeHidden
        ? `"unsupported queue type '${queue.type}'"`
        : `{unacceptable_type,${given}}`;
    throw invalid(`invalid arg 'x-queue-type' for ${queue.label}: ${reason}`);
  }

  private admit<D extends ExchangeDeclaration | QueueDeclaration>(declaration: D): D {
    if (this.deleted) throw new BrokerError('not-found', `vhost ${this.name} not found`);
    shortString(declaration.name, 'the name');
    return { ...declaration, arguments: ownArguments(declaration.arguments) };
  }

  private install(resource: LiveExchange | LiveQueue, activate: () => void): void {
    const { logs, catalog } = this.env;
    logs.addResource(resource);
    try {
      activate();
      fitGates(resource, 'declared');
    } catch (error) {
      resource.deactivate();
      logs.removeResource(resource);
      throw BrokerError.from(error, 'precondition-failed');
    }
    void catalog.commit(resource.changes(true));
  }

  bindingOf(declaration: BindingDeclaration): LiveBinding {
    const { source, destination, kind, key = '' } = declaration;
    assertNotDefault(source);
    if (kind === 'exchange') assertNotDefault(destination);
    const from = this.exchange(source);
    const to = kind === 'exchange' ? this.exchange(destination) : this.queue(destination);
    return new LiveBinding(from, to, key, ownArguments(declaration.arguments));
  }

  private missing(kind: string, name: string): never {
    throw new BrokerError('not-found', `no ${kind} '${name}' in vhost '${this.name}'`);
  }
}
