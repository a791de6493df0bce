import { RABBITMQ_VERSION } from '../../admin/compatibility.js';
import { UNAVAILABLE } from '../../admin/exit-statuses.js';
import type { Config } from '../config/config.js';
import type { Commands } from './commands.js';
import { ping } from './life-commands.js';
import type { ClusterStatus, NodeStatus, Report } from './node-status.js';
import { alarmLine, clusterText, listenerLine, maintenanceOf, statusText } from './status-text.js';

/** What a running node says about itself, to `rabbitmqctl` and to `rabbitmq-diagnostics`. */
export function statusCommands(status: NodeStatus, config: Config): Commands {
  const name = config.node;
  return {
    ping: ping(name),
    status: {
      description: 'Shows the version, plugins, alarms, resources and listeners of the node',
      async run() {
        const data = await status.status(config);
        return { banner: `Status of node ${name} ...`, text: statusText(data), data };
      },
    },
    cluster_status: {
      description: 'Shows the nodes, with their versions, alarms and listeners',
      async run() {
        const cluster = await status.cluster();
        const banner = `Cluster status of node ${name} ...`;
        return { banner, text: clusterText(cluster), data: clusterJson(cluster) };
      },
    },
    listeners: {
      description: 'Lists the addresses that the node listens on',
      run() {
        const listeners = status.listeners();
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
        const reason = status.storageFailure;
        if (reason) return { failure: { status: UNAVAILABLE, reason } };
        return { text: `The broker on node ${name} is fully booted and running` };
      },
    },
    check_local_alarms: {
      description: 'Fails if an alarm of this node blocks publishers',
      run() {
        const reason = status.alarms().map(alarmLine).join('; ');
        if (reason) return { failure: { status: UNAVAILABLE, reason } };
        return { text: `Node ${name} reported no local alarms` };
      },
    },
  };
}

function clusterJson({ name, nodes, reports }: ClusterStatus): object {
  const byNode = <Value>(pick: (report: Report) => Value): Record<string, Value> =>
    Object.fromEntries(reports.map((report) => [report.name, pick(report)]));
  return {
    cluster_name: name,
    disk_nodes: nodes.map((one) => one.name),
    ram_nodes: [],
    running_nodes: reports.map((report) => report.name),
    versions: byNode(({ version }) => ({ rabbitmq_version: RABBITMQ_VERSION, version })),
    maintenance_status: Object.fromEntries(nodes.map((one) => [one.name, maintenanceOf(one)])),
    partitions: {},
    alarms: reports.flatMap(({ alarms }) => alarms),
    listeners: byNode(({ listeners }) => listeners),
    storage_warnings: byNode(({ storageWarnings = [] }) => storageWarnings),
  };
}
