import { LargeMap } from '../../collections/large-map.js';
import type {
  Actor,
  Admit,
  BindingDeclaration,
  Connection,
  DeleteConditions,
  EffectivePolicy,
  ExchangeDeclaration,
  Limits,
  Logger,
  QueueDeclaration,
  Vhost,
} from '../../contracts/index.js';
import { BrokerError, invalid } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { Startup } from '../runtime/startup.js';
import { MAIN_LOG } from '../store/logs.js';
import { KernelBinding, type QueueOrExchange } from './binding.js';
import type { KernelExchange } from './exchange.js';
import { checkMessage } from './message-checks.js';
import type { KernelQueue } from './queue.js';
import { copyArguments } from './records.js';
import type { Routing } from './routing.js';
import type { TopologyEditor } from './topology-editor.js';
import type { TransactionJournal } from './transaction-journal.js';

/** The limits and policies of a vhost. `core/admin` keeps them, and the kernel applies them. */
export interface VhostRules {
  readonly defaultQueueType?: string;
  readonly maxQueues: number;
  readonly maxConnections: number;
  /** Rises whenever a policy is set. */
  readonly policyVersion: number;
  /** Returns the resource's present policy itself, if the change has left that as it was. */
  policyFor(resource: QueueOrExchange): EffectivePolicy | undefined;
  /** Throws if a policy's pattern takes too many steps on the name of this new resource. */
  checkName(resource: QueueOrExchange): void;
}

const NO_RULES: VhostRules = {
  maxQueues: Infinity,
  maxConnections: Infinity,
  policyVersion: 0,
  policyFor: () => undefined,
  checkName: () => {},
};

export function assertNotDefault(exchange: string): void {
  if (exchange !== '') return;
  throw new BrokerError('access-refused', 'operation not permitted on the default exchange');
}

/** A vhost's exchanges, queues and connections. `TopologyEditor` makes the changes to it. */
export class KernelVhost implements Vhost {
  readonly kind = 'vhost';
  readonly durable = true;
  readonly log = MAIN_LOG;
  /**
   * Counts the messages that have entered a stream, wait for a gate to load, or are held by a router
   * that has no ledger. No atomic step includes these, so if this grows during one, what depends on
   * the message has to wait until the message is safe.
   */
  lateWrites = 0;
  readonly exchanges = new Map<string, KernelExchange>();
  readonly queues = new LargeMap<string, KernelQueue>();
  /** The open connections, each with its exclusive queues. */
  readonly connections = new Map<Connection, Set<KernelQueue>>();
  deleted = false;
  rules = NO_RULES;
  /** Only on a lone node. */
  journal: TransactionJournal | undefined;

  constructor(
    readonly id: string,
    readonly name: string,
    private readonly editor: TopologyEditor,
    private readonly routing: Routing,
    readonly startup: Startup,
    private readonly limits: Limits,
    private readonly logger: Logger,
  ) {
    editor.addDefaultExchange(this);
  }

  get label(): string {
    return `vhost '${this.name}'`;
  }

  exchange(name: string): KernelExchange {
    return this.exchanges.get(name) ?? this.missing('exchange', name);
  }

  queue(name: string): KernelQueue {
    return this.queues.get(name) ?? this.missing('queue', name);
  }

  /** The queues and exchanges, without the default exchange, which has no type and is not stored. */
  *resources(): Iterable<QueueOrExchange> {
    for (const exchange of this.exchanges.values()) if (exchange.name !== '') yield exchange;
    yield* this.queues.values();
  }

  publish(message: Message, receipt?: Receipt, admit?: Admit): boolean {
    checkMessage(message, this.limits);
    if (!this.startup.restored.closed) return this.republish(message, receipt, admit);
    this.publishOnceRestored(message, receipt?.original, admit);
    return true;
  }

  private publishOnceRestored(message: Message, receipt?: Receipt, admit?: Admit): void {
    this.sendOnceRestored(message, receipt, (kept) => this.republish(kept, receipt, admit));
  }

  /** Keeps a message that a plugin sends during a start, so that it comes after the stored ones. */
  sendOnceRestored(
    message: Message,
    receipt: Receipt | undefined,
    send: (message: Message) => void,
  ): void {
    const kept = message.retained();
    receipt?.hold();
    this.startup.restored.defer((failure) => {
      if (failure) return receipt?.release(failure);
      try {
        send(kept);
      } catch (thrown) {
        const error = BrokerError.from(thrown);
        this.logger.error(`a message that a plugin sent at the start is refused: ${error.message}`);
        receipt?.refuse(error);
      }
      receipt?.release();
    });
  }

  republish(message: Message, receipt?: Receipt, admit?: Admit): boolean {
    return this.routing.publish(this.exchange(message.exchange), message, receipt, { admit });
  }

  async findRoute(message: Message): Promise<readonly KernelQueue[] | undefined> {
    return (await this.routing.findRoute(this.exchange(message.exchange), message))?.queues;
  }

  declareExchange(declaration: ExchangeDeclaration, actor?: Actor): Promise<KernelExchange> {
    return this.startup.restored.after(() => this.editor.declareExchange(this, declaration, actor));
  }

  deleteExchange(name: string, conditions: DeleteConditions = {}, actor?: Actor): Promise<void> {
    return this.startup.restored.after(() =>
      this.editor.deleteExchange(this, name, conditions, actor),
    );
  }

  declareQueue(
    declaration: QueueDeclaration,
    connection?: Connection,
    actor?: Actor,
  ): Promise<KernelQueue> {
    if (!declaration.name) return Promise.reject(invalid('a queue needs a name'));
    return this.startup.restored.after(() =>
      this.editor.declareQueue(this, declaration, connection, actor),
    );
  }

  deleteQueue(name: string, conditions: DeleteConditions = {}, actor?: Actor): Promise<number> {
    return this.startup.restored.after(() =>
      this.editor.deleteQueue(this, name, conditions, actor),
    );
  }

  purgeQueue(name: string, actor?: Actor): Promise<number> {
    return this.startup.restored.after(() => this.editor.purgeQueue(this.queue(name), actor));
  }

  bind(declaration: BindingDeclaration, actor?: Actor): Promise<void> {
    return this.startup.restored.after(() => this.editor.bind(this, declaration, actor));
  }

  unbind(declaration: BindingDeclaration, actor?: Actor): Promise<void> {
    return this.startup.restored.after(() => this.editor.unbind(this, declaration, actor));
  }

  findBinding(declaration: BindingDeclaration): KernelBinding | undefined {
    const { source, destination, kind } = declaration;
    const destinations = kind === 'exchange' ? this.exchanges : this.queues;
    const bothExist = this.exchanges.has(source) && destinations.has(destination);
    const wanted = bothExist ? this.newBinding(declaration) : undefined;
    return wanted?.source.outgoing.get(wanted.identity);
  }

  /** A binding that is not linked yet. It throws if an end is missing. */
  newBinding(declaration: BindingDeclaration): KernelBinding {
    const { source, destination, kind, key = '' } = declaration;
    assertNotDefault(source);
    if (kind === 'exchange') assertNotDefault(destination);
    const from = this.exchange(source);
    const to = kind === 'exchange' ? this.exchange(destination) : this.queue(destination);
    return new KernelBinding(from, to, key, copyArguments(declaration.arguments));
  }

  missing(kind: string, name: string): never {
    throw new BrokerError('not-found', `no ${kind} '${name}' in vhost '${this.name}'`);
  }
}
