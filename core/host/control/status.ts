import { type } from 'node:os';
import { RABBITMQ_VERSION } from '../../admin/compatibility.js';
import { UNAVAILABLE } from '../../admin/exit-statuses.js';
import { peersOf } from '../../kernel/cluster/peers.js';
import { STORAGE } from '../../kernel/registry/registries.js';
import { enabledPluginsFile } from '../assembly/plugin-files.js';
import type { Config } from '../config/config.js';
import type { BrokerNode } from '../node.js';
import { clusterStatus } from './cluster-status.js';
import type { Commands } from './commands.js';
import { ping } from './life-commands.js';
import { alarmsOf, listenersOf } from './report.js';
import { alarmLine, listenerLine, statusText } from './status-text.js';

export type Status = Awaited<ReturnType<typeof statusOf>>;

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
      description: 'Fails unless the broker is running, and its storage can serve',
      run() {
        const reason = node.kernel.registries.storage.get(STORAGE)?.failure;
        if (reason) return { failure: { status: UNAVAILABLE, reason } };
        return { text: `The broker on node ${name} is fully booted and running` };
      },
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
