import type { JsonObject, NodeState, PluginContext } from 'warrenmq';
import type { Routes } from '../http/api.js';
import type { Call } from '../http/call.js';
import { found } from '../http/errors.js';
import { listRows } from '../http/listing.js';
import { NODE_MEMORY, NODE_ROW } from '../nodes/node-row.js';

export function nodeRoutes(routes: Routes, { peers }: PluginContext): void {
  const row = async ({ name, drained }: NodeState, { query }: Call): Promise<JsonObject> => {
    const silent = { name, type: 'disc', running: false };
    const fields = await peers.ask<JsonObject>(name, NODE_ROW, query).catch(() => silent);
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
