import { forEachPaced } from '../../collections/paced.js';
import { BrokerError } from '../../message/errors.js';
import { Jobs } from '../cluster/jobs.js';
import { Registries } from '../registry/registries.js';
import { FlowControl } from '../runtime/flow-control.js';
import { inject, perBroker, TRANSPORT } from '../runtime/injection.js';
import { AuthChain } from '../session/auth-chain.js';
import { Connections } from '../session/connections.js';
import { Logs } from '../store/logs.js';
import type { QueueOrExchange } from '../topology/binding.js';
import type { KernelExchange } from '../topology/exchange.js';
import { ResourceActivator } from '../topology/resource-activator.js';
import { Topology } from '../topology/topology.js';
import { type ConfiguredPlugin, Lifecycle, type Running, type Transport } from './lifecycle.js';
import type { Scope } from './scope.js';

/** Whether a setup failed for want of something that only one can have, such as a port. */
function isConflict(error: unknown): boolean {
  const { code, cause } = Object(error);
  if (code === 'EADDRINUSE' || code === 'resource-locked') return true;
  return cause !== undefined && cause !== error && isConflict(cause);
}

const reasonFor = ({ plugin }: Scope): string => `plugin '${plugin}' was reloaded`;

const inService = (resource: QueueOrExchange): boolean =>
  (resource.kind === 'queue' ? resource.opened : resource.router) !== undefined;

/** Once the new router has been given the bindings, notes if it refuses more than the old one. */
async function checkBindings(
  exchange: KernelExchange,
  refusedBefore: number,
  problems: string[] | undefined,
): Promise<void> {
  await exchange.replayed;
  if (exchange.deleted || exchange.refusedBindings <= refusedBefore) return;
  problems?.push(`the new router of ${exchange.label} refuses one of its bindings`);
}

/**
 * Replaces running plugins. The new code is set up beside the old, and their registrations are
 * exchanged in one turn of the event loop. So a hook, a gate or a router is never missing, and until
 * all has worked the old code can take over again.
 */
@perBroker()
export class Reloader {
  constructor(
    @inject(Lifecycle) private readonly lifecycle: Lifecycle,
    @inject(Registries) private readonly registries: Registries,
    @inject(FlowControl) private readonly flow: FlowControl,
    @inject(AuthChain) private readonly auth: AuthChain,
    @inject(Connections) private readonly connections: Connections,
    @inject(Jobs) private readonly jobs: Jobs,
    @inject(Topology) private readonly topology: Topology,
    @inject(ResourceActivator) private readonly activator: ResourceActivator,
    @inject(Logs) private readonly logs: Logs,
    @inject(TRANSPORT) private readonly transport: Transport,
  ) {}

  /** Starts `plugins` in place of those of the same names. `order` names all that run afterwards. */
  async reload(plugins: readonly ConfiguredPlugin[], order: readonly string[]): Promise<void> {
    const old = this.predecessorsOf(plugins);
    try {
      await this.replace(plugins, order);
    } catch (error) {
      if (!isConflict(error)) throw error;
      await this.replaceAfterCleanUp(old, plugins, order);
    } finally {
      await this.lifecycle.announceReady();
    }
  }

  private predecessorsOf(plugins: readonly ConfiguredPlugin[]): Running[] {
    return plugins.flatMap(({ plugin }) => this.lifecycle.running.get(plugin.name) ?? []);
  }

  /** Once the old code has let go of what it held, only a new setup can bring it back. */
  private async replaceAfterCleanUp(
    old: readonly Running[],
    plugins: readonly ConfiguredPlugin[],
    order: readonly string[],
  ): Promise<void> {
    const before = [...this.lifecycle.running.keys()];
    const resume = this.holdClients(plugins);
    try {
      await this.routingFinished(plugins.map(({ plugin }) => plugin.name));
      for (const { scope } of old.toReversed()) {
        await this.lifecycle.disconnect(scope, reasonFor(scope));
        await scope.release();
      }
      await this.replace(plugins, order).catch(async (error) => {
        await this.replace(old, before).catch(async (cause) => {
          for (const { plugin } of old.toReversed()) await this.lifecycle.disable(plugin.name);
          const reason = `${error.message}; the old code failed too, so it has stopped`;
          throw new BrokerError('plugin-failed', reason, { cause });
        });
        throw error;
      });
    } finally {
      resume();
    }
  }

