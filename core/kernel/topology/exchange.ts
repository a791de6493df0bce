import { types } from 'node:util';
import { OrderedSet } from '../../collections/ordered-set.js';
import { forEachPaced } from '../../collections/paced.js';
import type {
  Admit,
  Binding,
  Clock,
  Logger,
  NodeInfo,
  QueueBackend,
  Router,
  RouterServices,
  RoutingExchange,
} from '../../contracts/index.js';
import { BrokerError, invalid } from '../../message/errors.js';
import { Message } from '../../message/message.js';
import type { Receipt } from '../../message/receipt.js';
import type { RegisteredExchangeType, Registry } from '../registry/registries.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import type { Catalog } from '../store/catalog.js';
import type { KernelLedger } from '../store/ledger.js';
import type { Logs } from '../store/logs.js';
import type { KernelBinding } from './binding.js';
import { checkMessage } from './message-checks.js';
import { OutgoingBindings } from './outgoing-bindings.js';
import { KernelResource, type ResourceProperties } from './resource.js';
import type { Routing } from './routing.js';
import type { RoutingBacklog, Sender } from './routing-backlog.js';
import type { KernelVhost } from './vhost.js';

export const ALTERNATE = 'alternate-exchange';
const MAX_UNROUTABLE_KEYS = 10;
const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_HANDOVER_MS = 10_000;
const REPLAYED_PER_STEP = 256;

const refusal = (error: unknown): BrokerError => BrokerError.from(error, 'precondition-failed');

/** A router's methods may return anything, and only a promise means something. */
function promiseOf(result: unknown): Promise<void> | undefined {
  if (typeof (result as PromiseLike<void> | undefined)?.then !== 'function') return undefined;
  const promise = Promise.resolve(result as PromiseLike<void>);
  // Nobody waits for it if the message is refused for another cause first.
  promise.catch(() => {});
  return promise;
}

/** What all exchanges of a broker share. */
export interface ExchangeServices {
  readonly exchangeTypes: Registry<RegisteredExchangeType>;
  readonly routing: Routing;
  readonly cluster: ClusterView;
  readonly logs: Logs;
  readonly catalog: Catalog;
  readonly monotonicClock: Clock;
  readonly node: NodeInfo;
  readonly log: Logger;
}

export interface ExchangeProperties extends ResourceProperties {
  readonly internal?: boolean;
}

/** An exchange. It owns its bindings. Its type provides a router, which only picks among them. */
export class KernelExchange extends KernelResource implements RoutingExchange, Sender {
  readonly kind = 'exchange';
  readonly internal: boolean;
  readonly outgoing = new OutgoingBindings();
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
  /** Whether its router has ever answered with a promise. */
  isAsync = false;
  backlog: RoutingBacklog | undefined = undefined;
  /** How many bindings have been taken out of force. It tells which went while a router worked. */
  removals = 0;
  /** Set while a new router is given many bindings, in steps. It resolves once it has them all. */
  replayed: Promise<void> | undefined;
  /** The bindings that the router has yet to be given. */
  private unreplayed: Iterator<KernelBinding> | undefined = undefined;
  /** Those that the router has opened. */
  private ledgers: KernelLedger[] | undefined;
  /** Set while `bound` runs. Messages wait for it, so that what it sends comes first. */
  private serving: Promise<void> | undefined = undefined;
  /** New bindings for which `bound` has not run, since no node had the router's ledger. */
  private unserved: Set<KernelBinding> | undefined;
  private reference: QueueBackend | undefined;
  private readonly accepted = new OrderedSet<KernelBinding>();

  constructor(
    vhost: KernelVhost,
    properties: ExchangeProperties,
    private readonly services: ExchangeServices,
  ) {
    super(vhost, properties);
    this.internal = properties.internal ?? false;
  }

  get bindings(): Iterable<Binding> {
    this.finishReplay();
    return this.accepted;
  }

  /** How many of its bindings the router has not accepted. */
  get refusedBindings(): number {
    this.finishReplay();
    return Math.max(0, this.outgoing.size - this.accepted.size);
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
    for (const type of this.types.values()) if (type.topicPermissions) return true;
    return false;
  }

  /** Has the router call `to` for each binding that matches. An async one returns a promise. */
  match(
    message: Message,
    to: (binding: Binding, changed?: unknown) => void,
  ): Promise<void> | undefined {
    const result = this.activeRouter().route(message, to);
    if (result === undefined) return this.serving;
    const answer = promiseOf(result);
    if (!answer) return this.serving;
    this.isAsync = this.services.routing.hasAsyncRouters = true;
    return this.serving ? promiseOf(Promise.all([answer, this.serving])) : answer;
  }

