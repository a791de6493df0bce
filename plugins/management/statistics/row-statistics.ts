import {
  type Connection,
  type Exchange,
  type JsonObject,
  mapPaced,
  type PluginContext,
  type Queue,
  type QueueRow,
  type Session,
  Traffic,
  type Vhost,
} from 'warrenmq';
import type { Call, Query } from '../http/call.js';
import type { ClusterStatistics } from './cluster-statistics.js';
import { type Chart, type History, type Reading, type Scale, sum } from './history.js';
import * as readings from './readings.js';

/** The counts and rates that the API adds to rows, as one request has asked for them. */
export class RowStatistics {
  private byVhost: Map<Vhost, Traffic> | undefined;

  constructor(
    private readonly statistics: PluginContext['statistics'],
    private readonly history: History,
    private readonly cluster: ClusterStatistics,
    private readonly query: Query,
  ) {}

  exchange(exchange: Exchange): JsonObject {
    const traffic = this.cluster.trafficOf(exchange, exchange.traffic);
    return this.messageStats([exchange], readings.exchangeTraffic(traffic), 'objects');
  }

  queue(queue: Queue, row: QueueRow): JsonObject {
    const depth = readings.depth(row.messages_ready, row.messages_unacknowledged);
    const fields = this.detail([queue], depth, 'lengths', 'objects');
    const traffic = this.cluster.trafficOf(queue, queue.traffic);
    if (!readings.isUsed(traffic)) return fields;
    return {
      ...fields,
      ...this.messageStats([queue], readings.queueTraffic(traffic), 'objects'),
    };
  }

  connection(connection: Connection): JsonObject {
    return this.detail([connection], readings.octets(connection), 'data_rates', 'objects');
  }

  channel(session: Session): JsonObject {
    return this.messageStats([session], readings.sessionTraffic(session.traffic), 'objects');
  }

  traffic(vhosts: readonly Vhost[]): JsonObject {
    this.byVhost ??= this.statistics.trafficByVhost();
    const total = new Traffic();
    for (const vhost of vhosts) total.add(this.cluster.trafficOf(vhost, this.byVhost.get(vhost)));
    return this.detail(vhosts, readings.sessionTraffic(total), 'msg_rates', 'totals');
  }

  async depth(vhosts: readonly Vhost[]): Promise<JsonObject> {
    const depths = await mapPaced(vhosts, (vhost) => this.cluster.totalDepth(vhost));
    return this.detail(vhosts, sum([readings.depth(0, 0), ...depths]), 'lengths', 'totals');
  }

  churn(): JsonObject {
    const { statistics } = this;
    return this.detail([statistics], readings.churn(statistics.churn), 'churn_rates', 'totals');
  }

  syncs(): JsonObject {
    const { count, milliseconds } = this.history.syncs;
    return { io_sync_count: count, io_sync_avg_time: milliseconds / Math.max(1, count) };
  }

  /** As in RabbitMQ, an object that has had no message has no `message_stats`. */
  private messageStats(subjects: readonly object[], reading: Reading, scale: Scale): JsonObject {
    const used = Object.values(reading).some((count) => count > 0);
    if (!used || this.disabled) return {};
    return { message_stats: this.detail(subjects, reading, 'msg_rates', scale) };
  }

  private detail(
    subjects: readonly object[],
    now: Reading,
    chart: Chart,
    scale: Scale,
  ): JsonObject {
    return this.disabled
      ? now
      : this.history.detail(subjects, now, { query: this.query, chart, scale });
  }

  private get disabled(): boolean {
    return this.query.disable_stats === 'true';
  }
}

export type StatisticsFor = (call: Pick<Call, 'query'>) => RowStatistics;
