import {
  forEachPaced,
  type JsonObject,
  type PluginContext,
  RABBITMQ_VERSION,
  type Vhost,
} from 'warrenmq';
import type { FiguresFor } from '../history/figures.js';
import type { Routes } from '../http/api.js';
import type { Caller } from '../http/caller.js';
import { listeners } from './listeners.js';
import { clusterName } from './parameters.js';

export function exchangeTypes(ctx: PluginContext): JsonObject[] {
  return ctx.exchangeTypes
    .names()
    .sort()
    .map((name) => ({ name, description: '', enabled: true }));
}

export function overviewRoutes(routes: Routes, ctx: PluginContext, figuresFor: FiguresFor): void {
  const { node } = ctx;

  routes.add('GET /overview', 'management', async (call) => {
    const figures = figuresFor(call);
    const vhosts = await call.caller.monitored(ctx.vhosts);
    return {
      product_name: 'WarrenMQ',
      product_version: node.version,
      // Tools read these two to tell which paths and fields to expect.
      rabbitmq_version: RABBITMQ_VERSION,
      management_version: RABBITMQ_VERSION,
      erlang_version: '',
      erlang_full_version: '',
      cluster_name: clusterName(ctx),
      cluster_tags: {},
      node_tags: {},
      rates_mode: 'basic',
      disable_stats: false,
      enable_queue_totals: false,
      default_queue_type: 'classic',
      is_op_policy_updating_enabled: true,
      exchange_types: exchangeTypes(ctx),
      message_stats: figures.traffic(vhosts),
      object_totals: await objectTotals(ctx, call.caller, vhosts),
      queue_totals: await figures.depth(vhosts),
      ...(call.caller.is('monitoring') && {
        node: node.name,
        churn_rates: figures.churn(),
        statistics_db_event_queue: 0,
        listeners: listeners(ctx),
        contexts: [],
      }),
    };
  });

  routes.add('GET /version', 'management', () => RABBITMQ_VERSION);
  routes.add('GET /auth', 'management', () => ({ oauth_enabled: false }));

  // There is nothing of these kinds here, and tools that ask must hear that, not a 404.
  for (const path of [
    '/feature-flags',
    '/deprecated-features',
    '/deprecated-features/used',
    '/extensions',
  ] as const) {
    routes.add(`GET ${path}`, 'management', () => []);
  }
}

async function objectTotals(
  { operations }: PluginContext,
  caller: Caller,
  vhosts: readonly Vhost[],
): Promise<JsonObject> {
  const totals = { exchanges: 0, queues: 0, consumers: 0, connections: 0, channels: 0 };
  await forEachPaced(vhosts, async ({ name, exchanges, deleted }) => {
    if (deleted) return;
    // They are opened now, as the vhost may be deleted during a pause.
    const [queues, consumers] = [operations.queues.all(name), operations.consumers.all(name)];
    totals.exchanges += exchanges.size;
    await forEachPaced(operations.connections.all(name), (connection) => {
      if (!caller.monitors(connection)) return;
      totals.connections++;
      totals.channels += connection.sessions.size;
    });
    await forEachPaced(queues, () => totals.queues++);
    await forEachPaced(consumers, () => totals.consumers++);
  });
  return totals;
}
