import type { Binding, Plugin, Router } from 'warrenmq';
import * as z from 'zod';

function directRouter(): Router {
  const byKey = new Map<string, Set<Binding>>();
  return {
    bind(binding) {
      byKey.set(binding.key, (byKey.get(binding.key) ?? new Set<Binding>()).add(binding));
    },
    unbind(binding) {
      const bindings = byKey.get(binding.key);
      bindings?.delete(binding);
      if (bindings?.size === 0) byKey.delete(binding.key);
    },
    route(message, to) {
      const bindings = byKey.get(message.routingKey);
      if (bindings) for (const binding of bindings) to(binding);
    },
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
