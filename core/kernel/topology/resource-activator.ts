import type { Logger, QueueBackend, QueueServices, QueueType } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { HookTable } from '../registry/hook-table.js';
import { Registries } from '../registry/registries.js';
import { FlowControl } from '../runtime/flow-control.js';
import { inject, LOGGER, perBroker } from '../runtime/injection.js';
import type { KernelLedger } from '../store/ledger.js';
import { Logs } from '../store/logs.js';
import type { QueueOrExchange } from './binding.js';
import type { KernelExchange } from './exchange.js';
import { GateChain } from './gate-chain.js';
import { GateInstance } from './gate-instance.js';
import type { KernelQueue } from './queue.js';

/** Why gates are updated: the resource is new, it or a plugin has started, or its policy changed. */
type GateUpdate = 'declared' | 'started' | 'policy';
/** `gate` is the plugin whose gate has failed. Without it, the resource's type has. */
type FailureListener = (reason: string, gate?: string) => void;

/**
 * Connects queues and exchanges to what plugins provide for them: a backend or a router, and gates.
 * One whose type is disabled is out of service, and keeps its bindings and stored messages.
 */
@perBroker()
export class ResourceActivator {
  /** While the broker stops, no queue is deleted for having lost its consumers. */
  stopping = false;

  constructor(
    @inject(Registries) private readonly registries: Registries,
    @inject(Logs) private readonly logs: Logs,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(FlowControl) private readonly flow: FlowControl,
    @inject(LOGGER) private readonly log: Logger,
  ) {}

  /** Puts a newly declared resource in service. If its type or a gate refuses it, this throws. */
  activateNew(resource: QueueOrExchange): void {
    resource.vhost.rules.checkName(resource);
    this.logs.addResource(resource);
    try {
      if (resource.kind === 'exchange') this.openExchange(resource);
      else {
        const type = this.registries.queueTypes.require(resource.type);
        type.validate?.(resource);
        this.openQueue(resource, type);
      }
      this.updateGates(resource, 'declared');
    } catch (error) {
      this.deactivate(resource);
      this.logs.removeResource(resource);
      throw BrokerError.from(error, 'precondition-failed');
    }
  }

  /** Puts an existing resource in service if its type is there now. A failure is only logged. */
  activate(resource: QueueOrExchange, failed?: FailureListener): void {
    const { exchangeTypes, queueTypes } = this.registries;
    try {
      if (resource.kind === 'queue') {
        const type = queueTypes.get(resource.type);
        if (type && !resource.opened) this.openQueue(resource, type);
      } else if (!resource.router && exchangeTypes.get(resource.type)) this.openExchange(resource);
    } catch (error) {
      const { message } = BrokerError.from(error);
      this.log.warn(`${resource.label} stays out of service: ${message}`);
      failed?.(`${resource.label} cannot be opened: ${message}`);
    }
    this.updateGates(resource, 'started', failed);
  }

  deactivate(resource: QueueOrExchange): void {
    if (resource.kind === 'exchange') {
      resource.closeRouter();
      return;
    }
    const opened = resource.opened && resource.detach();
    if (!opened) return;
    resource.gates?.close();
    opened.backend.close();
    this.logs.closeLedger(opened.ledger);
  }

  /** Closes whatever a plugin that has been disabled had provided for the resource. */
  dropDisabled(resource: QueueOrExchange): void {
    const { exchangeTypes, queueTypes, gates } = this.registries;
    const disabled =
      resource.kind === 'queue'
        ? resource.opened && queueTypes.get(resource.type) !== resource.opened.type
        : [...resource.types].some(([name, type]) => exchangeTypes.get(name) !== type);
    if (disabled) this.deactivate(resource);
    if (resource.kind === 'queue' && queueTypes.get(resource.type) !== resource.implementation) {
      resource.implementation = undefined;
    }
    resource.gates?.closeIf(({ plugin, type }) => gates.get(plugin) !== type, false);
  }

