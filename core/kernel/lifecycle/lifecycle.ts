import { Deferred } from '../../collections/deferred.js';
import { forEachPaced } from '../../collections/paced.js';
import type {
  Logger,
  LogLevel,
  LogLine,
  NodeInfo,
  Plugin,
  Protocol,
} from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { Clients } from '../client/clients.js';
import { Jobs } from '../cluster/jobs.js';
import { HookTable } from '../registry/hook-table.js';
import { Registries } from '../registry/registries.js';
import { Clocks } from '../runtime/clocks.js';
import type { ClusterView } from '../runtime/cluster-view.js';
import { CLUSTER, inject, LOGGER, NODE, perBroker, TRANSPORT } from '../runtime/injection.js';
import { Startup } from '../runtime/startup.js';
import { AuthChain } from '../session/auth-chain.js';
import { Connections } from '../session/connections.js';
import { Catalog } from '../store/catalog.js';
import { Logs } from '../store/logs.js';
import { ResourceActivator } from '../topology/resource-activator.js';
import { Topology } from '../topology/topology.js';
import { TopologyEditor } from '../topology/topology-editor.js';
import type { KernelVhost } from '../topology/vhost.js';
import { ContextFactory } from './context-factory.js';
import { InitialSetups } from './initial-setups.js';
import { Scope } from './scope.js';
import { type Extension, withTimeLimit } from './time-limit.js';
import { TopologyLoader } from './topology-loader.js';

export interface RootLogger extends Logger {
  /** Sets the level of the output, for its children too. */
  writeFrom(level: string): void;
  /** Returns the function that ends the watch. */
  watch(level: LogLevel, listener: (line: LogLine) => void): () => void;
  child(fields: object): Logger;
}

/** A plugin with its validated options. */
export interface ConfiguredPlugin {
  readonly plugin: Plugin;
  readonly options: unknown;
}

/** What the life cycle needs from the host: listeners for the protocols that plugins register. */
export interface Transport {
  /** `forNodes` is set for a cluster's protocol, for which file descriptors are reserved. */
  listen(name: string, protocol: Protocol, forNodes: boolean): Promise<void>;
  /** Stops accepting, and returns the function that ends the streams which are still open. */
  unlisten(protocol: Protocol): () => Promise<void>;
}

export interface Running extends ConfiguredPlugin {
  readonly scope: Scope;
}

/** How long all `ready` listeners together can delay a start or an enabling. */
const MAX_READY_WAIT_MS = 2000;

/** A storage and a cluster start before all else, and stop after it. */
const startsFirst = ({ plugin }: ConfiguredPlugin): boolean => plugin.provides !== undefined;

function assertSwitchable({ plugin }: ConfiguredPlugin): void {
  if (plugin.provides !== 'cluster') return;
  const reason = `plugin '${plugin.name}' cannot be switched on a running node; use the config`;
  throw new BrokerError('plugin-failed', reason);
}

class StartFailure extends BrokerError {
  constructor(plugin: string, cause: unknown) {
    const reason = `plugin '${plugin}' failed to start: ${BrokerError.from(cause).message}`;
    super('plugin-failed', reason, { cause });
  }
}

/** Starts and stops plugins. Callers make one change at a time, in the order of `needs`. */
@perBroker()
export class Lifecycle {
  /** In the order that they started. */
  readonly running = new Map<string, Running>();

  constructor(
    @inject(ContextFactory) private readonly contexts: ContextFactory,
    @inject(TopologyLoader) private readonly topologyLoader: TopologyLoader,
    @inject(Connections) private readonly connections: Connections,
    @inject(Clients) private readonly clients: Clients,
    @inject(AuthChain) private readonly auth: AuthChain,
    @inject(Topology) private readonly topology: Topology,
    @inject(TopologyEditor) private readonly editor: TopologyEditor,
    @inject(ResourceActivator) private readonly activator: ResourceActivator,
    @inject(Catalog) private readonly catalog: Catalog,
    @inject(Logs) private readonly logs: Logs,
    @inject(Registries) private readonly registries: Registries,
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(Startup) private readonly startup: Startup,
    @inject(Clocks) private readonly clocks: Clocks,
    @inject(CLUSTER) private readonly cluster: ClusterView,
    @inject(NODE) private readonly node: NodeInfo,
    @inject(LOGGER) private readonly log: RootLogger,
    @inject(TRANSPORT) private readonly transport: Transport,
    @inject(Jobs) private readonly jobs: Jobs,
  ) {}

