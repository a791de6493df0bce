import { RABBITMQ_VERSION } from '../../admin/compatibility.js';
import type { CommandResult } from '../../contracts/commands.js';
import { peersOf } from '../../kernel/cluster/peers.js';
import type { BrokerNode } from '../node.js';
import { type Report, reportOf } from './report.js';
import { clusterText, maintenanceOf } from './status-text.js';

const REPORT = 'core/status';

export function answerForStatus(node: BrokerNode): void {
  node.kernel.registries.answers.add(REPORT, () => reportOf(node), 'core');
}

export async function clusterStatus({ kernel }: BrokerNode): Promise<CommandResult> {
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
    storage_warnings: byNode(({ storageWarnings = [] }) => storageWarnings),
  };
  const text = clusterText(clusterName, nodes, reports);
  return { banner: `Cluster status of node ${name} ...`, text, data };
}
