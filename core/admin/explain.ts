import * as z from 'zod';
import { mapPaced } from '../collections/paced.js';
import type { Binding, Hop, QueueOutcome, Route, RouteExplanation } from '../contracts/index.js';
import { HookTable } from '../kernel/registry/hook-table.js';
import { FlowControl } from '../kernel/runtime/flow-control.js';
import { inject, perBroker } from '../kernel/runtime/injection.js';
import type { KernelBinding, QueueOrExchange } from '../kernel/topology/binding.js';
import type { KernelExchange } from '../kernel/topology/exchange.js';
import type { KernelQueue } from '../kernel/topology/queue.js';
import { NO_ARGUMENTS } from '../kernel/topology/records.js';
import type { KernelVhost } from '../kernel/topology/vhost.js';
import { CopyKeys } from '../message/copy-keys.js';
import { BrokerError } from '../message/errors.js';
import type { Table } from '../message/field-table.js';
import { Message } from '../message/message.js';
import { parseInput } from './input.js';
import { nearMisses } from './near-misses.js';
import { bindingRow, queuesIn, unroutableCounts } from './topology-rows.js';

const probeSchema = z.strictObject({
  routing_key: z.string().default(''),
  headers: z.record(z.string(), z.unknown(), 'expected an object').default({}),
});

/** The bindings that a router has named, each with the message that it has sent that way. */
type Matches = Map<Binding, Message>;

interface Arrival {
  readonly from: string | null;
  readonly message: Message;
}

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

  constructor(
    @inject(HookTable) private readonly hooks: HookTable,
    @inject(FlowControl) private readonly flow: FlowControl,
  ) {}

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
    // A map's loop also visits what is added meanwhile, and each exchange only once.
    const reached = new Map<KernelExchange, Arrival>([[origin, { from: null, message }]]);
    const hops: Hop[] = [];
    const queues = new Set<KernelQueue>();
    let copies: CopyKeys | undefined;
    for (const [exchange, { from, message: arrived }] of reached) {
      if (copies?.message !== arrived)
        copies = new CopyKeys(arrived, arrived.copyKeys ?? [], copies);
      const matched: Matches = new Map();
      const hop = await hopAt(exchange, from, copies, matched);
      hops.push(hop);
      const reach = (next: QueueOrExchange | undefined, message: Message): void => {
        if (next?.kind === 'queue') queues.add(next);
        if (next?.kind !== 'exchange' || reached.has(next)) return;
        reached.set(next, { from: exchange.name, message });
      };
      for (const [{ destination }, sent] of matched) reach(destination as QueueOrExchange, sent);
      if (hop.alternate) reach(vhost.exchanges.get(hop.alternate), arrived);
    }
    if (hops.some(({ error }) => error !== null)) queues.clear();
    const outcomes = await mapPaced(queues, outcomeAt);
    return {
      routed: queues.size > 0,
      queues: outcomes.filter(({ refusal }) => refusal === null).map(({ queue }) => queue),
      hops,
      outcomes: outcomes.filter(({ refusal, notes }) => refusal !== null || notes.length > 0),
      notes: [...new Set(this.flow.alarms)].map((alarm) => `publishers are blocked: ${alarm}`),
    };
  }
}

async function outcomeAt(queue: KernelQueue): Promise<QueueOutcome> {
  const stats = await queue.serving?.stats().catch(() => {});
  if (!stats) return { queue: queue.name, refusal: 'it is out of service', notes: [] };
  const { refusal = null, notes = [] } = queue.implementation?.explain?.(queue, stats) ?? {};
  return { queue: queue.name, refusal, notes: [...gateNotes(queue), ...notes] };
}

const gateNotes = ({ gates }: QueueOrExchange): string[] =>
  gates ? [`the plugin ${gates.plugins.join(' or ')} may drop the message`] : [];

async function hopAt(
  exchange: KernelExchange,
  from: string | null,
  copies: CopyKeys,
  matched: Matches,
): Promise<Hop> {
  let error: string | null = null;
  try {
    await match(exchange, copies, matched);
  } catch (thrown) {
    error = BrokerError.from(thrown).message;
  }
  const alternate = matched.size === 0 && error === null ? exchange.alternate : undefined;
  return {
    exchange: exchange.name,
    type: exchange.type,
    from,
    bindings: exchange.name === '' ? exchange.vhost.queues.size : exchange.outgoing.size,
    matched: [...matched.keys()].map(bindingRow),
    near_misses: error === null ? await nearMissesAt(exchange, copies.message, matched) : [],
    alternate: alternate ?? null,
    error,
    notes: notesOn(exchange, from, alternate),
    ...unroutableCounts(exchange),
  };
}

async function match(source: KernelExchange, copies: CopyKeys, matched: Matches): Promise<void> {
  const { message, own, views } = copies;
  const keyed = source.router?.ignoresKey ? [own] : [own, ...views];
  if (source.name === '') {
    for (const { routingKey: key } of keyed) {
      const destination = source.vhost.queues.get(key);
      if (destination) matched.set({ source, destination, key, arguments: NO_ARGUMENTS }, message);
    }
    return;
  }
  const named = new Map<Binding, unknown>();
  let count = 0;
  const to = (binding: Binding, changed: unknown): void => {
    count++;
    // A router with a stale index may name a binding that is not in force here.
    const inForce = binding.source === source && (binding as KernelBinding).active;
    if (inForce && !named.has(binding)) named.set(binding, changed);
  };
  const answers = keyed.flatMap((view) => {
    count = 0;
    const answer = source.match(view, to);
    if (view !== own) copies.countSteps(count);
    return answer ?? [];
  });
  if (answers.length > 0) await source.inTime('route', Promise.all(answers));
  for (const [binding, changed] of named)
    matched.set(binding, source.checkChanged(changed) ?? message);
}

async function nearMissesAt(
  source: KernelExchange,
  message: Message,
  matched: Matches,
): Promise<Hop['near_misses']> {
  const reached = new Set([...matched.keys()].map(({ destination }) => destination));
  function* missed(): Iterable<Binding> {
    for (const binding of source.outgoing.values())
      if (!reached.has(binding.destination)) yield binding;
    if (source.name !== '' || reached.size > 0) return;
    for (const destination of queuesIn(source.vhost)) {
      yield { source, destination, key: destination.name, arguments: NO_ARGUMENTS };
    }
  }
  const found = await nearMisses(message, missed(), async (corrected, binding) => {
    if (source.name === '') return corrected.routingKey === binding.key;
    const now: Matches = new Map();
    // A router that refuses the corrected message does not match it.
    await match(source, new CopyKeys(corrected, [], undefined), now).catch(() => now.clear());
    return now.has(binding);
  });
  return [...found].map(([binding, hint]) => ({ ...bindingRow(binding), hint }));
}

/** What else can keep a message from arriving. */
function notesOn(exchange: KernelExchange, from: string | null, alternate?: string): string[] {
  const inactive = [...exchange.outgoing.values()].filter(({ active }) => !active).length;
  const lost = alternate !== undefined && !exchange.vhost.exchanges.has(alternate);
  return [
    exchange.internal && from === null && 'it is internal, so clients cannot publish to it',
    exchange.router?.hold && 'it may hold the message for a while before it routes it',
    ...gateNotes(exchange),
    inactive > 0 && `${inactive} of its bindings are inactive`,
    lost && `its alternate exchange '${alternate}' does not exist`,
  ].filter((note) => typeof note === 'string');
}
