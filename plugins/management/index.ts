import type { Plugin } from 'warrenmq';
import { History } from './history/history.js';
import { startSampling } from './history/sampler.js';
import type { Server } from './http/server.js';
import { type Options, options } from './options.js';

export default {
  name: 'management',
  description: "RabbitMQ's HTTP API, and a web console",
  options,
  async setup(ctx, options): Promise<void> {
    const history = new History(ctx.clock, options.samples);
    await startSampling(ctx, history);

    // Fastify takes longer to load than the rest of the broker, so it waits for a first client.
    let opening: Promise<Server> | undefined;
    ctx.protocol('http', {
      port: 15672,
      tlsPort: 15671,
      listen: options,
      website: 'The web console',
      accept(stream, peer) {
        opening ??= import('./site.js').then(({ openSite }) => openSite(ctx, options, history));
        opening.then(
          (server) => stream.destroyed || server.accept(stream, peer),
          (err) => {
            ctx.log.error({ err }, 'the HTTP server failed to start');
            stream.destroy();
          },
        );
      },
    });
  },
} satisfies Plugin<Options>;