  /** Waits for the router's answer. It rejects if that is late, or the router is closed meanwhile. */
  async inTime(method: string, answer: Promise<unknown>): Promise<void> {
    const { router } = this;
    const { monotonicClock: clock } = this.services;
    const given = [...this.types.values()].flatMap(({ timeoutMs }) => timeoutMs ?? []);
    const timeoutMs = given.length > 0 ? Math.max(...given) : DEFAULT_TIMEOUT_MS;
    await new Promise((resolve, reject) => {
      const timer = clock.at(clock.now() + timeoutMs, () =>
        reject(invalid(`'${method}' of ${this.label} took longer than ${timeoutMs} ms`)),
      );
      answer.then(resolve, (error) => reject(refusal(error))).then(() => timer.cancel());
    });
    if (this.router !== router && !this.deleted) throw this.outOfService('precondition-failed');
  }

  /** Checks what a router gives `to` after the binding, and returns it if it is a message. */
  checkChanged(changed: unknown): Message | undefined {
    if (changed instanceof Message) {
      checkMessage(changed, this.services.node.limits);
      return changed;
    }
    // `bindings.forEach(to)` passes a second argument too, but never a plain object.
    if (changed?.constructor !== Object) return undefined;
    throw invalid(`the router of ${this.label} must make a changed message with 'message.with'`);
  }

  /** Returns true if the router, or the node that has the exchange's ledgers, takes the message. */
  hold(message: Message, receipt: Receipt | undefined): boolean {
    const { router } = this;
    if (!this.hasRemoteGate) {
      if (!router?.hold) return false;
      this.finishReplay();
      if (!this.hasRemoteLedger) return this.holdLocally(message, receipt);
      if (router.mayHold?.(message) === false) return false;
    }
    this.reference ??= this.services.cluster.reference(this, this.log)!;
    this.reference.enqueue(message, receipt);
    return true;
  }

  private holdLocally(message: Message, receipt: Receipt | undefined): boolean {
    const held = this.router!.hold!(message, receipt);
    if (held && !this.routerHasLedger) this.vhost.lateWrites++;
    return held;
  }

  private get routerHasLedger(): boolean {
    const { logs, exchangeTypes } = this.services;
    for (const type of this.types.keys()) {
      if (logs.hasLedgerOf(this, exchangeTypes.pluginOf(type))) return true;
    }
    return false;
  }

  forward(message: Message, receipt?: Receipt, admit?: Admit): boolean {
    if (this.deleted) return false;
    return this.services.routing.publish(this, message, receipt, { admit, released: true });
  }

  sendTo(binding: Binding, message: Message, receipt?: Receipt): void {
    this.finishReplay();
    const { source, destination, active } = binding as KernelBinding;
    if (source !== this || !active || destination.deleted) return;
    this.checkChanged(message);
    if (destination.kind === 'queue') destination.enqueue(message, receipt);
    else this.services.routing.publish(destination, message, receipt, {});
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
    const type = this.services.exchangeTypes.require(name);
    this.types.set(name, type);
    const router = type.create(this, this.servicesFor(name));
    const { routing } = this.services;
    routing.hasAsyncRouters ||= types.isAsyncFunction(router?.route);
    routing.hasHoldingRouters ||= router?.hold !== undefined;
    if (typeof router?.route === 'function') return router;
    throw invalid(`the exchange type '${name}' made a router with no 'route' function`);
  }

  /** Makes the router, and replays the bindings to it. Many of them take several turns. */
  openRouter(): void {
    try {
      this.router = this.routerOf(this.type);
    } catch (error) {
      this.closeLedgers();
      this.types.clear();
      throw refusal(error);
    }
    this.unreplayed = this.outgoing.values()[Symbol.iterator]();
    this.continueReplay(REPLAYED_PER_STEP);
    if (this.unserved && this.services.logs.has(this.log)) {
      this.finishReplay();
      for (const binding of this.unserved) if (binding.active) void this.serve(binding);
      this.unserved = undefined;
    }
    if (!this.unreplayed) return;
    const replayed = forEachPaced(this.replaySteps(), () => {}).then(() => {
      if (this.replayed === replayed) this.replayed = undefined;
    });
    this.replayed = replayed;
    // Only a publish that is timed looks whether it has to wait.
    this.untimed = 0;
  }

  /** Whatever needs the router and cannot wait calls this, so that it never meets half a router. */
  finishReplay(): void {
    if (this.unreplayed !== undefined) this.continueReplay(Infinity);
  }

  private *replaySteps(): Generator<void> {
    while (this.unreplayed) yield this.continueReplay(REPLAYED_PER_STEP);
  }

