import type { PluginContext } from 'warrenmq';
import { Figures } from '../history/figures.js';
import type { History } from '../history/history.js';
import type { Routes } from '../http/api.js';
import type { Call } from '../http/call.js';
import { bindingRoutes } from './bindings.js';
import { clientRoutes } from './clients.js';
import { definitionRoutes } from './definitions.js';
import { exchangeRoutes } from './exchanges.js';
import { healthRoutes } from './health.js';
import { hostRoutes } from './host.js';
import { limitRoutes } from './limits.js';
import { messageRoutes } from './messages.js';
import { nodeRoutes } from './nodes.js';
import { overviewRoutes } from './overview.js';
import { parameterRoutes } from './parameters.js';
import { permissionRoutes } from './permissions.js';
import { policyRoutes } from './policies.js';
import { queueRoutes } from './queues.js';
import { topologyRoutes } from './topology.js';
import { userRoutes } from './users.js';
import { vhostRoutes } from './vhosts.js';

const groups = [
  overviewRoutes,
  nodeRoutes,
  healthRoutes,
  clientRoutes,
  exchangeRoutes,
  queueRoutes,
  bindingRoutes,
  topologyRoutes,
  messageRoutes,
  vhostRoutes,
  userRoutes,
  permissionRoutes,
  policyRoutes,
  parameterRoutes,
  limitRoutes,
  definitionRoutes,
  hostRoutes,
];

export function addRoutes(routes: Routes, ctx: PluginContext, history: History): void {
  const figuresFor = ({ query }: Call): Figures => new Figures(ctx, history, query);
  for (const addGroup of groups) addGroup(routes, ctx, figuresFor);
}