  /**
   * Starts a broker. The storage comes first, and no client gets in before all is restored
   * and `prepare` has run.
   */
  async start(plugins: readonly ConfiguredPlugin[], prepare: () => Promise<void>): Promise<void> {
    const setups = new InitialSetups(this.startup.restored, (name) => this.running.has(name));
    try {
      await this.restore(plugins, setups);
      if (setups.waiting) await this.openAfterSetups(plugins, setups, prepare);
      else {
        await prepare();
        this.startup.restored.open();
        await this.openListeners(plugins);
        await this.cluster.start();
      }
    } catch (error) {
      this.startup.fail(new BrokerError('unavailable', 'the broker has failed to start'));
      await setups.settled();
      throw error;
    }
  }

  /** Sets the plugins up, as far as they get without the stored messages, and replays those. */
  private async restore(
    plugins: readonly ConfiguredPlugin[],
    setups: InitialSetups,
  ): Promise<void> {
    for (const configured of plugins.filter(startsFirst)) await this.setUp(configured, false);
    await this.topologyLoader.load(plugins[0]!.plugin.name);
    for (const configured of plugins.filter((one) => !startsFirst(one))) {
      await setups.run(configured.plugin, (extension) => this.setUp(configured, false, extension));
      await this.topology.addStandardExchangesOfNewTypes();
    }
    this.startup.beforeReplay = false;
    await this.activateResources();
    for (const vhost of this.topology) await this.recoverTransactions(vhost);
  }

  private async recoverTransactions({ journal, queues }: KernelVhost): Promise<void> {
    await journal?.recover((names, work) => {
      const closed = [...names].flatMap((name) => queues.get(name) ?? []);
      for (const queue of closed) this.activator.deactivate(queue);
      work();
      for (const queue of closed) this.activator.activate(queue);
      return this.logs.restore();
    }, this.log);
  }

  /** The rest of a start in which plugins wait to act. They get a whole broker, before any client. */
  private async openAfterSetups(
    plugins: readonly ConfiguredPlugin[],
    setups: InitialSetups,
    prepare: () => Promise<void>,
  ): Promise<void> {
    // The plugins may use what `prepare` declares, but it may also need their types.
    const failed = await prepare().catch(() => true);
    // In a cluster, no queue can be reached before this node has joined the others.
    for (const { plugin } of plugins.filter(startsFirst)) await this.listenFor(plugin);
    await this.cluster.start();
    this.startup.restored.open();
    await setups.finish(() => this.activateResources());
    this.sortByPlugin(plugins.map(({ plugin }) => plugin.name));
    for (const { gates } of this.topology.resources()) {
      gates?.sortByPlugin(this.registries.gates.names());
    }
    if (failed) await prepare();
    await this.openListeners(plugins.filter((one) => !startsFirst(one)));
  }

  private async openListeners(plugins: readonly ConfiguredPlugin[]): Promise<void> {
    this.startup.started.open();
    for (const { plugin } of plugins) await this.listenFor(plugin);
  }

  private listenFor(plugin: Plugin): Promise<void> {
    return this.listen(plugin, this.running.get(plugin.name)!.scope);
  }

