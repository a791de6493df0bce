import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { DependencyContainer } from 'tsyringe';
import { AdminCommands } from '../admin/commands/index.js';
import { AdminOperations } from '../admin/operations.js';
import type { Actor, CommandResult, Host, Storage } from '../contracts/index.js';
import { Jobs } from '../kernel/cluster/jobs.js';
import { KernelPeers } from '../kernel/cluster/peers.js';
import { Lifecycle, type RootLogger, type Transport } from '../kernel/lifecycle/lifecycle.js';
import { Reloader } from '../kernel/lifecycle/reloader.js';
import { BROKER, KernelEvents } from '../kernel/registry/events.js';
import { HookTable } from '../kernel/registry/hook-table.js';
import { Registries } from '../kernel/registry/registries.js';
import { FlowControl } from '../kernel/runtime/flow-control.js';
import { CLUSTER, NODE } from '../kernel/runtime/injection.js';
import { Connections } from '../kernel/session/connections.js';
import { Catalog } from '../kernel/store/catalog.js';
import { Topology } from '../kernel/topology/topology.js';
import { BrokerError } from '../message/errors.js';
import { Alarms, alarmCommands } from './alarms/alarms.js';
import { measureResources } from './alarms/resources.js';
import { Assembly, type Part } from './assembly/assembly.js';
import { ClusterPlugins } from './assembly/cluster-plugins.js';
import { type Sources, sourcesOf } from './assembly/import-file.js';
import { readSwitched, writeSources } from './assembly/plugin-files.js';
import { obstacleTo, reloadPlugin } from './assembly/plugin-reload.js';
import { PluginSwitch, type Runner } from './assembly/plugin-switch.js';
import type { PluginWatcher } from './assembly/plugin-watcher.js';
import { builtIns, canonical, notedDescription } from './built-ins.js';
import { type BrokerConfig, type Config, checkConfig } from './config/config.js';
import { concealing, withSecrets } from './config/secrets.js';
import { isCheck } from './control/checks.js';
import { type Commands, commandName, runCommand } from './control/commands.js';
import { type ControlRequest, createControlServer } from './control/control.js';
import { NodeHealth } from './control/health.js';
import { listenerChecks } from './control/listener-checks.js';
import { nodeChecks } from './control/node-checks.js';
import { NodeStatus } from './control/node-status.js';
import { statusCommands } from './control/status-commands.js';
import { upgradeCommands } from './control/upgrade-commands.js';
import { holdDataDirectory } from './data-directory.js';
import { loadDefinitions } from './definitions.js';
import { createLogger, logCommands } from './logger.js';
import { Listeners } from './network/listeners.js';
import { assertSameStorage, writeStorageMarker } from './storage-marker.js';
import { createContainer } from './wiring.js';

const NO_LISTENERS: Transport = { listen: async () => {}, unlisten: () => async () => {} };

/** The control socket is open to the owner of the data directory alone, and asks for no name. */
const OPERATOR: Actor = { name: 'rmq-cli', interface: 'warrenctl' };