  /** Looks up the resource's policy, and tells its backend and its gates of a change. */
  applyPolicy(resource: QueueOrExchange): void {
    const isQueue = resource.kind === 'queue';
    const { rules } = resource.vhost;
    const policy = isQueue && resource.hidden ? undefined : rules.policyFor(resource);
    resource.policyVersion = rules.policyVersion;
    const changed = policy !== resource.policy;
    if (isQueue && !changed) return;
    resource.policy = policy;
    if (changed) this.hooks.policy?.call(resource);
    if (isQueue) resource.local?.policyChanged?.();
    resource.gates?.closeIf(({ gate }) => gate!.policyChanged?.() === false, true);
    this.updateGates(resource, 'policy');
  }

  private openExchange(exchange: KernelExchange): void {
    this.applyPolicy(exchange);
    exchange.openRouter();
    exchange.hasRemoteLedger = !this.logs.has(exchange.log) && this.logs.hasLedgers(exchange);
  }

  /** The backend serves once its ledger has been restored. */
  private openQueue(queue: KernelQueue, type: QueueType): void {
    const { logs } = this;
    queue.implementation = type;
    queue.hidden = type.hidden ?? false;
    // Which policies suit a queue depends on its type, which may have been missing until now.
    queue.policyVersion = 0;
    this.applyPolicy(queue);
    const { id, log, stored: durable, policy } = queue;
    if (type.usesStream) logs.assertStreams(queue);
    if (!logs.has(log)) return;
    const ledger = logs.openLedger({ id, log, durable }, undefined, {
      restore: (entry) => backend.restore?.(entry),
      restoreRun: (run) => backend.restoreRun?.(run) ?? false,
      done() {
        queue.serve(backend);
        const start = (): void => {
          backend.start?.();
          if (queue.policy !== policy) backend.policyChanged?.();
        };
        // Only a queue that tells its positions can have acks in the journal.
        const { journal } = queue.vhost;
        if (journal && backend.positionOf) journal.startQueue(queue.name, start);
        else start();
      },
    });
    let backend: QueueBackend;
    try {
      backend = type.open(queue, this.servicesFor(queue, type, ledger));
    } catch (error) {
      logs.closeLedger(ledger);
      throw BrokerError.from(error, 'precondition-failed');
    }
    queue.opened = { type, backend, ledger };
    logs.restoreLedger(ledger);
  }

  private servicesFor(queue: KernelQueue, type: QueueType, ledger: KernelLedger): QueueServices {
    return {
      ledger,
      stream: type.usesStream ? this.logs.openStream(queue) : undefined,
      delete: () => {
        // While its log closes, the queue may be in use on the next holder.
        if (this.stopping || queue.deleted || !this.logs.has(queue.log)) return;
        queue.vhost
          .deleteQueue(queue.name)
          .catch((err) => this.log.error({ err }, `${queue.label} cannot be deleted`));
      },
      died: (message, reason) => this.hooks.deadLetter?.call(message, reason, queue),
    };
  }

  /** Asks each gate type that has no gate at the resource whether it wants one. */
  private updateGates(
    resource: QueueOrExchange,
    update: GateUpdate,
    failed?: FailureListener,
  ): void {
    const { gates } = this.registries;
    const local = this.logs.has(resource.log);
    if (resource.kind === 'exchange') {
      resource.hasRemoteGate = false;
      if (!resource.router) return;
    } else if (resource.hidden || !(local ? resource.opened : update === 'declared')) return;

    for (const plugin of gates.names()) {
      if (resource.gates?.plugins.includes(plugin)) continue;
      try {
        const instance = new GateInstance(
          resource,
          plugin,
          gates.get(plugin)!,
          this.logs,
          this.log,
        );
        if (!instance.gate) continue;
        if (!local && (resource.kind === 'queue' || instance.ledger)) {
          // The gate runs on the node with the log. This instance has only checked the arguments.
          instance.close(false);
          if (resource.kind === 'exchange') resource.hasRemoteGate = true;
          continue;
        }
        resource.gates ??= new GateChain(resource, this.flow, this.log);
        resource.gates.add(instance, update === 'started');
      } catch (error) {
        if (update === 'declared') throw error;
        const { message } = BrokerError.from(error);
        this.log.warn({ plugin }, `${resource.label} has no gate: ${message}`);
        failed?.(`the gate of ${resource.label} cannot be opened: ${message}`, plugin);
      }
    }
  }
}
