import type { Plugin, Router } from 'warrenmq';
import * as z from 'zod';
import { BindingsByKey } from './bindings-by-key.js';

function directRouter(): Router {
  const bindings = new BindingsByKey();
  return {
    bind: (binding) => bindings.bind(binding),
    unbind: (binding) => bindings.unbind(binding),
    route: (message, to) => bindings.match(message.routingKey, to),
  };
}

export default {
  name: 'exchange-direct',
  description: 'Routes by a key that equals the binding key',
  options: z.strictObject({}),
  setup(ctx) {
    ctx.exchangeType('direct', directRouter, { standard: [{ name: 'amq.direct' }] });
  },
} satisfies Plugin;
