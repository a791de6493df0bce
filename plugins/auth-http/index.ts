import type { Plugin } from 'warrenmq';
import { HttpBackend } from './backend.js';
import { Client } from './client.js';
import { DecisionCache } from './decision-cache.js';
import { type Options, options } from './options.js';

export default {
  name: 'auth-http',
  description: 'Asks an HTTP server who may log in, and what they may do',
  options,
  setup(ctx, settings): void {
    const client = new Client(settings);
    ctx.defer(() => client.close());
    ctx.auth(
      new HttpBackend(ctx, new DecisionCache(client, ctx.monotonicClock, settings), settings),
    );
  },
} satisfies Plugin<Options>;
