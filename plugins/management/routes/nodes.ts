import { availableParallelism } from 'node:os';
import { type JsonObject, type NodeState, type PluginContext, RABBITMQ_VERSION } from 'warrenmq';
import type { Routes } from '../http/api.js';
import type { Call, Query } from '../http/call.js';
import { found } from '../http/errors.js';
import { listRows } from '../http/listing.js';
import type { BrokerView } from '../view.js';
import { exchangeTypes } from './overview.js';

const NODE_ROW = 'management/node';
const NODE_MEMORY = 'management/memory';

/** rabbitmqadmin, and several monitoring agents, refuse a node that lacks these. */
const NO_ERLANG = { run_queue: 0, proc_used: 0, proc_total: 1, sockets_used: 0, sockets_total: 0 };

const ERLANG_MEMORY = `allocated_unused atom code connection_channels connection_other
  connection_readers connection_writers metadata_store metadata_store_ets metrics mgmt_db mnesia
  msg_index other_ets plugins queue_procs quorum_ets quorum_queue_procs reserved_unallocated
  stream_queue_coordinator_procs stream_queue_procs stream_queue_replica_reader_procs`.split(/\s+/);

export function nodeRoutes(
  routes: Routes,
  ctx: PluginContext,
  { statisticsFor }: BrokerView,
): void {
  const { peers } = ctx;
  peers.answer<Query>(NODE_ROW, async (query) => {
    const stats = statisticsFor({ query });
    return { ...(await nodeRow(ctx)), ...stats.syncs(), ...stats.churn() };
  });
  peers.answer(NODE_MEMORY, memoryBreakdown);

  const row = async ({ name, drained }: NodeState, { query }: Call): Promise<JsonObject> => {
    const unreachable = { name, type: 'disc', running: false };
    const fields = await peers.ask<JsonObject>(name, NODE_ROW, query).catch(() => unreachable);
    return { ...fields, being_drained: drained, partitions: [] };
  };
  const named = ({ params }: Call): NodeState =>
    found(peers.nodes().find(({ name }) => name === params.name));

  routes.add('GET /nodes', 'monitoring', async (call) =>
    listRows(call.query, await Promise.all(peers.nodes().map((node) => row(node, call)))),
  );
  routes.add('GET /nodes/:name', 'monitoring', (call) => row(named(call), call));
  routes.add('GET /nodes/:name/memory', 'monitoring', async (call) => ({
    memory: await peers.ask(named(call).name, NODE_MEMORY),
  }));
}

/** The heap and the buffers, in the nearest of RabbitMQ's categories. */
function memoryBreakdown(): JsonObject {
  const { rss, heapUsed, heapTotal, external } = process.memoryUsage();
  return {
    ...Object.fromEntries(ERLANG_MEMORY.map((category) => [category, 0])),
    other_proc: heapUsed,
    binary: external,
    other_system: Math.max(0, rss - heapUsed - external),
    strategy: 'rss',
    total: { rss, allocated: heapTotal + external, erlang: heapUsed + external },
  };
}

async function nodeRow(ctx: PluginContext): Promise<JsonObject> {
  const { node, host } = ctx;
  const { memory, disk, files, uptime } = await host.resources();
  const plugins = (await host.plugins()).filter(({ running }) => running);
  return {
    name: node.name,
    type: 'disc',
    running: true,
    cluster_links: [],
    os_pid: String(process.pid),
    processors: availableParallelism(),
    uptime,
    rabbitmq_version: RABBITMQ_VERSION,
    ...NO_ERLANG,
    mem_used: memory.used,
    mem_limit: memory.limit,
    mem_alarm: memory.alarm,
    disk_free: disk.free,
    disk_free_limit: disk.limit,
    disk_free_alarm: disk.alarm,
    fd_used: files.open,
    fd_total: files.limit,
    mem_calculation_strategy: 'rss',
    db_dir: node.dataDirectory ?? '',
    rates_mode: 'basic',
    exchange_types: exchangeTypes(ctx),
    enabled_plugins: plugins.map(({ name }) => name),
  };
}