  private continueReplay(count: number): void {
    const bindings = this.unreplayed!;
    // The router may use its exchange meanwhile, which must not start a replay within this one.
    this.unreplayed = undefined;
    for (let left = count; left > 0; left--) {
      const { done, value } = bindings.next();
      if (done) return;
      this.replayBinding(value);
    }
    if (this.router) this.unreplayed = bindings;
  }

  /** Closes the router and the gates. The bindings stay, inactive. */
  closeRouter(): void {
    const { router } = this;
    this.router = this.unreplayed = undefined;
    this.gates?.close();
    this.logFailure(() => router?.close?.());
    this.closeLedgers();
    this.types.clear();
    for (const binding of this.accepted) binding.active = false;
    this.accepted.clear();
  }

  /** Gives a new binding to the router. It throws or rejects if the router refuses it. */
  offerBinding(binding: KernelBinding): Promise<void> | undefined {
    return this.offer(binding, false);
  }

  /** Puts a binding in force that the router has accepted. Resolves when the router has served it. */
  activateBinding(binding: KernelBinding): Promise<void> | undefined {
    binding.active = true;
    if (!this.hasRemoteLedger) return this.serve(binding);
    const { cluster, monotonicClock: clock, node } = this.services;
    if (this.router?.bound && (cluster.holderOf(this.log) ?? node.name) === node.name) {
      // The ledger is between two nodes. If it comes here soon, nobody else has served the binding.
      this.unserved ??= new Set();
      this.unserved.add(binding);
      clock.at(clock.now() + MAX_HANDOVER_MS, () => this.unserved?.delete(binding));
    }
    return undefined;
  }

  private serve(binding: KernelBinding): Promise<void> | undefined {
    const failed = (err: unknown): void =>
      this.services.log.error({ err }, `the router of ${this.label} failed`);
    try {
      const served = promiseOf(this.router?.bound?.(binding));
      return served && this.routeAfter(this.inTime('bound', served).catch(failed));
    } catch (error) {
      failed(error);
      return undefined;
    }
  }

  /**
   * Gives the router a binding that is stored already. It is in force at once, so that no message
   * misses it. If the router refuses it, it stays inactive.
   */
  replayBinding(binding: KernelBinding, isNew = false): void {
    const refused = (error: unknown): void => {
      const where = `'${binding.key}' from ${this.label} to ${binding.destination.label}`;
      this.services.log.warn(`the binding ${where} is inactive: ${refusal(error).message}`);
    };
    try {
      this.offer(binding, !isNew)?.catch(refused);
      if (isNew) void this.activateBinding(binding);
      else binding.active = true;
    } catch (error) {
      refused(error);
    }
  }

  deactivateBinding(binding: KernelBinding): void {
    binding.markRemoved();
    if (this.accepted.delete(binding)) this.logFailure(() => this.router?.unbind?.(binding));
  }

  /** Returns a promise if the router has yet to accept the binding. */
  private offer(binding: KernelBinding, replayed: boolean): Promise<void> | undefined {
    const router = this.activeRouter();
    this.accepted.add(binding);
    try {
      const answer = promiseOf(router.bind?.(binding, { replayed }));
      return (
        answer &&
        this.inTime('bind', answer).catch((error) => {
          // It has not accepted the binding, so it is not asked to remove it.
          if (this.router === router) this.withdraw(binding);
          throw error;
        })
      );
    } catch (error) {
      this.withdraw(binding);
      throw refusal(error);
    }
  }

  private routeAfter(served: Promise<void>): Promise<void> {
    const serving = Promise.all([this.serving, served]).then(() => {
      if (this.serving === serving) this.serving = undefined;
    });
    this.serving = serving;
    this.services.routing.hasAsyncRouters = true;
    return served;
  }

  private withdraw(binding: KernelBinding): void {
    binding.active = false;
    this.accepted.delete(binding);
  }

  private servicesFor(type: string): RouterServices {
    const { logs, catalog, exchangeTypes } = this.services;
    return {
      ledger: (restore) => {
        const ledger = logs.openLedger(this, exchangeTypes.pluginOf(type), { restore });
        this.ledgers = [...(this.ledgers ?? []), ledger];
        ledger.resourceStored = () => catalog.flush();
        logs.restoreLedger(ledger);
        return ledger;
      },
    };
  }

  private closeLedgers(): void {
    const { ledgers = [] } = this;
    this.ledgers = undefined;
    // Those of a deleted exchange are emptied, and go with it.
    if (!this.deleted) for (const ledger of ledgers) this.services.logs.closeLedger(ledger);
  }

  private activeRouter(): Router {
    this.finishReplay();
    if (this.router) return this.router;
    throw this.outOfService('precondition-failed');
  }

  private logFailure(call: () => void): void {
    try {
      call();
    } catch (err) {
      this.services.log.error({ err }, `the router of ${this.label} failed`);
    }
  }
}
