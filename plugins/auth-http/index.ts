import type { Plugin } from 'warrenmq';
import { HttpBackend } from './backend.js';
import { Client } from './client.js';
import { type Options, options } from './options.js';
import { Verdicts } from './verdicts.js';

export default {
  name: 'auth-http',
  description: 'Asks an HTTP server who may log in, and what they may do',
  options,
  setup(ctx, settings): void {
    const client = new Client(settings);
    ctx.defer(() => client.close());
    ctx.auth(new HttpBackend(ctx, new Verdicts(client, ctx.monotonicClock, settings), settings));
  },
} satisfies Plugin<Options>;