  /** Hooks, gates and auth backends keep the order of their plugins, whenever those registered them. */
  sortByPlugin(order: readonly string[]): void {
    for (const table of [this.hooks, this.registries.auth, this.registries.gates]) {
      table.sortByPlugin(order);
    }
    for (const name of order) {
      const running = this.running.get(name);
      if (running && this.running.delete(name)) this.running.set(name, running);
    }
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
      await this.activateResources();
    } catch (error) {
      for (const name of started) await this.disable(name);
      throw error;
    }
    await this.announceReady();
  }

  /** Runs the `ready` listeners of the plugins that have started since the last call. */
  async announceReady(): Promise<void> {
    const deadline = new Deferred();
    const timer = setTimeout(deadline.resolve, MAX_READY_WAIT_MS);
    for (const { scope } of this.running.values()) await scope.announceReady(deadline.promise);
    clearTimeout(timer);
    for (const { scope } of this.running.values()) this.jobs.ready(scope);
  }

  async disable(name: string): Promise<void> {
    assertSwitchable(this.running.get(name)!);
    const { scope } = this.running.get(name)!;
    this.running.delete(name);
    await this.tearDown(scope, `plugin '${name}' was disabled`);
  }

  async stop(): Promise<void> {
    const [storage, cluster] = [...this.running.values()].filter(startsFirst);
    const others = [...this.running.values()].filter((one) => !startsFirst(one));
    this.running.clear();
    // Jobs go first, while their clients and queues still work.
    await this.jobs.stop();
    this.activator.stopping = true;
    await this.clients.closeAll();
    await this.connections.closeAll("broker forced connection closure with reason 'shutdown'");
    await this.editor.removalsFinished();
    await this.cluster.stop();
    // Queues go first, or one could still dead-letter to an exchange whose type has gone.
    for (const resource of this.topology.resources()) {
      if (resource.kind === 'queue') this.activator.deactivate(resource);
    }
    for (const { scope } of others.reverse()) await this.tearDown(scope, 'the broker has stopped');
    this.clocks.stop();
    const closed = await Promise.allSettled([this.catalog.close(), this.logs.close()]);
    if (cluster) await this.tearDown(cluster.scope, 'the broker has stopped');
    await this.registries.storage.only?.close();
    await storage?.scope.dispose();
    for (const result of closed) if (result.status === 'rejected') throw result.reason;
  }

  private async setUp(
    configured: ConfiguredPlugin,
    live: boolean,
    extension?: Extension,
  ): Promise<void> {
    const running = this.withScope(configured);
    const { plugin, scope } = running;
    try {
      await this.runSetup(running, extension);
      if (live) await this.listen(plugin, scope);
      scope.commit();
    } catch (cause) {
      await this.tearDown(scope, `plugin '${plugin.name}' failed to start`);
      throw cause instanceof StartFailure ? cause : new StartFailure(plugin.name, cause);
    }
    this.running.set(plugin.name, running);
  }

  withScope({ plugin, options }: ConfiguredPlugin): Running {
    const log = this.log.child({ plugin: plugin.name });
    return { plugin, options, scope: new Scope(plugin.name, log, this.node.limits.setupTimeout) };
  }

  /** What the plugin registers stays staged in its scope. */
  async runSetup({ plugin, options, scope }: Running, extension?: Extension): Promise<void> {
    const timeoutMs = this.node.limits.setupTimeout;
    try {
      await withTimeLimit(
        timeoutMs,
        'setup',
        () => plugin.setup(this.contexts.create(scope, plugin.needs ?? []), options),
        extension,
      );
    } catch (cause) {
      throw new StartFailure(plugin.name, cause);
    }
  }

  /** Puts in service the exchanges and queues whose types are now there, and restores their messages. */
  async activateResources(): Promise<void> {
    this.auth.changed();
    await this.topology.activateAll();
    await this.logs.restore();
    // On a full disk the broker must still start, so that consumers can drain it.
    await this.catalog.flush().catch(() => {});
  }

  async listen(plugin: Plugin, scope: Scope): Promise<void> {
    for (const [name, protocol] of scope.protocols) {
      await this.transport.listen(name, protocol, plugin.provides === 'cluster');
    }
  }

  /** Stops a plugin's jobs, and closes its clients and connections. */
  async disconnect(scope: Scope, reason: string): Promise<void> {
    await this.jobs.stop(scope);
    await this.clients.closeAll(scope);
    await this.connections.closeAll(reason, scope);
  }

  async tearDown(scope: Scope, reason: string): Promise<void> {
    const hangUps = [...scope.protocols.values()].map((one) => this.transport.unlisten(one));
    await this.disconnect(scope, reason);
    scope.unregister();
    this.auth.changed();
    await forEachPaced(this.topology.resources(), (one) => this.activator.dropDisabled(one));
    await this.editor.removalsFinished();
    await scope.dispose();
    await Promise.all(hangUps.map((hangUp) => hangUp()));
  }
}
