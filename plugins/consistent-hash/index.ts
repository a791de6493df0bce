import type { Plugin } from 'warrenmq';
import * as z from 'zod';
import { hasherFor } from './hashing.js';
import { Rendezvous } from './rendezvous.js';

export default {
  name: 'consistent-hash',
  description: 'The x-consistent-hash exchange type, which spreads keys over queues by weight',
  options: z.strictObject({}),
  setup(ctx): void {
    ctx.exchangeType('x-consistent-hash', (exchange) => {
      const hashOf = hasherFor(exchange.arguments);
      const destinations = new Rendezvous();
      return {
        // The hash is of the publisher's own key, so `CC` and `BCC` add no second queue.
        ignoresKey: true,
        bind: (binding) => destinations.add(binding),
        unbind: (binding) => destinations.remove(binding),
        route(message, to): void {
          const binding = destinations.pick(hashOf(message));
          if (binding) to(binding);
        },
      };
    });
  },
} satisfies Plugin;
