import type { JsonObject, Plugin } from 'warrenmq';
import * as z from 'zod';
import { DeduplicationGate } from './gate.js';
import { CHECKS, EXCHANGE_TYPE, settingsOf } from './settings.js';

export default {
  name: 'deduplication',
  description: 'Drops a message whose id a queue or exchange has seen already',
  options: z.strictObject({}),
  setup(ctx): void {
    const gates = new Set<DeduplicationGate>();

    ctx.gate((resource, services) => {
      const settings = settingsOf(resource);
      if (!settings) return undefined;
      const forget = (): void => void gates.delete(gate);
      const gate = new DeduplicationGate(resource, services, ctx, settings, forget);
      gates.add(gate);
      return gate;
    });
    for (const [key, check] of Object.entries(CHECKS)) ctx.policyKey(key, { check });

    ctx.exchangeType(EXCHANGE_TYPE, (exchange) => ({
      ignoresKey: true,
      route(_, to): void {
        for (const binding of exchange.bindings) to(binding);
      },
    }));

    const rowsIn = (vhost: string): JsonObject[] =>
      [...gates]
        .filter(({ resource }) => resource.vhost.name === vhost)
        .map(({ resource: { kind, name }, cache, dropped }) => {
          return { kind, name, ids: cache.size, dropped };
        });
    ctx.peers.answer('deduplication/list', rowsIn);
    ctx.command('list_deduplication', {
      usage: '[-p VHOST]',
      description:
        'Lists what deduplicates, with the ids it remembers and the duplicates it dropped',
      run: async ({ vhost }) => ({
        columns: ['kind', 'name', 'ids', 'dropped'],
        rows: rowsIn(vhost).concat(
          ...(await ctx.peers.gather<JsonObject[]>('deduplication/list', vhost)),
        ),
      }),
    });
  },
} satisfies Plugin;
