import type { Plugin } from 'warrenmq';
import * as z from 'zod';
import { HeadersRouter } from './router.js';

export default {
  name: 'exchange-headers',
  description: "Routes by the message's headers",
  options: z.strictObject({}),
  setup(ctx) {
    ctx.exchangeType('headers', () => new HeadersRouter(), {
      standard: [{ name: 'amq.headers' }, { name: 'amq.match' }],
    });
  },
} satisfies Plugin;
