import type {
  Admit,
  Binding,
  Logger,
  QueueBackend,
  Router,
  RoutingExchange,
} from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { RegisteredExchangeType, Registry } from '../registry/registries.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import type { KernelBinding } from './binding.js';
import { KernelResource, type ResourceProperties } from './resource.js';
import type { Routing } from './routing.js';
import type { KernelVhost } from './vhost.js';

export const ALTERNATE = 'alternate-exchange';
const MAX_UNROUTABLE_KEYS = 10;

const refusal = (error: unknown): BrokerError => BrokerError.from(error, 'precondition-failed');

export interface ExchangeProperties extends ResourceProperties {
  readonly internal?: boolean;
}

/** An exchange. It owns its bindings. Its type provides a router, which only picks among them. */
export class KernelExchange extends KernelResource implements RoutingExchange {
  readonly kind = 'exchange';
  readonly internal: boolean;
  /** The bindings that lead from it, by identity. */
  readonly outgoing = new Map<string, KernelBinding>();
  /** Absent while its type is disabled. */
  router: Router | undefined;
  /** The types that the router is made of. */
  readonly types = new Map<string, RegisteredExchangeType>();
  /** A gate has a ledger on another node, so every message must go there. */
  hasRemoteGate = false;
  /** The router has a ledger on another node, so `hold` must run there. */
  hasRemoteLedger = false;
  /** The messages that have passed it and reached no queue, and their last keys, newest first. */
  unroutable: { count: number; readonly keys: string[] } | undefined;
  /** How many more messages `PublishPacer` need not time. Below zero, how many more it must. */
  untimed = 0;
  private reference: QueueBackend | undefined;
  private readonly accepted = new Set<KernelBinding>();

  constructor(
    vhost: KernelVhost,
    properties: ExchangeProperties,
    private readonly exchangeTypes: Registry<RegisteredExchangeType>,
    private readonly routing: Routing,
    private readonly cluster: ClusterView,
    private readonly logger: Logger,
  ) {
    super(vhost, properties);
    this.internal = properties.internal ?? false;
  }

  get bindings(): Iterable<Binding> {
    return this.accepted;
  }

  /** Whether it has a binding, other than those of a deletion that is under way. */
  get inUse(): boolean {
    for (const { destination } of this.outgoing.values()) if (!destination.deleted) return true;
    return false;
  }

  get alternate(): string | undefined {
    return (this.arguments[ALTERNATE] ?? this.policy?.definition[ALTERNATE]) as string | undefined;
  }

  get topicPermissions(): boolean {
    return [...this.types.values()].some((type) => type.topicPermissions);
  }

  /** Has the router call `to` for each binding that the message matches. */
  match(message: Message, to: (binding: Binding) => void): void {
    const result: unknown = this.activeRouter().route(message, to);
    if (result instanceof Promise) {
      result.catch(() => {});
      throw new Error(`'route' of the exchange type '${this.type}' must not be async`);
    }
  }

  /** Returns true if the router, or the node that has the exchange's ledgers, takes the message. */
  hold(message: Message, receipt: Receipt | undefined): boolean {
    const { router } = this;
    if (!this.hasRemoteGate) {
      if (!router?.hold) return false;
      if (!this.hasRemoteLedger) return router.hold(message, receipt);
      if (router.mayHold?.(message) === false) return false;
    }
    this.reference ??= this.cluster.reference(this, this.log)!;
    this.reference.enqueue(message, receipt);
    return true;
  }

  forward(message: Message, receipt?: Receipt, admit?: Admit): boolean {
    if (this.deleted) return false;
    return this.routing.publish(this, message, receipt, { admit, released: true });
  }

  countUnroutable(key: string): void {
    this.unroutable ??= { count: 0, keys: [] };
    const { keys } = this.unroutable;
    this.unroutable.count++;
    const known = keys.indexOf(key);
    let at = known >= 0 ? known : Math.min(keys.length, MAX_UNROUTABLE_KEYS - 1);
    for (; at > 0; at--) keys[at] = keys[at - 1]!;
    keys[0] = key;
  }

  routerOf(name: string): Router {
    const type = this.exchangeTypes.require(name);
    this.types.set(name, type);
    const router = type.create(this);
    if (typeof router?.route === 'function') return router;
    throw new TypeError(`the exchange type '${name}' made a router with no 'route' function`);
  }

  /** Makes the router, and replays the bindings to it. */
  openRouter(): void {
    try {
      this.router = this.routerOf(this.type);
    } catch (error) {
      this.types.clear();
      throw refusal(error);
    }
    for (const binding of this.outgoing.values()) this.replayBinding(binding);
  }

  /** Closes the router and the gates. The bindings stay, inactive. */
  closeRouter(): void {
    const { router } = this;
    this.router = undefined;
    this.gates?.close();
    this.logFailure(() => router?.close?.());
    this.types.clear();
    for (const binding of this.accepted) binding.active = false;
    this.accepted.clear();
  }

  /** Gives a binding to the router, which may throw to refuse it. */
  activateBinding(binding: KernelBinding): void {
    const router = this.activeRouter();
    this.accepted.add(binding);
    try {
      router.bind?.(binding);
    } catch (error) {
      this.accepted.delete(binding);
      throw refusal(error);
    }
    binding.active = true;
  }

  /** The same for a binding that exists already. If the router refuses it, it stays inactive. */
  replayBinding(binding: KernelBinding): void {
    try {
      this.activateBinding(binding);
    } catch (error) {
      const where = `'${binding.key}' from ${this.label} to ${binding.destination.label}`;
      this.logger.warn(`the binding ${where} is inactive: ${refusal(error).message}`);
    }
  }

  deactivateBinding(binding: KernelBinding): void {
    binding.active = false;
    if (this.accepted.delete(binding)) this.logFailure(() => this.router?.unbind?.(binding));
  }

  private activeRouter(): Router {
    if (this.router) return this.router;
    throw this.outOfService('precondition-failed');
  }

  private logFailure(call: () => void): void {
    try {
      call();
    } catch (err) {
      this.logger.error({ err }, `the router of ${this.label} failed`);
    }
  }
}
