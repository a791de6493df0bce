import type { Plugin } from '../../contracts/plugin.js';
import type { Protocol } from '../../contracts/protocol.js';
import { BrokerError } from '../../message/errors.js';
import { STORAGE } from '../registry/registries.js';
import { inject, perBroker } from '../runtime/injection.js';
import { createContext } from './context.js';
import { Kernel } from './kernel.js';
import { openStorage } from './open-storage.js';
import { Scope } from './scope.js';
import { within } from './time-limit.js';

/** A plugin with its validated options. */
export interface ConfiguredPlugin {
  readonly plugin: Plugin;
  readonly options: unknown;
}

/** What the life cycle needs from the host: listeners for the protocols that plugins register. */
export interface Transport {
  /** `forNodes` is set for a cluster's protocol, which clients must not crowd out. */
  listen(name: string, protocol: Protocol, forNodes: boolean): Promise<void>;
  /** Stops accepting, and returns the function that ends the streams which are still open. */
  unlisten(protocol: Protocol): () => Promise<void>;
}

export const TRANSPORT = Symbol('Transport');

interface Running extends ConfiguredPlugin {
  readonly scope: Scope;
}

/** A storage and a cluster start before all else, and stop after it. */
const isFoundation = ({ plugin }: ConfiguredPlugin): boolean => plugin.provides !== undefined;

function assertSwitchable({ plugin }: ConfiguredPlugin): void {
  if (plugin.provides !== 'cluster') return;
  const reason = `plugin '${plugin.name}' cannot be switched on a running node; use the config`;
  throw new BrokerError('plugin-failed', reason);
}

/** Starts and stops plugins. Callers make one change at a time, in the order of `needs`. */
@perBroker()
export class Lifecycle {
  /** In the order that they started. */
  readonly running = new Map<string, Running>();

  constructor(
    @inject(Kernel) private readonly kernel: Kernel,
    @inject(TRANSPORT) private readonly transport: Transport,
  ) {}

  /**
   * Starts a broker. The storage comes first, and no client gets in before all is restored
   * and `prepare` has run.
   */
  async start(plugins: readonly ConfiguredPlugin[], prepare: () => Promise<void>): Promise<void> {
    for (const configured of plugins.filter(isFoundation)) await this.setUp(configured, false);
    await openStorage(this.kernel, plugins[0]!.plugin.name);
    for (const configured of plugins) {
      if (!isFoundation(configured)) await this.setUp(configured, false);
    }
    await this.settle();
    await prepare();
    for (const { plugin, scope } of this.running.values()) await this.listen(plugin, scope);
    await this.kernel.topology.cluster?.start();
  }

  /** Adds plugins to a running broker. If one fails, nothing has changed. */
  async enable(plugins: readonly ConfiguredPlugin[]): Promise<void> {
    const started: string[] = [];
    try {
      for (const configured of plugins) {
        assertSwitchable(configured);
        await this.setUp(configured, true);
        started.unshift(configured.plugin.name);
      }
      await this.settle();
    } catch (error) {
      for (const name of started) await this.disable(name);
      throw error;
    }
  }

  async disable(name: string): Promise<void> {
    assertSwitchable(this.running.get(name)!);
    const { scope } = this.running.get(name)!;
    this.running.delete(name);
    await this.tearDown(scope, `plugin '${name}' was disabled`);
  }

  async stop(): Promise<void> {
    const { topology, connections, catalog, logs, registries, clock } = this.kernel;
    const [storage, cluster] = [...this.running.values()].filter(isFoundation);
    const others = [...this.running.values()].filter((one) => !isFoundation(one));
    this.running.clear();
    topology.stopping = true;
    await connections.closeAll("broker forced connection closure with reason 'shutdown'");
    await topology.cluster?.stop();
    // Queues go first, or one could still dead-letter to an exchange whose type has gone.
    topology.closeQueues();
    for (const { scope } of others.reverse()) await this.tearDown(scope, 'the broker has stopped');
    clock.stop();
    const closed = await Promise.allSettled([catalog.close(), logs.close()]);
    if (cluster) await this.tearDown(cluster.scope, 'the broker has stopped');
    await registries.storage.get(STORAGE)?.close();
    await storage?.scope.dispose();
    for (const result of closed) if (result.status === 'rejected') throw result.reason;
  }

  private async setUp({ plugin, options }: ConfiguredPlugin, live: boolean): Promise<void> {
    const { name } = plugin;
    const { kernel } = this;
    const patience = kernel.node.limits.setupTimeout;
    const scope = new Scope(name, kernel.log.child({ plugin: name }), patience);
    try {
      await within(patience, 'setup', () => plugin.setup(createContext(kernel, scope), options));
      if (live) await this.listen(plugin, scope);
      scope.commit();
    } catch (cause) {
      await this.tearDown(scope, `plugin '${name}' failed to start`);
      const reason = `plugin '${name}' failed to start: ${BrokerError.from(cause).message}`;
      throw new BrokerError('plugin-failed', reason, { cause });
    }
    this.running.set(name, { plugin, options, scope });
  }

  /** Brings to life the exchanges and queues whose types are now there. */
  private async settle(): Promise<void> {
    const { topology, logs, access, catalog } = this.kernel;
    access.changed();
    topology.matchTypes();
    await logs.restore();
    // On a full disk the broker must still start, so that consumers can drain it.
    await catalog.flush().catch(() => {});
  }

  private async listen(plugin: Plugin, scope: Scope): Promise<void> {
    for (const [name, protocol] of scope.protocols) {
      await this.transport.listen(name, protocol, plugin.provides === 'cluster');
    }
  }

  private async tearDown(scope: Scope, reason: string): Promise<void> {
    const { connections, topology, access } = this.kernel;
    const hangUps = [...scope.protocols.values()].map((one) => this.transport.unlisten(one));
    await connections.closeAll(reason, scope);
    scope.withdraw();
    access.changed();
    topology.dropMissingTypes();
    await scope.dispose();
    await Promise.all(hangUps.map((hangUp) => hangUp()));
  }
}
