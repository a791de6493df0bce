import { type } from 'node:os';
import { peersOf } from '../../cluster/peers.js';
import type { CommandResult } from '../../contracts/commands.js';
import { RABBITMQ_VERSION } from '../../model/compatibility.js';
import { UNAVAILABLE } from '../../model/exit-statuses.js';
import { enabledPluginsFile } from '../assembly/plugin-files.js';
import type { Config } from '../config/config.js';
import type { BrokerNode } from '../node.js';
import type { Commands } from './commands.js';
import { ping } from './life-commands.js';
import { alarmLine, clusterText, listenerLine, maintenanceOf, statusText } from './status-text.js';

export interface Alarm {
  readonly type: 'resource_limit';
  readonly resource: 'memory' | 'disk' | 'other';
  readonly node: string;
  readonly reason: string;
}

export type Listener = Record<'node' | 'protocol' | 'interface', string> & { port: number };
export type Status = Awaited<ReturnType<typeof statusOf>>;

function alarmsOf({ kernel }: BrokerNode): Alarm[] {
  return kernel.flow.ownAlarms.map((reason) => ({
    type: 'resource_limit',
    resource: (['memory', 'disk'] as const).find((word) => reason.includes(word)) ?? 'other',
    node: kernel.node.name,
    reason,
  }));
}

function listenersOf({ kernel, listeners }: BrokerNode): Listener[] {
  return listeners.addresses.map(({ name, host, port }) => ({
    node: kernel.node.name,
    port,
    protocol: name.replace('/tls', '/ssl'),
    interface: host,
  }));
}

/** The fields of `rabbitmqctl status` that have a meaning here. */
async function statusOf(node: BrokerNode, config: Config) {
  const { host, topology, connections } = node.kernel;
  const { uptime, memory, disk, files } = await host.resources();
  const { heapUsed, external } = process.memoryUsage();
  const vhosts = [...topology];
  const nodes = peersOf(topology, config.node).nodes();
  return {
    node: config.node,
    pid: process.pid,
    os: type(),
    uptime: Math.floor(uptime / 1000),
    is_under_maintenance: nodes.some(({ name, drained }) => drained && name === config.node),
    product_name: 'WarrenMQ',
    product_version: node.kernel.node.version,
    rabbitmq_version: RABBITMQ_VERSION,
    runtime_version: `Node.js ${process.versions.node}`,
    enabled_plugin_file: config.data ? enabledPluginsFile(config) : '',
    active_plugins: node.parts.map(({ plugin }) => plugin.name),
    data_directory: config.data ?? '',
    config_files: config.file ? [config.file] : [],
    alarms: alarmsOf(node),
    memory: { strategy: 'rss', total: { rss: memory.used }, heap: heapUsed, binary: external },
    vm_memory_high_watermark_limit: memory.limit,
    file_descriptors: { total_used: files.open, total_limit: files.limit },
    disk_free_limit: disk.limit,
    disk_free: disk.free,
    totals: {
      virtual_host_count: vhosts.length,
      connection_count: connections.open.size,
      queue_count: vhosts.reduce((sum, { queues }) => sum + queues.size, 0),
    },
    listeners: listenersOf(node),
  };
}

const REPORT = 'core/status';

/** What a node adds to the status of its cluster. */
export interface Report {
  readonly name: string;
  readonly version: string;
  readonly alarms: Alarm[];
  readonly listeners: Listener[];
}

export function answerForStatus(node: BrokerNode): void {
  const { name, version } = node.kernel.node;
  const report = (): Report => ({
    name,
    version,
    alarms: alarmsOf(node),
    listeners: listenersOf(node),
  });
  node.kernel.registries.answers.add(REPORT, report, 'core');
}

async function clusterStatus({ kernel }: BrokerNode): Promise<CommandResult> {
  const { name } = kernel.node;
  const peers = peersOf(kernel.topology, name);
  const nodes = peers.nodes();
  const reports = [await peers.ask<Report>(name, REPORT), ...(await peers.gather<Report>(REPORT))];
  reports.sort((a, b) => a.name.localeCompare(b.name));
  const named = kernel.operations.globalParameters
    .list()
    .find((one) => one.name === 'cluster_name');
  const clusterName = String(named?.value ?? name);
  const byNode = <Value>(pick: (report: Report) => Value): Record<string, Value> =>
    Object.fromEntries(reports.map((report) => [report.name, pick(report)]));
  const data = {
    cluster_name: clusterName,
    disk_nodes: nodes.map((one) => one.name),
    ram_nodes: [],
    running_nodes: reports.map((report) => report.name),
    versions: byNode(({ version }) => ({ rabbitmq_version: RABBITMQ_VERSION, version })),
    maintenance_status: Object.fromEntries(nodes.map((one) => [one.name, maintenanceOf(one)])),
    partitions: {},
    alarms: reports.flatMap(({ alarms }) => alarms),
    listeners: byNode(({ listeners }) => listeners),
  };
  const text = clusterText(clusterName, nodes, reports);
  return { banner: `Cluster status of node ${name} ...`, text, data };
}

/** What a running node says about itself, to `rabbitmqctl` and to `rabbitmq-diagnostics`. */
export function statusCommands(node: BrokerNode, config: Config): Commands {
  const name = config.node;
  return {
    ping: ping(name),
    status: {
      description: 'Shows the version, plugins, alarms, resources and listeners of the node',
      async run() {
        const data = await statusOf(node, config);
        return { banner: `Status of node ${name} ...`, text: statusText(data), data };
      },
    },
    cluster_status: {
      description: 'Shows the nodes, with their versions, alarms and listeners',
      run: () => clusterStatus(node),
    },
    listeners: {
      description: 'Lists the addresses that the node listens on',
      run() {
        const listeners = listenersOf(node);
        const data = { result: 'ok', node: name, listeners };
        return { text: listeners.map(listenerLine).join('\n'), data };
      },
    },
    enable_feature_flag: {
      usage: 'all | NAME',
      description: 'Succeeds, for the sake of scripts: no feature waits behind a flag',
      arity: [1, 1],
      run: () => ({ banner: 'There are no feature flags to enable.' }),
    },
    check_running: {
      description: 'Fails unless the broker is running',
      run: () => ({ text: `The broker on node ${name} is fully booted and running` }),
    },
    check_local_alarms: {
      description: 'Fails if an alarm of this node blocks publishers',
      run() {
        const reason = alarmsOf(node).map(alarmLine).join('; ');
        if (reason) return { failure: { status: UNAVAILABLE, reason } };
        return { text: `Node ${name} reported no local alarms` };
      },
    },
  };
}
