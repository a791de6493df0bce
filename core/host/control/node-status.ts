import { type } from 'node:os';
import { RABBITMQ_VERSION } from '../../admin/compatibility.js';
import { GlobalParameters } from '../../admin/global-parameters.js';
import { protocolOf } from '../../admin/listener-names.js';
import { forEachPaced } from '../../collections/paced.js';
import type { Host, NodeInfo, NodeState, Peers, Queue } from '../../contracts/index.js';
import { LoneNode } from '../../kernel/cluster/lone-node.js';
import { KernelPeers } from '../../kernel/cluster/peers.js';
import { Lifecycle } from '../../kernel/lifecycle/lifecycle.js';
import { Registries } from '../../kernel/registry/registries.js';
import { FlowControl } from '../../kernel/runtime/flow-control.js';
import { HOST, inject, NODE, perBroker } from '../../kernel/runtime/injection.js';
import { Connections } from '../../kernel/session/connections.js';
import { Topology } from '../../kernel/topology/topology.js';
import { BrokerError } from '../../message/errors.js';
import { enabledPluginsFile } from '../assembly/plugin-files.js';
import type { Config } from '../config/config.js';

const REPORT = 'core/status';

export interface Alarm {
  readonly type: 'resource_limit';
  readonly resource: 'memory' | 'disk' | 'other';
  readonly node: string;
  readonly reason: string;
}

export type Listener = Record<'node' | 'protocol' | 'interface', string> & { port: number };

/** What a node adds to the status of its cluster. */
export interface Report {
  readonly name: string;
  readonly version: string;
  readonly alarms: Alarm[];
  readonly listeners: Listener[];
  /** What is wrong with its storage. */
  readonly storageWarnings: readonly string[];
  readonly pluginWarning: string | undefined;
}

export interface ClusterStatus {
  readonly name: string;
  readonly nodes: readonly NodeState[];
  /** Of the nodes that have answered, by name. */
  readonly reports: readonly Report[];
}

export type Status = Awaited<ReturnType<NodeStatus['status']>>;

/** Collects the state of this node and of its cluster, for the status commands. */
@perBroker()
export class NodeStatus {
  private readonly peers: Peers;

  constructor(
    @inject(Lifecycle) private readonly lifecycle: Lifecycle,
    @inject(Topology) private readonly topology: Topology,
    @inject(Connections) private readonly connections: Connections,
    @inject(FlowControl) private readonly flow: FlowControl,
    @inject(Registries) private readonly registries: Registries,
    @inject(GlobalParameters) private readonly globalParameters: GlobalParameters,
    @inject(HOST) private readonly host: Host,
    @inject(NODE) private readonly node: NodeInfo,
    @inject(LoneNode) private readonly loneNode: LoneNode,
    @inject(KernelPeers) peers: KernelPeers,
  ) {
    this.peers = peers.for('core');
    this.peers.answer(REPORT, () => this.report());
  }

  get reachableNodes(): number {
    return this.peers.nodes().filter(({ reachable }) => reachable).length;
  }

  /** The maintenance mode of a node without a cluster. */
  setDrained(drained: boolean): Promise<void> {
    this.loneNode.drained = drained;
    const reason = 'this node is drained for maintenance';
    return this.connections.refuseClients(drained ? reason : undefined);
  }

  /** The vhosts whose ledgers no node holds, as while a cluster moves them. */
  unservedVhosts(): string[] {
    return [...this.topology].filter((one) => !this.peers.holder(one)).map(({ name }) => name);
  }

  /** The same for the queues of one vhost, or of all. */
  async unservedQueues(vhost: string | undefined): Promise<Queue[]> {
    const vhosts = [...this.topology].filter(({ name }) => name === (vhost ?? name));
    if (vhost !== undefined && vhosts.length === 0) {
      throw new BrokerError('not-found', `no vhost '${vhost}'`);
    }
    const unserved: Queue[] = [];
    await forEachPaced(
      vhosts.flatMap(({ queues }) => [...queues.values()]),
      (queue) => {
        if (!this.peers.holder(queue)) unserved.push(queue);
      },
    );
    return unserved;
  }

  alarms(): Alarm[] {
    return this.flow.localAlarms.map((reason) => ({
      type: 'resource_limit',
      resource: (['memory', 'disk'] as const).find((word) => reason.includes(word)) ?? 'other',
      node: this.node.name,
      reason,
    }));
  }

  listeners(): Listener[] {
    return this.host.addresses().map((address) => ({
      node: this.node.name,
      port: address.port,
      protocol: protocolOf(address),
      interface: address.host,
    }));
  }

  /** The fields of `rabbitmqctl status` that have a meaning here. */
  async status(config: Config) {
    const { uptime, memory, disk, files } = await this.host.resources();
    const { heapUsed, external } = process.memoryUsage();
    const vhosts = [...this.topology];
    const self = this.peers.nodes().find(({ name }) => name === this.node.name);
    return {
      node: this.node.name,
      pid: process.pid,
      os: type(),
      uptime: Math.floor(uptime / 1000),
      is_under_maintenance: self?.drained ?? false,
      product_name: 'WarrenMQ',
      product_version: this.node.version,
      rabbitmq_version: RABBITMQ_VERSION,
      runtime_version: `Node.js ${process.versions.node}`,
      enabled_plugin_file: config.data ? enabledPluginsFile(config) : '',
      active_plugins: [...this.lifecycle.running.keys()],
      data_directory: config.data ?? '',
      config_files: config.file ? [config.file] : [],
      alarms: this.alarms(),
      memory: { strategy: 'rss', total: { rss: memory.used }, heap: heapUsed, binary: external },
      vm_memory_high_watermark_limit: memory.limit,
      file_descriptors: { total_used: files.open, total_limit: files.limit },
      disk_free_limit: disk.limit,
      disk_free: disk.free,
      totals: {
        virtual_host_count: vhosts.length,
        connection_count: this.connections.open.size,
        queue_count: vhosts.reduce((sum, { queues }) => sum + queues.size, 0),
      },
      listeners: this.listeners(),
    };
  }

  async cluster(): Promise<ClusterStatus> {
    const nodes = this.peers.nodes();
    const reports = [this.report(), ...(await this.peers.gather<Report>(REPORT))];
    reports.sort((a, b) => a.name.localeCompare(b.name));
    return { name: this.globalParameters.clusterName, nodes, reports };
  }

  private report(): Report {
    const { name, version } = this.node;
    const { failure, warnings = [] } = this.registries.storage.only ?? {};
    const storageWarnings = failure ? [failure, ...warnings] : warnings;
    const pluginWarning = this.host.health.missingPlugins();
    return {
      name,
      version,
      alarms: this.alarms(),
      listeners: this.listeners(),
      storageWarnings,
      pluginWarning,
    };
  }
}
