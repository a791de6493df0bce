import {
  forEachPaced,
  type JsonObject,
  type PluginContext,
  RABBITMQ_VERSION,
  type Vhost,
} from 'warrenmq';
import type { Routes } from '../http/api.js';
import type { Caller } from '../http/caller.js';
import type { Tally } from '../nodes/survey.js';
import type { BrokerView } from '../nodes/view.js';
import { FEATURE_FLAGS } from './feature-flags.js';
import { clusterName } from './parameters.js';

export function exchangeTypes(ctx: PluginContext): JsonObject[] {
  return ctx.exchangeTypes
    .names()
    .sort()
    .map((name) => ({ name, description: '', enabled: true }));
}

export function overviewRoutes(
  routes: Routes,
  ctx: PluginContext,
  { figuresFor, survey }: BrokerView,
): void {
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
      object_totals: await objectTotals(ctx, call.caller, vhosts, await survey.tallies()),
      queue_totals: await figures.depth(vhosts),
      ...(call.caller.is('monitoring') && {
        node: node.name,
        churn_rates: figures.churn(),
        statistics_db_event_queue: 0,
        listeners: survey.listeners,
        contexts: [],
      }),
    };
  });

  routes.add('GET /version', 'management', () => RABBITMQ_VERSION);
  routes.add('GET /auth', 'management', () => ({ oauth_enabled: false }));

  routes.add('GET /feature-flags', 'management', () => FEATURE_FLAGS);

  // There is nothing of these kinds here, and tools that ask must hear that, not a 404.
  for (const path of [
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
  tallies: readonly Tally[],
): Promise<JsonObject> {
  const totals = { exchanges: 0, queues: 0, consumers: 0, connections: 0, channels: 0 };
  await forEachPaced(vhosts, async ({ name, exchanges, deleted }) => {
    if (deleted) return;
    totals.exchanges += exchanges.size;
    await forEachPaced(operations.queues.all(name), () => totals.queues++);
  });
  const seen = new Set(vhosts.map(({ name }) => name));
  for (const tally of tallies.filter(({ vhost }) => seen.has(vhost))) {
    totals.consumers += tally.consumers;
    if (!caller.is('monitoring') && caller.user.name !== tally.user) continue;
    totals.connections += tally.connections;
    totals.channels += tally.channels;
  }
  return totals;
}
