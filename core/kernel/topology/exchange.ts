import type { Router, RoutingExchange } from '../../contracts/exchange-type.js';
import type { EffectivePolicy } from '../../contracts/policy.js';
import type { QueueBackend } from '../../contracts/queue-type.js';
import type { Admit, Binding, ExchangeDeclaration } from '../../contracts/topology.js';
import { BrokerError } from '../../message/errors.js';
import type { Table } from '../../message/field-table.js';
import type { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import { Traffic } from '../../message/traffic.js';
import type { RegisteredExchangeType } from '../registry/registries.js';
import type { LiveBinding } from './binding.js';
import { fitGates, type Gates } from './gates.js';
import { NO_ARGUMENTS } from './records.js';
import { LiveResource } from './resource.js';
import type { Unroutable } from './unroutable.js';
import type { LiveVhost } from './vhost.js';

export const ALTERNATE = 'alternate-exchange';

const refusal = (error: unknown): BrokerError => BrokerError.from(error, 'precondition-failed');

/** An exchange. It owns its bindings; its router, while its type is there, only picks among them. */
export class LiveExchange extends LiveResource implements RoutingExchange {
  readonly kind = 'exchange';
  readonly name: string;
  readonly type: string;
  readonly durable: boolean;
  readonly autoDelete: boolean;
  readonly internal: boolean;
  readonly arguments: Table;
  readonly outgoing = new Map<string, LiveBinding>();
  readonly incoming = new Set<LiveBinding>();
  readonly traffic = new Traffic();
  deleted = false;
  /** Another node has stored an exchange of this name first. */
  overruled = false;
  router: Router | undefined;
  policy: EffectivePolicy | undefined;
  gates: Gates | undefined;
  /** Every message has to pass a gate on another node. */
  gatedElsewhere = false;
  unroutable: Unroutable | undefined;
  /** The number of the last routing that reached it. */
  visit = 0;
  /** The types that the router is made of. */
  readonly types = new Map<string, RegisteredExchangeType>();
  /** Whether the router has a ledger, which is on another node. */
  private heldElsewhere = false;
  private relay: QueueBackend | undefined;
  private readonly accepted = new Set<LiveBinding>();

  constructor(
    readonly vhost: LiveVhost,
    readonly id: string,
    readonly log: string,
    declaration: ExchangeDeclaration,
  ) {
    super();
    this.name = declaration.name;
    this.type = declaration.type;
    this.durable = declaration.durable ?? false;
    this.autoDelete = declaration.autoDelete ?? false;
    this.internal = declaration.internal ?? false;
    this.arguments = declaration.arguments ?? NO_ARGUMENTS;
  }

  get stored(): boolean {
    return this.durable;
  }

  /** The catalog of a cluster has transient resources too. */
  get catalogued(): boolean {
    return this.stored || this.vhost.env.cluster !== undefined;
  }

  get bindings(): Iterable<Binding> {
    return this.accepted;
  }

  get alternate(): string | undefined {
    return (this.arguments[ALTERNATE] ?? this.policy?.definition[ALTERNATE]) as string | undefined;
  }

  get topicPermissions(): boolean {
    return [...this.types.values()].some((type) => type.topicPermissions);
  }

  /** Whether a type that the router is made of has been disabled. */
  get outdated(): boolean {
    const { exchangeTypes } = this.vhost.env.registries;
    return [...this.types].some(([name, type]) => exchangeTypes.get(name) !== type);
  }

  routerOf(name: string): Router {
    const type = this.vhost.exchangeType(name);
    this.types.set(name, type);
    const router = type.create(this);
    if (typeof router?.route === 'function') return router;
    throw new TypeError(`the exchange type '${name}' made a router with no 'route' function`);
  }

  forward(message: Message, receipt?: Receipt, admit?: Admit): boolean {
    return this.vhost.env.routing.publish(this, message, receipt, { admit, released: true });
  }

  applyPolicy(): void {
    if (this.name !== '') this.policy = this.vhost.rules.policyFor(this);
    fitGates(this, 'policy');
  }

  /** Makes the router and replays the bindings. One that it refuses is kept, but inactive. */
  activate(): void {
    this.applyPolicy();
    try {
      this.router = this.routerOf(this.type);
    } catch (error) {
      this.types.clear();
      throw refusal(error);
    }
    const { logs } = this.vhost.env;
    this.heldElsewhere = !logs.has(this.log) && logs.hasLedgers(this);
    for (const binding of this.outgoing.values()) this.offer(binding);
  }

  /** Lets the router take a message over, on whichever node has its ledger. */
  hold(message: Message, receipt: Receipt | undefined): boolean {
    const { router } = this;
    if (!this.gatedElsewhere) {
      if (!router?.hold) return false;
      if (!this.heldElsewhere) return router.hold(message, receipt);
      if (router.mayHold?.(message) === false) return false;
    }
    this.relay ??= this.vhost.env.cluster!.reference(this, this.log);
    this.relay.enqueue(message, receipt);
    return true;
  }

  /** Offers the router a binding that exists already. */
  offer(binding: LiveBinding): void {
    try {
      this.accept(binding);
    } catch (error) {
      const where = `'${binding.key}' from ${this.label} to ${binding.destination.label}`;
      this.vhost.env.log.warn(`the binding ${where} is inactive: ${refusal(error).message}`);
    }
  }

  deactivate(): void {
    const { router } = this;
    this.router = undefined;
    this.gates?.close();
    this.observe(() => router?.close?.());
    this.types.clear();
    for (const binding of this.accepted) binding.active = false;
    this.accepted.clear();
  }

  /** The router, or an error that says why there is none. */
  activeRouter(): Router {
    if (this.router) return this.router;
    throw this.outOfService('precondition-failed');
  }

  /** Has the router name the bindings that a message matches. */
  ask(message: Message, to: (binding: Binding) => void): void {
    const result: unknown = this.activeRouter().route(message, to);
    if (result instanceof Promise) {
      result.catch(() => {});
      throw new Error(`'route' of the exchange type '${this.type}' must not be async`);
    }
  }

  /** A router with a stale index may name a binding that is not in force here. */
  accepts(binding: Binding): boolean {
    return binding.source === this && (binding as LiveBinding).active;
  }

  /** Offers a binding to the router, which may throw to refuse it. */
  accept(binding: LiveBinding): void {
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

  release(binding: LiveBinding): void {
    binding.active = false;
    if (this.accepted.delete(binding)) this.observe(() => this.router?.unbind?.(binding));
  }

  private observe(call: () => void): void {
    try {
      call();
    } catch (err) {
      this.vhost.env.log.error({ err }, `the router of ${this.label} failed`);
    }
  }
}
