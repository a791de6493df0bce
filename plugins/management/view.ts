import type { PluginContext } from 'warrenmq';
import { Clients } from './clients.js';
import { ClusterStatistics } from './statistics/cluster-statistics.js';
import type { History } from './statistics/history.js';
import { RowStatistics, type StatisticsFor } from './statistics/row-statistics.js';

/** The whole broker, as the API shows it. */
export interface BrokerView {
  readonly statisticsFor: StatisticsFor;
  readonly cluster: ClusterStatistics;
  readonly clients: Clients;
}

/** Also starts to answer the requests of the other nodes. */
export function openView(ctx: PluginContext, history: History): BrokerView {
  const cluster = new ClusterStatistics(ctx);
  const statisticsFor: StatisticsFor = ({ query }) =>
    new RowStatistics(ctx.statistics, history, cluster, query);
  return { statisticsFor, cluster, clients: new Clients(ctx, statisticsFor) };
}