  /** If this throws, the plugins that were running still are. */
  private async replace(
    plugins: readonly ConfiguredPlugin[],
    order: readonly string[],
  ): Promise<void> {
    const { lifecycle } = this;
    const old = this.predecessorsOf(plugins);
    const before = [...lifecycle.running.keys()];
    const names = plugins.map(({ plugin }) => plugin.name);
    const restoreJobs: (() => void)[] = [];
    for (const { scope } of old.toReversed()) restoreJobs.push(await this.jobs.suspend(scope));
    const resumeClients = this.holdClients(plugins);
    const fresh: Running[] = [];
    const hangUps: (() => Promise<void>)[] = [];
    let discarded = old;
    try {
      for (const configured of plugins) {
        const next = lifecycle.withScope(configured);
        fresh.push(next);
        await lifecycle.runSetup(next);
        this.exchange(this.predecessorsOf([next]), [next], order);
      }
      await this.routingFinished(names);
      const problems: string[] = [];
      await this.reopenResources(names, problems);
      if (problems[0]) throw new BrokerError('plugin-failed', problems[0]);
      hangUps.push(...old.flatMap(({ scope }) => this.unlisten(scope)));
      for (const { plugin, scope } of fresh) await lifecycle.listen(plugin, scope);
    } catch (error) {
      discarded = fresh;
      for (const restore of restoreJobs) restore();
      this.exchange(fresh, old, before);
      await this.reopenResources(names);
      if (hangUps.splice(0).length > 0) {
        hangUps.push(...fresh.flatMap(({ scope }) => this.unlisten(scope)));
        for (const { plugin, scope } of old) await lifecycle.listen(plugin, scope);
      }
      throw error;
    } finally {
      await lifecycle.activateResources().finally(resumeClients);
      for (const { scope } of discarded.toReversed()) {
        await lifecycle.tearDown(scope, reasonFor(scope));
      }
      await Promise.all(hangUps.map((hangUp) => hangUp()));
    }
  }

  /** Makes publishers wait, and logins if a backend is replaced. Returns the function that ends that. */
  private holdClients(plugins: readonly ConfiguredPlugin[]): () => void {
    const names = plugins.map(({ plugin }) => plugin.name);
    // Their setups and clean-ups may wait for messages of their own.
    const resumePublishers = this.flow.pause({ except: names });
    const hasBackend = names.some((name) => this.registries.auth.get(name));
    const resumeLogins = hasBackend ? this.auth.holdLogins() : undefined;
    return () => {
      resumePublishers();
      resumeLogins?.();
    };
  }

  /** Closing an async router refuses the messages that wait for it, so those of paused clients go first. */
  private async routingFinished(plugins: readonly string[]): Promise<void> {
    for (const { sessions, owner } of this.connections.open) {
      if (plugins.includes(owner.plugin)) continue;
      for (const { publisher } of sessions) await publisher.backlog?.emptied();
    }
  }

  /** Exchanges registrations. Hooks, gates and auth backends keep their plugins' order. */
  private exchange(
    from: readonly Running[],
    to: readonly Running[],
    order: readonly string[],
  ): void {
    const { running } = this.lifecycle;
    for (const { scope } of from.toReversed()) scope.withdraw();
    const latest = new Map([...running, ...to.map((one) => [one.plugin.name, one] as const)]);
    running.clear();
    for (const name of order) if (latest.has(name)) running.set(name, latest.get(name)!);
    try {
      for (const { scope } of to) scope.commit();
    } catch (error) {
      // The caller goes back in a later turn, and no message may pass in between.
      for (const { scope } of from) scope.commit();
      throw BrokerError.from(error, 'plugin-failed');
    } finally {
      this.lifecycle.sortByPlugin(order);
      this.auth.changed();
    }
  }

  /**
   * Gives each queue and exchange the backend, router and gates that are registered now, each in one
   * step. `problems` gets what no longer works. The first of them ends the work.
   */
  private reopenResources(plugins: readonly string[], problems?: string[]): Promise<void> {
    return forEachPaced(this.topology.resources(), (resource) => {
      if (resource.deleted || problems?.length) return undefined;
      const served = inService(resource);
      const refused = resource.kind === 'exchange' ? resource.refusedBindings : 0;
      this.activator.dropDisabled(resource);
      // A router leaves its ledger open until its plugin stops, and the next one needs it now.
      if (served && !inService(resource)) this.logs.closeLedgers(resource, plugins);
      this.activator.activate(resource, (reason, gate) => {
        if (gate === undefined ? served : plugins.includes(gate)) problems?.push(reason);
      });
      resource.gates?.sortByPlugin(this.registries.gates.names());
      if (served && !inService(resource)) {
        problems?.push(`${resource.label} would lose its type '${resource.type}'`);
      } else if (resource.kind === 'exchange') return checkBindings(resource, refused, problems);
      return undefined;
    });
  }

  private unlisten(scope: Scope): (() => Promise<void>)[] {
    return [...scope.protocols.values()].map((protocol) => this.transport.unlisten(protocol));
  }
}
