import type { Plugin } from 'warrenmq';
import { History } from './history/history.js';
import { startSampling } from './history/sampler.js';
import { Api } from './http/api.js';
import { addContributedRoutes } from './http/contributed.js';
import { createServer } from './http/server.js';
import { type Options, options } from './options.js';
import { addRoutes } from './routes/index.js';
import { serveConsole } from './serve-console.js';

export default {
  name: 'management',
  description: "RabbitMQ's HTTP API, and a web console",
  options,
  async setup(ctx, options): Promise<void> {
    const history = new History(ctx.clock, options.samples);
    await startSampling(ctx, history);

    const server = createServer(ctx, options);
    const api = new Api(server, ctx, options);
    addRoutes(api, ctx, history);
    addContributedRoutes(server, api, ctx);
    serveConsole(server.app);

    await server.open();
    ctx.protocol('http', { port: 15672, tlsPort: 15671, listen: options, accept: server.accept });
  },
} satisfies Plugin<Options>;
