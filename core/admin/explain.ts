import * as z from 'zod';
import type { Binding, Hop, Route, RouteExplanation } from '../contracts/index.js';
import { HookTable } from '../kernel/registry/hook-table.js';
import { inject, perBroker } from '../kernel/runtime/injection.js';
import type { KernelBinding } from '../kernel/topology/binding.js';
import type { KernelExchange } from '../kernel/topology/exchange.js';
import { NO_ARGUMENTS } from '../kernel/topology/records.js';
import type { KernelVhost } from '../kernel/topology/vhost.js';
import { CopyKeys } from '../message/copy-keys.js';
import { BrokerError } from '../message/errors.js';
import type { Table } from '../message/field-table.js';
import { Message } from '../message/message.js';
import { parseInput } from './input.js';
import { bindingRow, unroutableCounts } from './topology-rows.js';

const probeSchema = z.strictObject({
  routing_key: z.string().default(''),
  headers: z.record(z.string(), z.unknown(), 'expected an object').default({}),
});

/** Asks the routers where a message would go, as `RouteSearch` does, but enqueues and counts nothing. */
@perBroker()
export class RouteExplainer {
  readonly route: Route = {
    tag: 'management',
    handle: async ({ vhost, params, body, require }) => {
      await require('write', 'exchange', params.exchange!);
      return this.explain(vhost as KernelVhost, params.exchange!, body);
    },
  };

  constructor(@inject(HookTable) private readonly hooks: HookTable) {}

  async explain(vhost: KernelVhost, name: string, probe: unknown): Promise<RouteExplanation> {
    const { routing_key: routingKey, headers } = await parseInput(
      probeSchema,
      probe,
      'the message',
    );
    const origin = vhost.exchange(name === 'amq.default' ? '' : name);
    const properties = { headers: headers as Table };
    const given = Message.create({ exchange: origin.name, routingKey, properties });
    const message = this.hooks.readHeaders?.call(given) ?? given;
    const copies = new CopyKeys(message, message.copyKeys ?? []);
    // A map's loop also visits what is added meanwhile, and each exchange only once.
    const reached = new Map<KernelExchange, string | null>([[origin, null]]);
    const hops: Hop[] = [];
    for (const [exchange, from] of reached) {
      const hop = hopAt(exchange, from, message, copies);
      hops.push(hop);
      const onward = hop.matched.filter((binding) => binding.destination_type === 'exchange');
      for (const next of hop.alternate ? [hop.alternate] : onward.map((one) => one.destination)) {
        const target = vhost.exchanges.get(next);
        if (target && !reached.has(target)) reached.set(target, exchange.name);
      }
    }
    const refused = hops.some(({ error }) => error !== null);
    const ends = hops.flatMap(({ matched }) => (refused ? [] : matched));
    const queues = ends.flatMap((one) => (one.destination_type === 'queue' ? one.destination : []));
    return { routed: queues.length > 0, queues: [...new Set(queues)], hops };
  }
}

function hopAt(
  exchange: KernelExchange,
  from: string | null,
  message: Message,
  copies: CopyKeys,
): Hop {
  const matched = new Set<Binding>();
  let error: string | null = null;
  try {
    match(exchange, message, matched);
    if (!exchange.router?.ignoresKey) {
      for (const view of copies.views) copies.countSteps(match(exchange, view, matched));
    }
  } catch (thrown) {
    error = BrokerError.from(thrown).message;
  }
  const alternate = matched.size === 0 && error === null ? exchange.alternate : undefined;
  return {
    exchange: exchange.name,
    type: exchange.type,
    from,
    bindings: exchange.name === '' ? exchange.vhost.queues.size : exchange.outgoing.size,
    matched: [...matched].map(bindingRow),
    alternate: alternate ?? null,
    error,
    notes: notesOn(exchange, from, alternate),
    ...unroutableCounts(exchange),
  };
}

/** Returns how many bindings the router has named. */
function match(source: KernelExchange, message: Message, matched: Set<Binding>): number {
  const key = message.routingKey;
  if (source.name === '') {
    const destination = source.vhost.queues.get(key);
    if (destination) matched.add({ source, destination, key, arguments: NO_ARGUMENTS });
    return 0;
  }
  let count = 0;
  source.match(message, (binding) => {
    count++;
    // A router with a stale index may name a binding that is not in force here.
    if (binding.source === source && (binding as KernelBinding).active) matched.add(binding);
  });
  return count;
}

/** What else can keep a message from arriving. */
function notesOn(exchange: KernelExchange, from: string | null, alternate?: string): string[] {
  const inactive = [...exchange.outgoing.values()].filter(({ active }) => !active).length;
  const lost = alternate !== undefined && !exchange.vhost.exchanges.has(alternate);
  return [
    exchange.internal && from === null && 'it is internal, so clients cannot publish to it',
    exchange.router?.hold && 'it may hold the message for a while before it routes it',
    exchange.gates && `the plugin ${exchange.gates.plugins.join(' or ')} may drop the message`,
    inactive > 0 && `${inactive} of its bindings are inactive`,
    lost && `its alternate exchange '${alternate}' does not exist`,
  ].filter((note) => typeof note === 'string');
}
