import type { Connection } from '../../contracts/session.js';
import type {
  Admit,
  BindingDeclaration,
  DeleteConditions,
  ExchangeDeclaration,
  QueueDeclaration,
  Vhost,
} from '../../contracts/topology.js';
import { BrokerError, invalid } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { RegisteredExchangeType } from '../registry/registries.js';
import { MAIN_LOG } from '../store/logs.js';
import { LiveBinding } from './binding.js';
import { createExchange, createQueue, withDefaultType } from './creation.js';
import type { Environment } from './environment.js';
import { assertSameExchange, assertSameQueue } from './equivalence.js';
import { LiveExchange } from './exchange.js';
import { assertAccessible } from './exclusivity.js';
import type { LiveQueue } from './queue.js';
import { ownArguments } from './records.js';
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
    return this.env.routing.publish(exchange, message, receipt, { admit });
  }

  async declareExchange(declaration: ExchangeDeclaration): Promise<LiveExchange> {
    assertNotDefault(declaration.name);
    this.exchangeType(declaration.type);
    const exchange = this.exchanges.get(declaration.name) ?? createExchange(this, declaration);
    assertSameExchange(exchange, declaration);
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
    const declaration = withDefaultType(this, asked);
    this.env.tally.churn.queuesDeclared++;
    let queue = this.queues.get(declaration.name);
    if (queue) {
      assertAccessible(queue, connection, declaration.exclusive ?? false);
      assertSameQueue(queue, declaration);
      queue.backend.touch?.();
    } else queue = createQueue(this, declaration, connection);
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
    // A queue that looks unused or empty from here may be in use on the node that has taken over.
    const doubt = this.env.cluster?.doubt(queue.log);
    if (doubt) return doubt.then(() => (queue.deleted ? 0 : this.deleteQueue(name, conditions)));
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
