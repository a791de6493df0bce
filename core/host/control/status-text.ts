// Scripts search this text, so its headings and labels are those of rabbitmqctl.

import { printable } from '../../admin/printable.js';
import type { NodeState } from '../../contracts/cluster.js';
import type { Alarm, ClusterStatus, Listener, Status } from './node-status.js';

const gigabytes = (bytes: number): string => `${Number((bytes / 1e9).toFixed(4))} gb`;
const bullets = (items: readonly string[]): string[] => items.map((item) => ` * ${item}`);

function sections(lines: Record<string, readonly string[]>): string {
  const section = ([title, body]: [string, readonly string[]]): string =>
    `${title}\n\n${body.map(printable).join('\n') || '(none)'}`;
  return Object.entries(lines).map(section).join('\n\n');
}

const ALARMS = { memory: 'Memory alarm', disk: 'Free disk space alarm', other: 'Alarm' };

export const alarmLine = ({ resource, node, reason }: Alarm): string =>
  `${ALARMS[resource]} on node ${node}: ${reason}`;

export const listenerLine = (listener: Listener): string =>
  `Interface: ${listener.interface}, port: ${listener.port}, protocol: ${listener.protocol}`;

export function statusText(status: Status): string {
  const { totals, file_descriptors: files } = status;
  return sections({
    Runtime: [
      `OS PID: ${status.pid}`,
      `OS: ${status.os}`,
      `Uptime (seconds): ${status.uptime}`,
      `WarrenMQ version: ${status.product_version}, on ${status.runtime_version}`,
      `Stands in for RabbitMQ version: ${status.rabbitmq_version}`,
      `Node name: ${status.node}`,
    ],
    Plugins: [
      `Enabled plugin file: ${status.enabled_plugin_file}`,
      'Enabled plugins:',
      '',
      ...bullets(status.active_plugins),
    ],
    'Data directory': [`Node data directory: ${status.data_directory}`],
    'Config files': bullets(status.config_files),
    Alarms: status.alarms.map(alarmLine),
    Memory: [
      `Total memory used: ${gigabytes(status.memory.total.rss)}`,
      `Memory high watermark, computed to: ${gigabytes(status.vm_memory_high_watermark_limit)}`,
    ],
    'File Descriptors': [`Total: ${files.total_used}, limit: ${files.total_limit}`],
    'Free Disk Space': [
      `Low free disk space watermark: ${gigabytes(status.disk_free_limit)}`,
      `Free disk space: ${gigabytes(status.disk_free)}`,
    ],
    Totals: [
      `Connection count: ${totals.connection_count}`,
      `Queue count: ${totals.queue_count}`,
      `Virtual host count: ${totals.virtual_host_count}`,
    ],
    Listeners: status.listeners.map(listenerLine),
  });
}

export const maintenanceOf = ({ drained }: NodeState): string =>
  drained ? 'marked for maintenance' : 'not under maintenance';

export function clusterText({ name: cluster, nodes, reports: running }: ClusterStatus): string {
  const warnings = running.flatMap(({ name, storageWarnings = [] }) =>
    storageWarnings.map((warning) => `Node: ${name}, ${warning}`),
  );
  return sections({
    Basics: [`Cluster name: ${cluster}`],
    'Disk Nodes': nodes.map(({ name }) => name),
    'Running Nodes': running.map(({ name }) => name),
    Versions: running.map(({ name, version }) => `${name}: WarrenMQ ${version}`),
    'Maintenance status': nodes.map((one) => `Node: ${one.name}, status: ${maintenanceOf(one)}`),
    Alarms: running.flatMap(({ alarms }) => alarms.map(alarmLine)),
    ...(warnings.length > 0 && { 'Storage Warnings': warnings }),
    'Network Partitions': [],
    Listeners: running.flatMap(({ name, listeners }) =>
      listeners.map((listener) => `Node: ${name}, ${listenerLine(listener).replace('I', 'i')}`),
    ),
  });
}
