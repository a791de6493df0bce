import type { PluginContext } from 'warrenmq';
import { Api } from './http/api.js';
import { addContributedRoutes } from './http/contributed.js';
import { createServer, type Server } from './http/server.js';
import type { BrokerView } from './nodes/view.js';
import type { Options } from './options.js';
import { addRoutes } from './routes/index.js';
import { serveConsole } from './serve-console.js';

/** The API and the console, ready for streams. */
export async function openSite(
  ctx: PluginContext,
  options: Options,
  view: BrokerView,
): Promise<Server> {
  const server = createServer(ctx, options);
  const api = new Api(server, ctx, options);
  addRoutes(api, ctx, view);
  addContributedRoutes(server, api, ctx);
  serveConsole(server.app);
  await server.open();
  return server;
}