/** A running broker: a kernel with its plugins, its listeners and its data directory. */
export class BrokerNode implements Runner {
  /** Holds the kernel's classes. The commands and the test broker look some of them up. */
  readonly container: DependencyContainer;
  readonly log: RootLogger;
  readonly listeners: Listeners;
  readonly plugins: PluginSwitch;
  readonly alarms: Alarms;
  /** What the import of the config's definitions has to tell whoever starts the node. */
  importWarnings: readonly string[] = [];
  private readonly lifecycle: Lifecycle;
  private readonly clusterPlugins: ClusterPlugins;
  private readonly status: NodeStatus;
  private readonly health: NodeHealth;
  private release: (() => Promise<void>) | undefined;
  private watcher: PluginWatcher | undefined;
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly assembly: Assembly,
    private readonly supervisor?: Commands,
    config = assembly.config,
    transport?: Transport,
  ) {
    const log = createLogger(config);
    this.log = log;
    this.listeners = new Listeners(config, log);
    this.container = createContainer(config, log, transport ?? this.listeners, this.host(config));
    this.lifecycle = this.container.resolve(Lifecycle);
    this.status = this.container.resolve(NodeStatus);
    this.plugins = new PluginSwitch(assembly, this, this.container.resolve(KernelEvents));
    this.clusterPlugins = new ClusterPlugins(
      assembly,
      this.plugins,
      this.lifecycle,
      this.container.resolve(Catalog),
      this.container.resolve(CLUSTER),
      this.container.resolve(KernelPeers).for('core'),
      log,
    );
    this.health = new NodeHealth(
      this.container.resolve(NODE),
      this.container.resolve(KernelPeers),
      this.container.resolve(Connections),
      this.listeners,
      this.clusterPlugins,
    );
    this.alarms = new Alarms(config, this.container.resolve(FlowControl), log);
    for (const [name, command] of Object.entries(alarmCommands(this.alarms))) {
      this.container.resolve(Registries).commands.add(name, command, 'core');
    }
  }

  /** Starts an embedded broker, from a config that is not checked yet. */
  static async start(given: BrokerConfig): Promise<BrokerNode> {
    const config = await withSecrets(await checkConfig(given));
    return BrokerNode.launch(await Assembly.of(config));
  }

  /** A supervisor holds the data directory itself, and gives the commands that it answers. */
  static async launch(assembly: Assembly, supervisor?: Commands): Promise<BrokerNode> {
    const node = new BrokerNode(assembly, supervisor);
    try {
      await node.plugins.changes.run(async () => {
        await node.boot();
        await node.catchUpWithCluster();
        node.health.phase = 'running';
        await node.lifecycle.announceReady();
      });
      if (assembly.extras.watch) await node.watch();
    } catch (error) {
      await node.close().catch(() => {});
      concealing(assembly.config)(error);
    }
    return node;
  }

  /**
   * Starts plugins in a throwaway broker, which has no listeners and none of the node's data.
   * One that fails is then refused at once, rather than stopping the next start. With `imports`
   * it also takes the config's definitions, and resolves with their warnings.
   */
  static async dryRun(
    assembly: Assembly,
    plan: readonly Part[],
    imports = false,
  ): Promise<readonly string[]> {
    const memory = await assembly.finder.find('storage-memory', []);
    const data = await mkdtemp(join(tmpdir(), 'warren-dry-run-'));
    const log = { ...assembly.config.log, level: 'silent' } as const;
    const config = { ...assembly.config, data, log };
    const node = new BrokerNode(assembly, undefined, config, NO_LISTENERS);
    const { lifecycle } = node;
    const others = plan.filter(({ plugin }) => !plugin.provides);
    try {
      await lifecycle.start([{ ...memory, options: {} }, ...others], async () => {
        if (!imports) return;
        // An audit log must not record what happens to a throwaway broker.
        node.container.resolve(HookTable).event = undefined;
        await node.prepareTopology();
      });
      return node.importWarnings;
    } finally {
      await lifecycle.stop();
      await rm(data, { recursive: true });
    }
  }

  /** Sets up a storage alone, with no broker on top of it, for as long as `work` runs. */
  static async withStorage(
    assembly: Assembly,
    part: Part,
    work: (storage: Storage) => Promise<void>,
  ): Promise<void> {
    const { lifecycle, container } = new BrokerNode(assembly, undefined, undefined, NO_LISTENERS);
    const running = lifecycle.withScope(part);
    try {
      await lifecycle.runSetup(running);
      running.scope.commit();
      const storage = container.resolve(Registries).storage.only;
      if (!storage) {
        throw new BrokerError('plugin-failed', `plugin '${part.plugin.name}' gave no storage`);
      }
      await work(storage).finally(() => storage.close());
    } finally {
      await running.scope.dispose();
    }
  }

  get parts(): Part[] {
    return [...this.lifecycle.running.values()];
  }

  async start(parts: readonly Part[]): Promise<void> {
    if (this.closing) throw new BrokerError('unavailable', 'the broker is stopping');
    await this.lifecycle.enable(parts);
    for (const { plugin } of parts) this.log.info(`plugin '${plugin.name}' is enabled`);
    this.watcher?.update();
  }

  async stop(names: readonly string[]): Promise<void> {
    for (const name of [...names].reverse()) {
      await this.lifecycle.disable(name);
      this.log.info(`plugin '${name}' is disabled`);
    }
    this.watcher?.update();
  }

  /** Resolves with the names of the plugins that have started again. */
  reload(name: string, actor = OPERATOR): Promise<string[]> {
    return this.plugins.changes.run(async () => {
      if (this.closing) throw new BrokerError('unavailable', 'the broker is stopping');
      const { assembly, container } = this;
      const names = await reloadPlugin(assembly, container.resolve(Reloader), this.parts, name)
        .catch(concealing(assembly.config))
        .finally(() => this.watcher?.update());
      for (const one of names) {
        this.log.info(`plugin '${one}' is reloaded`);
        container.resolve(KernelEvents).emit('plugin.reloaded', { actor, data: { name: one } });
      }
      return names;
    });
  }

  /** Gives the storage its options from a config that has been read again, if it takes them. */
  async reconfigureStorage(config: Config): Promise<void> {
    const storage = this.container.resolve(Registries).storage.only;
    const part = this.parts.find(({ plugin }) => plugin.provides === 'storage');
    if (!storage?.reconfigure || !part) return;
    await storage.reconfigure(await this.assembly.optionsIn(config, part.plugin));
    this.log.info(`plugin '${part.plugin.name}' has reloaded its options`);
  }

  sources(): Map<string, Sources> {
    const sources = new Map<string, Sources>();
    for (const part of this.parts) {
      const { name } = part.plugin;
      if (obstacleTo(this.assembly, part)) continue;
      sources.set(name, sourcesOf.get(this.assembly.entryOf(name)!)!);
    }
    return sources;
  }

  private async watch(): Promise<void> {
    const { PluginWatcher } = await import('./assembly/plugin-watcher.js');
    this.watcher = new PluginWatcher(this, this.log);
    this.watcher.update();
  }

  close(): Promise<void> {
    this.health.phase = 'stopping';
    this.clusterPlugins.close();
    this.alarms.stop();
    this.watcher?.close();
    this.closing ??= this.plugins.changes.run(() => this.lifecycle.stop()).finally(this.release);
    return this.closing;
  }

  async answer(request: ControlRequest, actor = OPERATOR): Promise<unknown> {
    if (request.ask === 'plugins') return this.plugins.list();
    if (request.ask === 'reload') return this.reload(request.plugin, actor);
    if (request.ask === 'switch')
      return this.clusterPlugins
        .change(request.change, actor)
        .catch(concealing(this.assembly.config));
    if (!isCheck(commandName(request.argv))) await this.plugins.changes.idle;
    const { commands } = this.container.resolve(Registries);
    const registered = Object.fromEntries(
      commands.names().map((name) => [name, commands.get(name)!]),
    );
    const { status, health } = this;
    const { config } = this.assembly;
    const own = {
      ...statusCommands(status, config),
      ...nodeChecks(config.node, status, health),
      ...listenerChecks(config.node, status, health),
      ...upgradeCommands(config.node, status, health),
      ...logCommands(this.log),
    };
    const forUsers = this.container.resolve(AdminCommands).forUsers();
    return runCommand(
      { ...own, ...forUsers, ...this.supervisor, ...registered },
      request.argv,
      actor,
    );
  }

  /** What plugins may ask of their node. Its callers may be remote, so no name becomes a path. */
  private host({ data = '.' }: Config): Host {
    const { finder } = this.assembly;
    return {
      addresses: () => this.listeners.addresses,
      clientOf: (peer, headers) => this.listeners.proxies.clientOf(peer, headers),
      health: {
        outOfService: () => this.health.outOfService(),
        notReady: () => this.health.notReady(),
        quorumCritical: () => this.health.quorumCritical(),
        missingPlugins: () => this.health.missingPlugins(),
        certificates: () => this.health.certificates(),
      },
      resources: () => {
        const alarms = this.status.alarms().map(({ reason }) => reason);
        return measureResources(data, alarms, this.alarms.limits);
      },
      command: (argv, actor = BROKER) =>
        this.answer({ ask: 'command', argv }, actor) as Promise<CommandResult>,
      plugins: () => this.plugins.list(),
      runningPlugins: () => this.clusterPlugins.running,
      describePlugin: async (name) => {
        const running = this.lifecycle.running.get(name);
        if (running || !builtIns.has(name)) return running?.plugin.description;
        return notedDescription(name) ?? (await finder.find(name, [])).plugin.description;
      },
      failingJobs: () => this.container.resolve(Jobs).failures(),
      switchPlugin: async (name, enabled, actor) => {
        if (!finder.knows(name)) throw new BrokerError('not-found', `unknown plugin '${name}'`);
        const verb = enabled ? 'enable' : 'disable';
        return this.clusterPlugins.change({ verb, plugins: [canonical(name)] }, actor);
      },
    };
  }

  /** Fills the vhosts that this start has created, and imports the config's definitions. */
  private async prepareTopology(): Promise<void> {
    const topology = this.container.resolve(Topology);
    for (const vhost of [...topology]) await topology.prepare(vhost);
    const operations = this.container.resolve(AdminOperations);
    this.importWarnings = await loadDefinitions(this.assembly.config, operations, this.log);
  }

  /** Switches the plugins that the cluster has switched while this node was away. */
  private async catchUpWithCluster(): Promise<void> {
    await this.clusterPlugins.catchUp();
    await this.container.resolve(Connections).refuseClients(undefined);
  }

  private async boot(): Promise<void> {
    const { assembly, log } = this;
    const { data, file, warnings = [] } = assembly.config;
    const switched = await readSwitched(assembly.config);
    const plan = await assembly.plan(switched.enabled);
    const prepare = async (): Promise<void> => {
      await this.clusterPlugins.open(switched.enabled);
      if (this.clusterPlugins.isBehind) {
        // No client may escape the hooks, gates and auth backends that are still to come.
        await this.container.resolve(Connections).refuseClients('this node is starting');
      }
      await this.prepareTopology();
      await this.alarms.check();
    };
    if (data === undefined) return this.lifecycle.start(plan, prepare);

    for (const line of [...warnings, ...assembly.warnings(switched.enabled)]) log.warn(line);
    if (!this.supervisor) {
      const control = createControlServer((request) => this.answer(request));
      this.release = await holdDataDirectory(data, control);
    }
    const storage = plan[0]!.plugin;
    await assertSameStorage(data, storage, assembly.finder);
    await this.lifecycle.start(plan, async () => {
      // On a full disk the node must still start.
      await writeStorageMarker(data, storage).catch((err) => {
        log.warn({ err }, 'the name of the storage cannot be noted');
      });
      await prepare();
    });
    if (switched.config === file) return;
    await writeSources(data, { ...switched, config: file }).catch((err) => {
      log.warn({ err }, 'the path of the config cannot be noted for warren-plugins');
    });
  }
}
