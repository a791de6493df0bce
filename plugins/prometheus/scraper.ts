import { type PluginContext, RABBITMQ_VERSION, Traffic } from 'warrenmq';
import { type Labels, render } from './family.js';
import type { Instruments } from './instruments.js';
import { clientFamilies, nodeGroups, protocolFamilies, totalFamilies } from './node-families.js';
import { objectMetrics, topologyMetrics } from './objects.js';
import { chosen, NO_LABELS, type Selection } from './selection.js';

/** As in `amqp091` or `mqtt311`. */
const protocolLabel = (name: string): Labels => ({
  protocol: name.toLowerCase().replace(/[^a-z\d]/g, ''),
});

/** Writes the three endpoints from the broker as it is now. */
export class Scraper {
  constructor(
    private readonly ctx: PluginContext,
    private readonly instruments: Instruments,
  ) {}

  aggregated(): Promise<string> {
    return this.everything('aggregated');
  }

  perObject(): Promise<string> {
    return this.everything('per-object');
  }

  async detailed(groups: readonly string[], names: readonly string[]): Promise<string> {
    const vhosts = [...this.ctx.vhosts].filter(
      ({ name }) => names.length === 0 || names.includes(name),
    );
    // In RabbitMQ the count of consumers is in both of these groups.
    const wanted = groups.includes('queue_metrics') ? [...groups, 'queue_consumer_count'] : groups;
    const wants = (group: string): boolean => wanted.includes(group);
    const selection = { prefix: 'rabbitmq_detailed_', vhosts, labelled: true, wants };
    return [
      await this.identity('detailed'),
      await this.node(selection),
      await objectMetrics(this.ctx.operations, selection),
      await topologyMetrics({ ...selection, prefix: 'rabbitmq_cluster_' }),
    ].join('');
  }

  private async everything(endpoint: 'aggregated' | 'per-object'): Promise<string> {
    const labelled = endpoint === 'per-object';
    const selection = {
      prefix: 'rabbitmq_',
      vhosts: [...this.ctx.vhosts],
      labelled,
      wants: () => true,
    };
    return [
      await this.identity(endpoint),
      await this.node(selection),
      await this.totals(),
      await objectMetrics(this.ctx.operations, selection),
      await this.instruments.registry.metrics(),
    ].join('');
  }

  private async identity(endpoint: string): Promise<string> {
    const { node, operations } = this.ctx;
    const named = operations.globalParameters.list().find(({ name }) => name === 'cluster_name');
    const info = (name: string, help: string, labels: Labels): Promise<string> =>
      render('rabbitmq_', [[name, help, () => 1]], [{ labels, subject: node }]);
    const build = {
      rabbitmq_version: RABBITMQ_VERSION,
      warrenmq_version: node.version,
      node_version: process.versions.node,
    };
    const identity = {
      rabbitmq_node: node.name,
      rabbitmq_cluster: String(named?.value ?? node.name),
      rabbitmq_endpoint: endpoint,
    };
    return (
      (await info('build_info', 'Versions', build)) +
      (await info('identity_info', 'The node and its cluster', identity))
    );
  }

  private async node(selection: Selection): Promise<string> {
    const { host, statistics } = this.ctx;
    const subject = {
      ...(await host.resources()),
      churn: statistics.churn,
      syncs: this.instruments.syncs,
    };
    return render(selection.prefix, chosen(nodeGroups, selection), [
      { labels: NO_LABELS, subject },
    ]);
  }

  private async totals(): Promise<string> {
    const { operations, connections, statistics } = this.ctx;
    const subject = {
      connections: connections.size,
      channels: [...operations.channels.all()].length,
      consumers: [...operations.consumers.all()].length,
      queues: [...operations.queues.all()].length,
    };
    // A series that appears only with its first message would lose that message from its rate.
    const traffic = [['AMQP 0-9-1', new Traffic()] as const, ...statistics.trafficByProtocol()];
    const protocols = traffic.map(([name, subject]) => ({ labels: protocolLabel(name), subject }));
    const clients = [...connections].map((subject) => ({
      labels: protocolLabel(subject.protocol),
      subject,
    }));
    return [
      await render('rabbitmq_', totalFamilies, [{ labels: NO_LABELS, subject }]),
      await render('rabbitmq_global_messages_', protocolFamilies, protocols),
      await render('rabbitmq_', clientFamilies, clients),
    ].join('');
  }
}
